package target

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/results"
)

// message is a reply as it came, but uncompressed.
type message struct {
	status  int
	headers interface{ PeekAll(name string) [][]byte }
	body    []byte
}

// finder returns a field of a message. The text is valid only as long as the message.
type finder func(m *message) (text string, found bool)

// tester answers a question about a message, and says whether the field was there.
type tester func(m *message) (answer, found bool)

// replyReader extracts what a route asks for. A part that it does not ask for is nil.
type replyReader struct {
	value, version finder
	hit, degraded  tester
	needsBody      bool
}

func newReplyReader(read Read) (replyReader, error) {
	var problems problem.List
	var r replyReader
	field := func(key string, f *Field) finder {
		if f == nil {
			return nil
		}
		r.needsBody = r.needsBody || f.Header == ""
		find, err := f.finder()
		problems.Add(key, err)
		return find
	}
	test := func(key string, t *Test) tester {
		if t == nil {
			return nil
		}
		ask, err := t.tester(field(key, &t.Field))
		problems.Add(key, err)
		return ask
	}
	r.value, r.version = field("value", read.Value), field("version", read.Version)
	r.degraded = test("degraded", read.Degraded)
	switch {
	case read.Hit == nil:
	case read.Hit.Preset == "":
		r.hit = test("hit", &read.Hit.Test)
	default:
		var err error
		r.hit, err = read.Hit.presetTester()
		problems.Add("hit", err)
	}
	return r, problems.Err()
}

// read fills in reply from a message with an expected status.
func (r *replyReader) read(m *message, absent bool, reply *Reply) {
	if r.hit != nil {
		reply.Hit, reply.HitField = r.hit(m)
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
		reply.NoValue = !reply.HasValue && !absent && CarriesValue(m.status)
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

// CarriesValue reports whether a reply with this status should have the route's value.
// A 304 has no body, and any other status is expected only on the route's own word.
func CarriesValue(status int) bool { return status/100 == 2 }

// view is data as a string, without the copy that would cost an allocation for every reply.
func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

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
	return func(m *message) (string, bool) {
		found := gjson.Get(view(m.body), path)
		if found.Type == gjson.String {
			return found.Str, true
		}
		return found.Raw, found.Type != gjson.Null
	}
}

// headerFinder takes the last of several headers of one name: a proxy replays
// the origin's and adds its own after them.
func headerFinder(name string) finder {
	return func(m *message) (string, bool) {
		all := m.headers.PeekAll(name)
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
	return func(m *message) (string, bool) {
		match := pattern.FindSubmatchIndex(m.body)
		if match == nil || match[2] < 0 {
			return "", false
		}
		return view(bytes.TrimSpace(m.body[match[2]:match[3]])), true
	}, nil
}

func (t Test) tester(find finder) (tester, error) {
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
	return func(m *message) (bool, bool) {
		text, found := find(m)
		return found && holds(text), found
	}, nil
}
