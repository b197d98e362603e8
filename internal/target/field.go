package target

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/cachedrill/cachedrill/internal/base/nocopy"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/target/page"
	"github.com/cachedrill/cachedrill/results"
)

// Field says where in a reply something is. Its keys narrow that down in their order here.
type Field struct {
	Header  string   `yaml:"header" doc:"A response header."`
	CSS     string   `yaml:"css" doc:"A CSS selector. It gives the text of the first element that matches, or the value of a form's field."`
	Attr    string   `yaml:"attr" doc:"With css: the attribute to read in place of the text."`
	JSON    string   `yaml:"json" doc:"A path into the JSON body, such as data.product.price or items.0.price. With css, into the JSON that the element holds."`
	Regex   string   `yaml:"regex" doc:"A regular expression with one group, over the body or over what header, css or json gives."`
	Decimal Decimal  `yaml:"decimal" enum:"point,comma" doc:"Read a number with this decimal mark, and drop its currency and grouping."`
	Scale   *float64 `yaml:"scale" doc:"Multiply the number by this, such as 100 for cents."`
}

// Test is a question about a field of a reply.
type Test struct {
	Field   `yaml:",inline"`
	Equals  *string `yaml:"equals" doc:"True if the field has this text, in any letter case."`
	Matches string  `yaml:"matches" doc:"True if this regular expression is found in the field."`
}

// String is the field as a profile has it.
func (f *Field) String() string {
	var parts []string
	for _, key := range [][2]string{{"header", f.Header}, {"css", f.CSS}, {"attr", f.Attr}, {"json", f.JSON}, {"regex", f.Regex}, {"decimal", string(f.Decimal)}} {
		if key[1] != "" {
			parts = append(parts, key[0]+": "+key[1])
		}
	}
	if f.Scale != nil {
		parts = append(parts, "scale: "+strconv.FormatFloat(*f.Scale, 'f', -1, 64))
	}
	return strings.Join(parts, ", ")
}

// bodyPath is empty unless the field is in a JSON body.
func (f *Field) bodyPath() string {
	if f == nil || f.CSS != "" {
		return ""
	}
	return JSONPath(f.JSON)
}

// Message is a reply as it came, but uncompressed.
type Message struct {
	Status  int
	Headers HeaderReader
	// Body is nil while Packed is set, so ask Plain for that of a reply under load.
	Body []byte
	// Packed is set for a compressed body that is known, and so is unpacked only if a new question is asked of it.
	Packed interface{ Unpack() []byte }
	// Clock, if set, times the parsing of a page, and Parsing is how long that took.
	Clock   interface{ Now() time.Duration }
	Parsing time.Duration

	// memo is nil unless the body is in the table, or is to go there.
	memo *Memo

	checked, isJSON bool
	// parsed or notAPage is set once a selector has needed the body.
	parsed   *page.Page
	notAPage error
}

// Plain returns the uncompressed body.
func (m *Message) Plain() []byte {
	if m.Packed != nil {
		m.Body, m.Packed = m.Packed.Unpack(), nil
	}
	return m.Body
}

func (m *Message) page() (*page.Page, error) {
	if m.parsed == nil && m.notAPage == nil {
		if m.Clock != nil {
			defer func(began time.Duration) { m.Parsing = m.Clock.Now() - began }(m.Clock.Now())
		}
		contentType, _ := m.header("Content-Type")
		m.parsed, m.notAPage = page.Parse(m.Plain(), contentType)
	}
	return m.parsed, m.notAPage
}

// header takes the last of several of one name: a proxy replays the origin's and adds its own after them.
func (m *Message) header(name string) (string, bool) {
	all := m.Headers.PeekAll(name)
	if len(all) == 0 || len(all[len(all)-1]) == 0 {
		return "", false
	}
	return nocopy.String(all[len(all)-1]), true
}

// HeaderReader gives every value of a named header. They are valid only as long as the Message.
type HeaderReader interface{ PeekAll(name string) [][]byte }

