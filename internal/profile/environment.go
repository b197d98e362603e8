package profile

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
)

// isTemplate reports whether the value at a path is filled in by the part that uses it, which escapes for the place and saves no secret.
func isTemplate(path []string) bool {
	block, key, name := placeOf(path)
	switch {
	case isAddress(path), isCommand(path):
		return true
	case block == "target":
		return len(path) == 2 && key == "key" || slices.Contains(requestKeys, key) || name != ""
	case block == "cache":
		return len(path) == 2 && key == "key" || key == "user" || key == "password"
	case block == "personas":
		return slices.Contains([]string{"headers", "private", "never_sees", "equals"}, key)
	}
	return block == "signals" && key == "headers"
}

// fillEnvironment fills ${env:NAME} into each value that is no template, and tells known which variables are no secrets.
// A setting is written into the document, so that the saved profile repeats the run without it.
func fillEnvironment(document *yamldoc.Document, known *secrets.Registry) error {
	settings := settingsIn(document)
	for name, isSetting := range settings {
		if isSetting {
			known.AddSetting(name)
			continue
		}
		// Another variant of the profile may share the registry, and take the variable for a setting.
		value, _ := secrets.Getenv(name) // whoever needs the value reports that it is missing
		known.Add(value)
	}
	return document.Fill(func(path []string, text string) (yamldoc.Filled, error) {
		if isTemplate(path) {
			return yamldoc.Filled{Text: text, Saved: text}, nil
		}
		var filled, saved strings.Builder
		copied := 0
		for _, r := range template.References(text) {
			value, err := known.Env(r.Name)
			if err != nil {
				return yamldoc.Filled{}, err
			}
			if block, key, _ := placeOf(path); block == "workloads" && key == "query" && !settings[r.Name] {
				value = text[r.From:r.To] // the workload refuses a secret, since its query is recorded
			}
			filled.WriteString(unescapeReferences.Replace(text[copied:r.From]) + value)
			if !settings[r.Name] || strings.Contains(value, "${") || len(secrets.WithinSetting(value)) > 0 {
				value = text[r.From:r.To]
			}
			saved.WriteString(text[copied:r.From] + value)
			copied = r.To
		}
		return yamldoc.Filled{Text: filled.String() + unescapeReferences.Replace(text[copied:]), Saved: saved.String() + text[copied:]}, nil
	})
}

var unescapeReferences = strings.NewReplacer("$${env:", "${env:", "$${var:", "${var:")

// settingsIn says of each environment variable whether it is a setting wherever the document uses it. Any other is a secret.
func settingsIn(document *yamldoc.Document) map[string]bool {
	settings, secret := map[string]bool{}, map[string]bool{}
	document.Walk(func(path, values []string) {
		if !slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, "${") }) {
			return
		}
		for i, found := range credentialsIn(path, values) {
			for _, placeholder := range found.Placeholders() {
				name, isEnv := strings.CutPrefix(placeholder, "env:")
				secret[strings.TrimSpace(name)] = secret[strings.TrimSpace(name)] || isEnv
			}
			for _, r := range template.References(values[i]) {
				settings[r.Name] = true
				secret[r.Name] = secret[r.Name] || !isSetting(path, r)
			}
		}
	})
	for name := range settings {
		settings[name] = !secret[name]
	}
	return settings
}

// userVariable names an account. Masking one such as admin would garble every path that has the word.
var userVariable = regexp.MustCompile(`(^|_)USER(_?NAME)?$`)

// figure is a number with at most a unit, or a yes or no.
var figure = regexp.MustCompile(`^([\d._]+ *(%|/[smh]|m?s|m|h)?|true|false)$`)

func isSetting(path []string, r template.Reference) bool {
	value, _ := secrets.Getenv(r.Name) // whoever needs the value reports that it is missing
	_, key, _ := placeOf(path)
	switch {
	case r.Role == template.Login, r.Role == template.Password, r.Role == template.QuotedPassword, key == "private":
		return false
	case secrets.IsQuantity(r.Name, value), key == "form" && userVariable.MatchString(r.Name):
		return true
	case isAddress(path):
		return (r.Role == template.Leading || r.Role == template.Server) && (strings.Contains(value, "://") || !secrets.NamesCredential(r.Name))
	case isTemplate(path), key == "equals", key == "matches":
		// What is sent, or looked for in a reply, may be a credential under any name.
		return false
	}
	return figure.MatchString(value) || !secrets.NamesCredential(r.Name)
}

// Environment has the environment variables that the loaded profile still refers to, and that are set.
func (p *Profile) Environment() map[string]string {
	var names []string
	p.document.Walk(func(_, values []string) {
		for _, text := range values {
			for _, r := range template.References(text) {
				names = append(names, r.Name)
			}
		}
	})
	values := map[string]string{}
	for _, name := range names {
		value, err := p.Secrets().Env(name)
		if err == nil { // a process that needs a missing one says so, with its line
			values[name] = value
		}
	}
	return values
}
