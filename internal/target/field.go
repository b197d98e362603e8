package target

import (
	"bytes"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/results"
)

// Field says where in a reply something is. Exactly one key is set.
type Field struct {
	JSON   string `yaml:"json" doc:"A path into the JSON body, such as data.product.price or items.0.price."`
	Header string `yaml:"header" doc:"A response header."`
	Regex  string `yaml:"regex" doc:"A regular expression over the body, with one group."`
}

// Test is a question about a field of a reply.
type Test struct {
	Field   `yaml:",inline"`
	Equals  *string `yaml:"equals" doc:"True if the field has this text, in any letter case."`
	Matches string  `yaml:"matches" doc:"True if this regular expression is found in the field."`
}

// String is the field as a profile has it.
func (f *Field) String() string {
	switch {
	case f.Header != "":
		return "header: " + f.Header
	case f.Regex != "":
		return "regex: " + f.Regex
	}
	return "json: " + f.JSON
}

// Message is a reply as it came, but uncompressed.
type Message struct {
	Status  int
	Headers HeaderReader
	Body    []byte

	checked, isJSON bool
}

// HeaderReader gives every value of a named header. They are valid only as long as the Message.
type HeaderReader interface{ PeekAll(name string) [][]byte }

// finder returns a field of a message. The text is valid only as long as the message.
type finder func(m *Message) (text string, found bool)

// Tester answers a question about a message, and says whether the field was there.
type Tester func(m *Message) (answer, found bool)

// Extractor extracts what a route asks for. A part that it does not ask for is nil.
type Extractor struct {
	value, version, id finder
	Hit, degraded      Tester
	NeedsBody          bool
}

// NewExtractor compiles the route's value, version, id, hit and degraded.
func NewExtractor(read Read) (Extractor, error) {
	var problems problem.List
	var r Extractor
	field := func(key string, f *Field) finder {
		if f == nil {
			return nil
		}
		r.NeedsBody = r.NeedsBody || f.Header == ""
		find, err := f.finder()
		problems.Add(key, err)
		return find
	}
	test := func(key string, t *Test) Tester {
		if t == nil {
			return nil
		}
		ask, err := t.tester(field(key, &t.Field))
		problems.Add(key, err)
		return ask
	}
	r.value, r.version = field("value", read.Value), field("version", read.Version)
	r.id = field("id", read.ID)
	r.degraded = test("degraded", read.Degraded)
	switch {
	case read.Hit == nil:
	case read.Hit.Preset == "":
		r.Hit = test("hit", &read.Hit.Test)
	default:
		var err error
		r.Hit, err = read.Hit.presetTester()
		problems.Add("hit", err)
	}
	return r, problems.Err()
}

// Extract fills in reply from a message with an expected status.
func (r *Extractor) Extract(m *Message, request *Request, reply *Reply) {
	if r.Hit != nil {
		reply.Hit, reply.HitField = r.Hit(m)
	}
	if r.degraded != nil {
		reply.Degraded, reply.DegradedField = r.degraded(m)
	}
	if reply.Degraded {
		return
	}
	if r.value != nil {
		var text string
		text, reply.HasValue = r.value(m)
		reply.Value = append(reply.Value, text...)
		// A 304 has no body, and any other status is expected only because the route lists it.
		reply.NoValue = !reply.HasValue && request.ShowsKey() && ClassOf(m.Status) == OK
	}
	// A service may well read a malformed id, such as 12abc, as that of a key.
	if r.id != nil && len(request.ID) > 0 && !request.Malformed && ClassOf(m.Status) == OK {
		r.identify(m, view(request.ID), reply)
	}
	if r.version != nil {
		if text, found := r.version(m); found {
			// An ETag is often the version in quotes.
			n, err := strconv.ParseInt(strings.Trim(strings.TrimPrefix(text, "W/"), `"`), 10, 64)
			if err == nil {
				reply.Version = results.Version{Number: n, Known: true}
			}
		}
	}
}