// Finder returns a field of a message. The text is valid only as long as the message.
type Finder func(m *Message) (text string, found bool)

// Tester answers a question about a message, and says whether the field was there.
type Tester func(m *Message) (answer, found bool)

// Extractor extracts what a route asks for. A part that it does not ask for is nil.
type Extractor struct {
	value, version, id      Finder
	Hit, degraded, valueHit Tester
	NeedsBody               bool
	// null finds a null at the value, if that is in a JSON body. nullIsValue is set once preflight has read one there; until then a null is a reply without its content.
	null        Finder
	nullIsValue *atomic.Bool
	source      *bodySource
}

// NewExtractor compiles the route's value, version, id, hit and degraded.
func NewExtractor(read Read) (Extractor, error) {
	var problems problem.List
	r := Extractor{nullIsValue: new(atomic.Bool), source: newBodySource()}
	if path := read.Value.bodyPath(); path != "" {
		r.null = remembered(func(m *Message) (string, bool) { return "", gjson.Get(m.json(), path).Raw == "null" })
	}
	r.source.parses = read.OK != nil && read.OK.CSS != ""
	note := func(f *Field) {
		r.NeedsBody = r.NeedsBody || f.Header == ""
		r.source.parses = r.source.parses || f.CSS != ""
	}
	field := func(key string, f *Field) Finder {
		if f == nil {
			return nil
		}
		note(f)
		find, err := f.Finder()
		problems.Add(key, err)
		return find
	}
	test := func(key string, t *Test) Tester {
		if t == nil {
			return nil
		}
		note(&t.Field)
		ask, err := t.Tester()
		problems.Add(key, err)
		return ask
	}
	r.value, r.version = field("value", read.Value), field("version", read.Version)
	r.id = field("id", read.ID)
	r.degraded, r.valueHit = test("degraded", read.Degraded), test("value_hit", read.ValueHit)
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
	if r.valueHit != nil && !reply.Hit {
		reply.ValueHit, _ = r.valueHit(m)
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
		if !reply.HasValue && r.nullIsValue.Load() {
			_, isNull := r.null(m)
			if isNull {
				text, reply.HasValue = "null", true
			}
		}
		reply.Value = append(reply.Value, text...)
		// A 304 has no body, and any other status is expected only because the route lists it.
		reply.NoValue = !reply.HasValue && request.ShowsKey() && ClassOf(m.Status) == OK
	}
	// A service may well read a malformed id, such as 12abc, as that of a key.
	if r.id != nil && len(request.ID) > 0 && !request.Malformed && ClassOf(m.Status) == OK {
		r.identify(m, nocopy.String(request.ID), reply)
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

// NullAccepter is a Target whose replies may have null for a value.
type NullAccepter interface {
	// AcceptNull has a JSON null count as a value on the read route.
	AcceptNull(route int)
}

// AcceptNull has a JSON null count as a value.
func (r *Extractor) AcceptNull() { r.nullIsValue.Store(r.null != nil) }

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

// Validate checks that the field says where to look.
func (f Field) Validate() error {
	_, err := f.compile()
	return err
}

// Finder compiles the field.
func (f Field) Finder() (Finder, error) {
	p, err := f.compile()
	switch {
	case err != nil:
		return nil, err
	case f.Header != "":
		return p.find, nil
	}
	return remembered(p.find), nil
}

// place is a compiled Field.
type place struct {
	Field
	selector page.Selector
	path     string
	pattern  *regexp.Regexp
	// shortcut is nil unless the pattern has one.
	shortcut *shortcut
	number   *numberFormat
}

func (f Field) compile() (*place, error) {
	var problems problem.List
	var err error
	p := &place{Field: f, path: JSONPath(f.JSON)}
	switch {
	case f.Attr != "" && f.CSS == "":
		problems.Addf("attr", "it needs an element; add css, as in {css: \"[data-sku]\", attr: data-sku}")
	case f.Header+f.CSS+f.JSON+f.Regex == "", f.Header != "" && f.CSS+f.JSON != "":
		problems.Addf("", "it must say where to look, in one way; give exactly one of json, css, header and regex")
	case f.Header != "" && !httpguts.ValidHeaderFieldName(f.Header):
		problems.Addf("header", "%q is not a header name; use letters, digits and -", f.Header)
	case f.CSS != "":
		p.selector, err = page.Compile(f.CSS)
		problems.Add("css", err)
	}
	if f.Regex != "" {
		p.pattern, err = compileGroup(f.Regex)
		problems.Add("regex", err)
		if err == nil && f.Header == "" {
			p.shortcut = newShortcut(p.pattern)
		}
	}
	p.number, err = f.numberFormat()
	problems.Add("", err)
	return p, problems.Err()
}

func (p *place) find(m *Message) (string, bool) {
	text, isJSONNumber, found := p.findText(m)
	if found && p.number != nil {
		return p.number.plain(text, isJSONNumber)
	}
	return text, found
}

// findText takes every step but that of reading a number.
func (p *place) findText(m *Message) (text string, isJSONNumber, found bool) {
	switch {
	case p.Header != "":
		text, found = m.header(p.Header)
	case p.CSS != "":
		text, found = p.findInPage(m)
	case p.JSON != "":
		text, found = m.json(), true
	default:
		text, found = nocopy.String(m.Plain()), true
	}
	if found && p.JSON != "" {
		field := gjson.Get(text, p.path)
		text, isJSONNumber, found = field.Raw, field.Type == gjson.Number, field.Type != gjson.Null
		if field.Type == gjson.String {
			text = field.Str
		}
	}
	if found && p.pattern != nil {
		from, to, matches := groupOf(p.match(text), text)
		return text[from:to], false, matches
	}
	return text, isJSONNumber, found
}

func (p *place) match(text string) []int {
	if p.shortcut == nil || len(text) < minSkippedText {
		return p.pattern.FindStringSubmatchIndex(text)
	}
	return p.shortcut.match(p.pattern, text)
}

func (p *place) findInPage(m *Message) (string, bool) {
	parsed, err := m.page()
	switch {
	case err != nil:
		return "", false
	case p.Attr != "":
		return parsed.Attribute(p.selector, p.Attr)
	case p.number != nil:
		return parsed.Text(p.selector, cmp.Or(p.number.point, '.'))
	}
	return parsed.Text(p.selector, 0)
}

var jsonIndex = regexp.MustCompile(`\[(\d+)\]`)

// JSONPath accepts $.items[0].price for items.0.price.
func JSONPath(path string) string {
	return strings.TrimPrefix(jsonIndex.ReplaceAllString(strings.TrimPrefix(path, "$."), ".$1"), ".")
}

// compileGroup takes an expression with one group.
func compileGroup(expression string) (*regexp.Regexp, error) {
	pattern, err := regexp.Compile(expression)
	switch {
	case err != nil:
		return nil, problem.At("", "%v; write it in RE2 syntax", err)
	case pattern.NumSubexp() != 1:
		return nil, problem.At("", `it has %d groups; put exactly one (group) around the part to extract`, pattern.NumSubexp())
	}
	return pattern, nil
}

// findGroup returns where the first match has its group, less the spaces around that.
func findGroup(pattern *regexp.Regexp, text string) (from, to int, found bool) {
	return groupOf(pattern.FindStringSubmatchIndex(text), text)
}

func groupOf(match []int, text string) (from, to int, found bool) {
	if match == nil || match[2] < 0 {
		return 0, 0, false
	}
	group := strings.TrimLeftFunc(text[match[2]:match[3]], unicode.IsSpace)
	from = match[3] - len(group)
	return from, from + len(strings.TrimSpace(group)), true
}

// Tester compiles the test.
func (t Test) Tester() (Tester, error) {
	p, findErr := t.compile()
	ask, err := t.tester(p.find)
	if err == nil && t.Header == "" {
		ask = rememberedTest(ask)
	}
	return ask, errors.Join(findErr, err)
}

func (t Test) tester(find Finder) (Tester, error) {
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
