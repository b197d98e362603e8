package profile

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
)

// credentialsIn tells the secrets package what kind of text each of the values at a profile path is.
func credentialsIn(path, values []string) []secrets.Found {
	block, key, name := placeOf(path)
	if isCommand(path) {
		return secrets.InCommand(values)
	}
	found := make([]secrets.Found, len(values))
	for i, value := range values {
		switch {
		case key == "headers":
			found[i] = secrets.InHeader(name, value)
		case key == "query" && block == "workloads", key == "form" && name != "":
			found[i] = secrets.InField(name, value)
		case key == "password", block == yamldoc.VarsKey:
			found[i] = secrets.InField(key, value)
		case isAddress(path), slices.Contains(requestKeys, key):
			found[i] = secrets.InText(value)
		default:
			// In a selector, a query or a pattern, session="checkout" picks something out.
			found[i] = secrets.InAddress(value)
		}
	}
	return found
}

var (
	// addressKeys hold where a server is.
	addressKeys = []string{"url", "primary", "replica", "others", "scrape", "prometheus", "toxiproxy", "through"}
	// requestKeys hold a part of a request.
	requestKeys = []string{"path", "body", "from"}
	// namedBlocks have the user's names as their keys, so that a route may be called form.
	namedBlocks = []string{"reads", "writes", "sessions", "capture", "signals", "personas"}
)

func isAddress(path []string) bool {
	_, key, _ := placeOf(path)
	return slices.Contains(addressKeys, key)
}

func isCommand(path []string) bool {
	block, key, _ := placeOf(path)
	return (block == "chaos" || block == exploreKey) && slices.Contains([]string{"run", "undo", "check"}, key) || block == "target" && key == "command"
}

// placeOf returns a path's top-level block and its last key. Under headers, form and query, name is the user's word below that key.
func placeOf(path []string) (block, key, name string) {
	if len(path) == 0 {
		return "", "", ""
	}
	for i := 1; i < len(path)-1; i++ {
		holdsNames := path[i] == "headers" || path[i] == "form" || path[i] == "query" && path[0] == "workloads" && i > 1
		isName := slices.Contains(namedBlocks, path[i-1]) && (i < 2 || !slices.Contains(namedBlocks, path[i-2])) || i == 1 && (path[0] == "workloads" || path[0] == "chaos") ||
			i == 2 && path[0] == exploreKey
		if holdsNames && !isName {
			name = path[i+1]
			if path[i] == "form" {
				name = strings.Join(path[i+1:], ".") // an override's path splits a field such as user.password
			}
			return path[0], path[i], name
		}
	}
	// An override may name one item of a list by its index.
	if len(path) > 1 && strings.Trim(path[len(path)-1], "0123456789") == "" {
		path = path[:len(path)-1]
	}
	return path[0], path[len(path)-1], ""
}

// registerTyped makes secrets of the credentials among values, so that no message or echo shows them.
func (l *loader) registerTyped(path, values []string) {
	for i, found := range credentialsIn(path, values) {
		for _, credential := range found.Typed() {
			l.Secrets().Add(credential)
			l.typed = append(l.typed, credential)
		}
		if strings.Contains(values[i], "@") {
			// It is not yet known which of the address's variables are secrets, and its host may be none.
			address, _ := template.Expand(values[i], secrets.Getenv)
			l.Secrets().AddLogin(address)
		}
	}
}

// SecretColumns names the key file's columns that hold credentials: those that are named like one, and those that
// a header, a path or a body puts in the place of one. The column of ids is never among them, since ids name the keys.
func (p *Profile) SecretColumns() []string {
	if p.columns == nil {
		return nil
	}
	placed := map[string]bool{}
	p.document.Walk(func(path, values []string) {
		for _, found := range credentialsIn(path, values) {
			for _, name := range found.Placeholders() {
				placed[strings.ToLower(name)] = true
			}
		}
	})
	return slices.DeleteFunc(slices.Clone(p.columns.Columns()), func(column string) bool {
		holdsIDs := strings.EqualFold(column, "id") || p.catalog != nil && column == p.catalog.IDColumn()
		return holdsIDs || !secrets.NamesCredential(column) && !placed[strings.ToLower(column)]
	})
}

// registerSecretsInFiles makes secrets of the credentials in the key file and in the paths of replayed logs.
func (l *loader) registerSecretsInFiles() error {
	if l.replays() {
		l.Secrets().AddTokensInKeys()
	}
	for _, name := range l.SecretColumns() {
		column := slices.Index(l.catalog.Columns(), name)
		l.Secrets().AddColumn(name, int(l.catalog.Len()), func(dst []byte, row int) []byte {
			return l.catalog.AppendColumn(dst, int64(row)+1, column)
		})
	}
	return nil
}

// Resolved returns the profile as YAML with its overrides written in. References
// to secrets and addresses in the environment stay as they are, and credentials that were typed in are masked.
func (p *Profile) Resolved() ([]byte, error) {
	mask := p.masker(p.privateTexts())
	text, err := p.document.Render(func(path, values []string) []string {
		values = mask(path, values)
		// The saved profile is in another folder than its programs.
		if isCommand(path) && len(values) > 0 && yamldoc.IsRelativeProgram(values[0]) {
			values[0] = filepath.Join(p.Dir(), values[0])
		}
		return values
	})
	if p.Scale() != 1 {
		text = fmt.Appendf(nil, "# Run with --scale %v.\n%s", p.Scale(), text)
	}
	return text, err
}

// maskTyped masks each credential that is recognised where it stands.
func maskTyped(path, values []string) []string {
	masked := make([]string, len(values))
	for i, found := range credentialsIn(path, values) {
		masked[i] = found.Masked()
	}
	return masked
}

// masker is maskTyped, and also masks the private texts, and a credential that is repeated where nothing marks it as one.
func (p *Profile) masker(private []string) yamldoc.Edit {
	// A password such as "postgres" is an ordinary word anywhere else.
	texts := slices.DeleteFunc(slices.Clone(p.typed), func(credential string) bool { return !secrets.LooksRandom(credential) })
	texts = slices.DeleteFunc(append(texts, private...), func(text string) bool { return text == "" || strings.Contains(text, "${env:") })
	slices.SortFunc(texts, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, text := range texts {
		pairs = append(pairs, text, secrets.Mask)
	}
	repeats := strings.NewReplacer(pairs...)
	return func(path, values []string) []string {
		masked := maskTyped(path, values)
		// The saved assertions must still find what they name.
		_, key, _ := placeOf(path)
		if slices.Contains([]string{"name", "metric", "workload", "read", "during", "except", "after"}, key) {
			return masked
		}
		for i := range masked {
			masked[i] = repeats.Replace(masked[i])
		}
		return masked
	}
}

// MaskSetting returns an override in the form PATH=YAML without the credentials that are typed in it.
func MaskSetting(setting string) string {
	key, value, _ := strings.Cut(setting, "=")
	override, err := yamldoc.NewOverride("--set", key, value)
	if err != nil {
		return setting
	}
	masked, err := override.Render(maskTyped)
	if err != nil || strings.Count(masked, secrets.Mask) == strings.Count(value, secrets.Mask) {
		return setting
	}
	return key + "=" + masked
}

// privateTexts are the personas' private texts, as the profile has them. One that is
// part of a persona's name is left out, since every report shows that.
func (p *Profile) privateTexts() []string {
	names := p.Personas.Names()
	var texts []string
	for _, name := range names {
		for _, text := range p.Personas[name].Private {
			if !slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, text) }) {
				texts = append(texts, text)
			}
		}
	}
	return texts
}
