package starter

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/target"
)

// Limits on the search for fields, which keep a huge reply cheap and a path readable.
const (
	maxDepth     = 8
	maxFields    = 5000
	maxPathBytes = 200
)

// Names are tried in order. A value's name also goes into the example of a write, so these admit no signs.
var (
	numberNames   = names(`price`, `[\w-]*price[\w-]*`, `([\w-]*[_-])?(amount|cents|cost|balance)`, `stock|quantity|inventory|qty`)
	otherNames    = names(`value|score`, `title|name|headline|label`, `description|text|content|body|source|wikitext|extract|summary`)
	versionNames  = names(`_?(lock|row|resource|entity)?[_-]?version`, `_?rev(ision)?`, `(last)?rev(ision)?_?id`)
	degradedNames = names(`(is)?[_-]?(degraded|fallback)`)
	cachedNames   = names(`(is|from)?[_-]?cached?([_-]?hit)?`)

	// wrapperName only says in what form its parent is given, as in {"title": {"rendered": "Hello"}}.
	wrapperName = names(`rendered|raw|\*|en([_-]\w\w)?`)[0]
	// plumbingName leads to what is about the API, and relatedName to something other than the item.
	plumbingName = names(`_?links|curies|relationships|pagination|paging|normalized|warnings|errors?|continue|yoast_head_json|@context`)[0]
	relatedName  = names(`_embedded|included|meta(data)?|authors?|users?|owner|seller|vendor|brand|categor(y|ies)|tags?|images?|media|license|shipping|tax(es)?|related\w*|parent|comments|reviews`)[0]
	notThePrice  = regexp.MustCompile(`(?i)(^|[^a-z])(old|was|min|max|id|list|regular|original|compare|strike\w*|label|filter|range|shipping|total|unit)([^a-z]|$)|[a-z]Id$`)
	plainNumber  = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
)

func names(patterns ...string) []*regexp.Regexp {
	compiled := make([]*regexp.Regexp, len(patterns))
	for i, pattern := range patterns {
		compiled[i] = regexp.MustCompile(`^(?i:` + pattern + `)$`)
	}
	return compiled
}

// field is a value in a JSON body.
type field struct {
	path, name string
	value      gjson.Result
	related    bool
}

// learnJSON returns the guesses at the value, best first.
func (d *Draft) learnJSON(body []byte, redact func(string) string) []guess {
	fields := slices.DeleteFunc(d.fieldsOf(body), func(f field) bool { return redact(f.path) != f.path })
	own := slices.DeleteFunc(slices.Clone(fields), func(f field) bool { return f.related })
	for _, f := range named(own, versionNames) {
		_, err := strconv.ParseInt(f.value.Raw, 10, 64)
		if err == nil && d.Version == nil {
			d.Version = &target.Field{JSON: f.path}
		}
	}
	flag := func(names []*regexp.Regexp) string {
		for _, f := range named(fields, names) {
			if f.value.IsBool() {
				return "{json: " + yamlText(f.path) + ", equals: true}"
			}
		}
		return ""
	}
	d.Degraded = flag(degradedNames)
	if d.Hit == "" {
		d.Hit = flag(cachedNames)
	}
	guesses := valuesAmong(own)
	for _, g := range valuesAmong(slices.DeleteFunc(fields, func(f field) bool { return !f.related })) {
		g.doubt = "Is value what a write changes? It may belong to something beside the item."
		guesses = append(guesses, g)
	}
	return guesses
}

func valuesAmong(fields []field) (guesses []guess) {
	for _, f := range named(fields, numberNames) {
		g, isNumber := guess{place: target.Field{JSON: f.path}}, f.value.Type == gjson.Number || plainNumber.MatchString(f.value.Str)
		if !isNumber {
			g, isNumber = printedNumber(g.place, f.value.Str, "")
		}
		g.name, g.isText = f.name, f.value.Type == gjson.String
		if isNumber && !notThePrice.MatchString(f.name) && !strings.Contains(f.value.Str, "<") {
			guesses = append(guesses, g)
		}
	}
	for _, f := range named(fields, otherNames) {
		if f.value.Type == gjson.Number || f.value.Type == gjson.String {
			guesses = append(guesses, guess{place: target.Field{JSON: f.path}, name: f.name, isText: f.value.Type == gjson.String})
		}
	}
	return guesses
}

// named lists the fields with such names, in the order of the names.
func named(fields []field, names []*regexp.Regexp) (found []field) {
	for _, name := range names {
		for _, f := range fields {
			if name.MatchString(f.name) {
				found = append(found, f)
			}
		}
	}
	return found
}

// fieldsOf lists the shallowest fields first, and looks only at the first item of a list.
func (d *Draft) fieldsOf(body []byte) []field {
	var fields []field
	level := []field{{value: gjson.ParseBytes(body)}}
	for depth := 0; depth < maxDepth && len(level) > 0; depth++ {
		var next []field
		for _, parent := range level {
			if parent.value.Type != gjson.JSON {
				continue
			}
			parent.value.ForEach(func(key, value gjson.Result) bool {
				f, usable := d.fieldIn(parent, key.String(), value)
				if usable {
					next = append(next, f)
				}
				return parent.value.IsObject() && len(fields)+len(next) < maxFields
			})
		}
		fields, level = append(fields, next...), next
	}
	return fields
}

func (d *Draft) fieldIn(parent field, name string, value gjson.Result) (f field, usable bool) {
	f = field{name: name, value: value, related: parent.related || relatedName.MatchString(name)}
	step := gjson.Escape(name)
	switch {
	case parent.value.IsArray():
	case name == d.ID && value.Type == gjson.JSON, plainNumber.MatchString(name):
		// A path through one item's id would fit no other. Where that is the only key, any key will do.
		if len(parent.value.Raw) > len(value.Raw)+len(name)*6+maxPathBytes || len(parent.value.Map()) > 1 {
			return f, false
		}
		step = "*"
	case name == "*" && !slices.ContainsFunc(otherNames, func(n *regexp.Regexp) bool { return n.MatchString(parent.name) }):
		f.name = "content" // as XML that was turned into JSON has it
	case wrapperName.MatchString(name):
		f.name = parent.name
	}
	f.path = strings.TrimPrefix(parent.path+"."+step, ".")
	return f, name != "" && !plumbingName.MatchString(name) && len(f.path) <= maxPathBytes && utf8.ValidString(f.path)
}

// reportsFailure recognises the APIs that say "no such item", or "not allowed", with status 200.
func reportsFailure(body []byte) bool {
	if !gjson.ValidBytes(body) {
		return false
	}
	reply := gjson.ParseBytes(body)
	isEmptyList := reply.IsArray() && !reply.Get("0").Exists()
	return isEmptyList || reply.Get("error.code").Exists() || reply.Get("errors.0").Exists() && !reply.Get("data").IsObject() ||
		reply.Get("query.pages.*.missing").Exists() || reply.Get("query.pages.0.missing").Exists()
}
