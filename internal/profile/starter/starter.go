// Package starter drafts a first profile, from nothing or from one request and its reply.
package starter

import (
	_ "embed"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"unicode/utf8"

	"github.com/tidwall/gjson"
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
	return &Draft{URL: "http://localhost:8080", Path: "/products/${id}", ID: "1", Count: maxKeysGuessed, Format: "${n}"}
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

// Limits on the search for fields, which keep a huge reply cheap and a path readable.
const (
	maxDepth     = 6
	maxFields    = 5000
	maxPathBytes = 200
)

// Names are tried in order. A value's name also goes into the example of a write, so these admit no signs.
var (
	valueNames    = names(`price`, `[\w-]*price[\w-]*`, `([\w-]*[_-])?(amount|cents|cost|balance)`, `stock|quantity|inventory|qty`, `value|score`, `title|name`, `description|text`)
	versionNames  = names(`_?(lock|row|resource|entity)?[_-]?version`, `_?rev(ision)?`)
	degradedNames = names(`(is)?[_-]?(degraded|fallback)`)
	cachedNames   = names(`(is|from)?[_-]?cached?([_-]?hit)?`)

	hitOrMiss = regexp.MustCompile(`(?i)hit|miss|expired`)
)

func names(patterns ...string) []*regexp.Regexp {
	compiled := make([]*regexp.Regexp, len(patterns))
	for i, pattern := range patterns {
		compiled[i] = regexp.MustCompile(`^(?i:` + pattern + `)$`)
	}
	return compiled
}

// field is a single value in a JSON body.
type field struct {
	path, name string
	value      gjson.Result
}

// Learn fills in what a reply reveals. Only names are taken from it, and none that redact would change.
func (d *Draft) Learn(header http.Header, body []byte, redact func(string) string) {
	fields := slices.DeleteFunc(fieldsOf(body), func(f field) bool {
		// A path through the item's own id would fit no other item.
		return redact(f.path) != f.path || strings.Contains("."+f.path, "."+gjson.Escape(d.ID)+".") && d.ID != "0"
	})
	find := func(names []*regexp.Regexp, fits func(gjson.Result) bool) (field, bool) {
		for _, name := range names {
			if at := slices.IndexFunc(fields, func(f field) bool { return name.MatchString(f.name) && fits(f.value) }); at >= 0 {
				return fields[at], true
			}
		}
		return field{}, false
	}
	if f, found := find(valueNames, func(v gjson.Result) bool { return v.Type == gjson.Number || v.Type == gjson.String }); found {
		d.Value, d.valueName, d.valueIsText = f.path, f.name, f.value.Type == gjson.String
	}
	if f, found := find(versionNames, isWhole); found {
		d.Version = f.path
	}
	isTrue := func(f field) string { return "{json: " + yamlText(f.path) + ", equals: true}" }
	if f, found := find(degradedNames, gjson.Result.IsBool); found {
		d.Degraded = isTrue(f)
	}
	d.Hit = hitTest(header, redact)
	if f, found := find(cachedNames, gjson.Result.IsBool); found && d.Hit == "" {
		d.Hit = isTrue(f)
	}
}

func isWhole(v gjson.Result) bool {
	_, err := strconv.ParseInt(v.Raw, 10, 64)
	return err == nil
}

// fieldsOf lists the shallowest fields first, and looks only at the first item of a list.
func fieldsOf(body []byte) []field {
	var fields []field
	level := []field{{value: gjson.ParseBytes(body)}}
	for depth := 0; depth < maxDepth && len(level) > 0; depth++ {
		var next []field
		for _, parent := range level {
			if parent.value.Type != gjson.JSON {
				continue
			}
			parent.value.ForEach(func(key, value gjson.Result) bool {
				f := field{name: key.String(), value: value}
				f.path = strings.TrimPrefix(parent.path+"."+gjson.Escape(f.name), ".")
				if f.name != "" && len(f.path) <= maxPathBytes && utf8.ValidString(f.path) {
					next = append(next, f)
				}
				return parent.value.IsObject() && len(fields)+len(next) < maxFields
			})
		}
		fields, level = append(fields, next...), next
	}
	return fields
}

// hitTest prefers the cache that is nearest to the client, whose headers no other can have stored.
func hitTest(header http.Header, redact func(string) string) string {
	has := func(name, part string) bool {
		return slices.ContainsFunc(header.Values(name), func(value string) bool { return strings.Contains(strings.ToLower(value), part) })
	}
	switch {
	case has("CF-Cache-Status", "") && !has("CF-Cache-Status", "dynamic"):
		return "cloudflare"
	case has("X-Cache", "cloudfront"):
		return "cloudfront"
	case has("X-Cache", "") && has("X-Served-By", "cache-"):
		return "fastly"
	case has("Cache-Status", ""):
		return "cache-status"
	case has("X-Varnish", ""):
		return "varnish"
	case has("X-Cache-Status", ""):
		return "nginx"
	}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		value := header.Get(name)
		switch {
		case !strings.Contains(strings.ToLower(name), "cache") || !hitOrMiss.MatchString(value) || redact(name) != name:
		case hitOrMiss.FindString(value) == value:
			return "{header: " + yamlText(name) + ", equals: HIT}"
		default:
			return "{header: " + yamlText(name) + `, matches: '(?i)\b(tcp_(mem_)?)?hit\b'}`
		}
	}
	if has("Age", "") {
		return `{header: Age, matches: "^[1-9]"}`
	}
	return ""
}
