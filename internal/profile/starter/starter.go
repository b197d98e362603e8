// Package starter drafts a first profile, from nothing or from one request and its reply.
package starter

import (
	_ "embed"
	"regexp"
	"strconv"
	"strings"
	"text/template"
)

// Draft is what is known of a service. Its text is as a profile has it, before YAML's quoting.
type Draft struct {
	URL, Path string
	Headers   map[string]string
	// CA is a file of certificates to trust, or empty.
	CA string

	// ID is the one key that is known to exist.
	ID string
	// Count and Format describe the keys, unless ID is no number: then they come from KeyFile.
	Count           int64
	Format, KeyFile string

	// Secrets has the credentials that were typed, by the environment variable that stands for each.
	Secrets map[string]string

	// Value and Version are JSON paths; Hit and Degraded are YAML. Each is empty if it is not known.
	Value, Version, Hit, Degraded string
	// valueName and valueIsText shape the example of a write.
	valueName   string
	valueIsText bool
}

// Blank is a draft for a service of which nothing is known.
func Blank() *Draft {
	return &Draft{URL: "http://localhost:8080", Path: "/products/${id}", ID: "1", Count: mostKeysGuessed, Format: "${n}"}
}

//go:embed profile.tmpl
var profileText string

var templates = template.Must(template.New("profile").Funcs(template.FuncMap{"text": yamlText}).Parse(profileText))

// Profile is the commented profile. It sends only a few reads.
func (d *Draft) Profile() ([]byte, error) { return d.render("profile") }

// Probe is the least profile that can send the draft's request, for the route with index 0.
func (d *Draft) Probe() ([]byte, error) { return d.render("probe") }

func (d *Draft) render(name string) ([]byte, error) {
	var out strings.Builder
	err := templates.ExecuteTemplate(&out, name, d)
	return []byte(out.String()), err
}

// WriteBody is a guess at the body of a write.
func (d *Draft) WriteBody() string {
	name, value := "price", "${value}"
	if d.valueName != "" {
		name = d.valueName
	}
	if d.valueIsText {
		value = `"${value}"`
	}
	return `{"` + name + `": ` + value + "}"
}

var (
	plainWord    = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
	reservedWord = regexp.MustCompile(`(?i)^(null|true|false|yes|no|on|off|y|n)$`)
)

// yamlText writes text as one YAML string on one line. Go's escapes are all YAML's too.
func yamlText(text string) string {
	quoted := strconv.Quote(text)
	switch {
	case plainWord.MatchString(text) && !reservedWord.MatchString(text):
		return text
	case strings.Contains(text, `"`) && quoted == `"`+strings.ReplaceAll(text, `"`, `\"`)+`"`:
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return quoted
}
