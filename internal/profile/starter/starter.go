// Package starter drafts a first profile, from nothing or from the address of one item.
package starter

import (
	"cmp"
	_ "embed"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/cachedrill/cachedrill/internal/target"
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

	// Value and Version are nil if they are not known. Hit and Degraded are YAML, or empty.
	Value, Version *target.Field
	Hit, Degraded  string
	// IsPage is set if the reply is HTML.
	IsPage bool
	// Login is set if the item is behind a login form.
	Login *Login
	// Questions are what the user has to settle. The profile asks them at its top.
	Questions []string

	// value shapes the example of a write.
	value guess
	// guesses begin with value. The last has no place, only the question to ask if no other will do.
	guesses []guess
}

func (d *Draft) ask(question string) {
	if question != "" && !slices.Contains(d.Questions, question) {
		d.Questions = append(d.Questions, question)
	}
}

// Blank is a draft for a service of which nothing is known.
func Blank() *Draft {
	return &Draft{URL: "http://localhost:8080", Path: "/products/${id}", ID: "1", Count: maxKeysGuessed, Format: "${n}"}
}

//go:embed profile.tmpl
var profileText string

var templates = template.Must(template.New("profile").Funcs(template.FuncMap{"text": yamlText, "place": yamlPlace}).Parse(profileText))

// Profile is the commented profile. It sends only a few reads.
func (d *Draft) Profile() ([]byte, error) { return d.render("profile") }

// Probe is the least profile that can send the draft's request, for the route with index 0.
func (d *Draft) Probe() ([]byte, error) { return d.render("probe") }

func (d *Draft) render(name string) ([]byte, error) {
	var out strings.Builder
	err := templates.ExecuteTemplate(&out, name, d)
	return []byte(out.String()), err
}

// WriteField is a guess at what a write calls the value.
func (d *Draft) WriteField() string { return cmp.Or(d.value.name, "price") }

// WriteBody is a guess at the body of a write.
func (d *Draft) WriteBody() string {
	value := "${value}"
	if d.value.isText {
		value = `"${value}"`
	}
	return `{"` + d.WriteField() + `": ` + value + "}"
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

// yamlPlace writes a place in a reply as YAML on one line.
func yamlPlace(f *target.Field) string {
	var parts []string
	for _, key := range [][2]string{{"css", f.CSS}, {"attr", f.Attr}, {"json", f.JSON}, {"regex", f.Regex}, {"decimal", string(f.Decimal)}} {
		if key[1] != "" {
			parts = append(parts, key[0]+": "+yamlText(key[1]))
		}
	}
	return "{" + strings.Join(parts, ", ") + "}"
}