// HasValue reports whether the route looks for a value.
func (r *Extractor) HasValue() bool { return r.value != nil }

func (r *Extractor) identify(m *Message, asked string, reply *Reply) {
	const maxID = 200
	id, found := r.id(m)
	reply.HasID = found && id != ""
	if reply.HasID && !sameKey(id, asked) {
		reply.OtherKey = strings.Clone(id[:min(len(id), maxID)])
	}
}

// sameKey allows for the ways in which services tidy an id: 007 is 7, and Main_page is Main Page.
func sameKey(a, b string) bool {
	return strings.EqualFold(a, b) || strings.EqualFold(tidyKey(a), tidyKey(b))
}

func tidyKey(id string) string {
	if plain, err := url.PathUnescape(id); err == nil {
		id = plain
	}
	if strings.Trim(id, "0123456789") == "" {
		return strings.TrimLeft(id, "0")
	}
	return strings.ReplaceAll(id, "_", " ")
}

// view is data as a string, without the copy that would cost an allocation for every reply.
func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// Validate checks that the field says where to look.
func (f Field) Validate() error {
	_, err := f.finder()
	return err
}

func (f Field) finder() (finder, error) {
	switch f {
	case Field{}:
	case Field{JSON: f.JSON}:
		return jsonFinder(JSONPath(f.JSON)), nil
	case Field{Header: f.Header}:
		if !httpguts.ValidHeaderFieldName(f.Header) {
			return nil, problem.At("header", "%q is not a header name; use letters, digits and -", f.Header)
		}
		return headerFinder(f.Header), nil
	case Field{Regex: f.Regex}:
		return regexFinder(f.Regex)
	}
	return nil, problem.At("", "it must say where to look, in one way; give exactly one of json, header and regex")
}

var jsonIndex = regexp.MustCompile(`\[(\d+)\]`)

// JSONPath accepts $.items[0].price for items.0.price.
func JSONPath(path string) string {
	return strings.TrimPrefix(jsonIndex.ReplaceAllString(strings.TrimPrefix(path, "$."), ".$1"), ".")
}

func jsonFinder(path string) finder {
	return func(m *Message) (string, bool) {
		found := gjson.Get(m.json(), path)
		if found.Type == gjson.String {
			return found.Str, true
		}
		return found.Raw, found.Type != gjson.Null
	}
}

// headerFinder takes the last of several headers of one name: a proxy replays
// the origin's and adds its own after them.
func headerFinder(name string) finder {
	return func(m *Message) (string, bool) {
		all := m.Headers.PeekAll(name)
		if len(all) == 0 || len(all[len(all)-1]) == 0 {
			return "", false
		}
		return view(all[len(all)-1]), true
	}
}

func regexFinder(expression string) (finder, error) {
	pattern, err := regexp.Compile(expression)
	switch {
	case err != nil:
		return nil, problem.At("regex", "%v; write it in RE2 syntax", err)
	case pattern.NumSubexp() != 1:
		return nil, problem.At("regex", `it has %d groups; put exactly one (group) around the part to extract`, pattern.NumSubexp())
	}
	return func(m *Message) (string, bool) {
		match := pattern.FindSubmatchIndex(m.Body)
		if match == nil || match[2] < 0 {
			return "", false
		}
		return view(bytes.TrimSpace(m.Body[match[2]:match[3]])), true
	}, nil
}

func (t Test) tester(find finder) (Tester, error) {
	var holds func(text string) bool
	switch {
	case (t.Equals == nil) == (t.Matches == ""):
		return nil, problem.At("", "it must say what to look for, in one way; give exactly one of equals and matches")
	case t.Equals != nil:
		holds = func(text string) bool { return strings.EqualFold(text, *t.Equals) }
	default:
		pattern, err := regexp.Compile(t.Matches)
		if err != nil {
			return nil, problem.At("matches", "%v; write it in RE2 syntax", err)
		}
		holds = pattern.MatchString
	}
	return func(m *Message) (bool, bool) {
		text, found := find(m)
		return found && holds(text), found
	}, nil
}
