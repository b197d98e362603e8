package target

import (
	"maps"
	"math/big"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// Raw is an HTTP reply as it came, but uncompressed. It is empty if no whole reply came.
type Raw struct {
	Status int
	// Proto is the protocol, such as "HTTP/1.1" or "HTTP/2.0".
	Proto  string
	Header http.Header
	Body   []byte
}

// CacheHeader returns a standard header by which the reply shows that it came from a cache, or nothing.
func (r Raw) CacheHeader() string {
	// Varnish also sends an Age of 0 with what it has just fetched.
	if age, _ := strconv.Atoi(r.Header.Get("Age")); age > 0 {
		return "Age: " + strconv.Itoa(age)
	}
	return r.HitHeader()
}

// HitHeader returns the header of a hit preset that calls the reply a hit, if there is one.
func (r Raw) HitHeader() string {
	for _, name := range presetNames() {
		for _, value := range r.Header.Values(presets[name].header) {
			// Squid and others follow the word with their own name.
			word, _, _ := strings.Cut(value, " ")
			if hit, _ := presets[name].judge(value); hit || isOneOf(word, "HIT", "TCP_HIT", "TCP_MEM_HIT") {
				return presets[name].header + ": " + value
			}
		}
	}
	return ""
}

// Class is what the status means.
func (r Raw) Class() Class { return ClassOf(r.Status) }

// StatusText is, for example, "status 404".
func (r Raw) StatusText() string { return StatusCause(r.Status) }

// Location returns the address that the reply points to, if any.
func (r Raw) Location() string { return r.Header.Get("Location") }

// RetryAfter returns how long the reply asks the client to wait, or 0.
func (r Raw) RetryAfter() time.Duration {
	asked := r.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(asked, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(asked)
	if err != nil {
		return 0
	}
	// The server's own date, since its clock need not agree with ours.
	now, err := http.ParseTime(r.Header.Get("Date"))
	if err != nil {
		return max(time.Until(until), 0)
	}
	return max(until.Sub(now), 0)
}

// JSONAt returns the field as JSON text, and so with its type. It is empty unless the field is a JSON path alone.
func (r Raw) JSONAt(f *Field) string {
	if f == nil || f.JSON == "" || *f != (Field{JSON: f.JSON}) {
		return ""
	}
	if found := gjson.GetBytes(r.Body, JSONPath(f.JSON)); gjson.Valid(found.Raw) && isWholeJSON(r.Body) {
		return found.Raw
	}
	return ""
}

// IsNull reports whether the reply has a JSON null at the field.
func (r Raw) IsNull(f *Field) bool { return r.JSONAt(&Field{JSON: f.bodyPath()}) == "null" }

// Message returns the reply in the form that a Finder takes.
func (r Raw) Message() *Message {
	return &Message{Status: r.Status, Headers: rawHeaders(r.Header), Body: r.Body}
}

type rawHeaders http.Header

func (h rawHeaders) PeekAll(name string) (all [][]byte) {
	for _, value := range http.Header(h).Values(name) {
		all = append(all, []byte(value))
	}
	return all
}

func (r Raw) has(f *Field) bool {
	p, err := f.compile()
	if err != nil {
		return false
	}
	_, found := p.find(r.Message())
	return found
}

// Step returns what the last digit is worth of the number that the reply prints at the field, as 0.01 for "12,50 €".
// It is nil unless the field has a decimal mark.
func (r Raw) Step(f *Field) *big.Rat {
	if f == nil || f.Decimal == "" {
		return nil
	}
	p, err := f.compile()
	if err != nil {
		return nil
	}
	text, isJSONNumber, _ := p.findText(r.Message())
	_, step, _ := p.number.read(text, isJSONNumber) // nil if it cannot be read
	return step
}

// Suggest is the remedy for a field that the reply does not have. It goes by the first of the field's steps that finds nothing.
func (r Raw) Suggest(missing *Field) string {
	p, err := missing.compile()
	if err != nil {
		return err.Error()
	}
	m, document := r.Message(), string(r.Body)
	if p.CSS != "" {
		parsed, err := m.page()
		var found bool
		document, found = p.findInPage(m)
		switch {
		case err != nil:
			return err.Error() + "; check the route, or use regex"
		case !found && m.json() != "":
			return "the body is JSON, so use json"
		case !found:
			return parsed.Suggest(p.selector, p.Attr)
		}
	}
	text, _, found := p.findText(m)
	switch {
	case found && p.number != nil:
		return p.number.remedy(text)
	case p.Header != "" && r.Header.Get(p.Header) == "":
		return problem.Suggest(p.Header, slices.Sorted(maps.Keys(r.Header)))
	case p.JSON != "" && (p.Regex == "" || gjson.Get(document, p.path).Type == gjson.Null):
		return suggestPath(document, p.JSON)
	case p.Header+p.CSS+p.JSON != "":
		return "the text is there, but regex does not match it; try the expression on that text"
	}
	return "try the expression on the body"
}

func suggestPath(document, missing string) string {
	paths := leafPaths(gjson.Parse(document), "", nil)
	if len(paths) == 0 || !gjson.Valid(document) {
		return "the body is not a JSON object, so use css, header or regex"
	}
	last := missing[strings.LastIndexByte(missing, '.')+1:]
	if sameName := slices.IndexFunc(paths, func(path string) bool { return strings.HasSuffix("."+path, "."+last) }); sameName >= 0 {
		paths = paths[sameName : sameName+1]
	}
	return problem.Suggest(missing, paths)
}

// leafPaths appends the paths of the first few plain values, and of only the first item of a list.
func leafPaths(value gjson.Result, path string, paths []string) []string {
	const maxPaths, maxPathLength = 30, 200
	if value.Type != gjson.JSON {
		if path != "" && value.Type != gjson.Null {
			paths = append(paths, path[1:])
		}
		return paths
	}
	value.ForEach(func(key, item gjson.Result) bool {
		if len(path) < maxPathLength {
			paths = leafPaths(item, path+"."+gjson.Escape(key.String()), paths)
		}
		return len(paths) < maxPaths && !value.IsArray()
	})
	return paths
}
