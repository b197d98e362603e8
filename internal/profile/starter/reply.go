package starter

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// Limits on the search for fields, which keep a huge reply cheap and a path readable.
const (
	deepest     = 6
	mostFields  = 5000
	longestPath = 200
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
	for depth := 0; depth < deepest && len(level) > 0; depth++ {
		var next []field
		for _, parent := range level {
			if parent.value.Type != gjson.JSON {
				continue
			}
			parent.value.ForEach(func(key, value gjson.Result) bool {
				f := field{name: key.String(), value: value}
				f.path = strings.TrimPrefix(parent.path+"."+gjson.Escape(f.name), ".")
				if f.name != "" && len(f.path) <= longestPath && utf8.ValidString(f.path) {
					next = append(next, f)
				}
				return parent.value.IsObject() && len(fields)+len(next) < mostFields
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
