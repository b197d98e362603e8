package page

import (
	"bytes"
	"cmp"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/andybalholm/cascadia"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
	"golang.org/x/net/html/charset"
	"golang.org/x/text/unicode/bidi"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// ownerMark is the attribute by which markForms ties a field to its form.
const ownerMark = "cachedrill-form"

// Form is what a browser would send if the form were submitted untouched.
type Form struct {
	// Method is GET or POST. Action and Base are as the page has them, and may be empty.
	Method, Action, Base string
	Entries              []Entry

	encoding, charset string
}

// Entry is one name and value of a form.
type Entry struct {
	Name, Value string
	// Type is that of an input, or the name of another element.
	Type string
}

// parseForms is Parse for a page whose fields must be read exactly.
func parseForms(body []byte, contentType string) (p *Page, charsetName string, err error) {
	text, charsetName, err := decode(body, contentType)
	if err == nil {
		p, err = parse(markForms(text))
	}
	return p, charsetName, err
}

var quotedAttribute = regexp.MustCompile(`=\s*("[^"]*"|'[^']*')`)

// markForms writes into the page two things that the parser's tree would lose. One is the form in which each field stands, since a
// form that is badly nested, as in a table, ends up beside its fields. The other is each carriage return in a value. Browsers send
// every line break as CRLF, and so change a text that was stored with LF; here it goes back as it came.
func markForms(text []byte) (marked []byte) {
	keepReturns := func(raw []byte) []byte { return bytes.ReplaceAll(raw, []byte("\r"), []byte("&#13;")) }
	tokens := html.NewTokenizer(bytes.NewReader(text))
	var forms, current, templates int
	for inTextarea := false; ; {
		kind := NextToken(tokens)
		raw := bytes.Clone(tokens.Raw()) // TagName changes it
		name, _ := tokens.TagName()
		tag, starts := atom.Lookup(name), kind == html.StartTagToken || kind == html.SelfClosingTagToken
		switch {
		case kind == html.ErrorToken:
			return append(marked, raw...)
		case kind == html.TextToken && inTextarea:
			raw = keepReturns(raw)
		case tag == atom.Template && starts:
			templates++
		case tag == atom.Template:
			templates = max(templates-1, 0)
		case templates > 0:
		case tag == atom.Option && starts:
			raw = quotedAttribute.ReplaceAllFunc(raw, keepReturns)
		case tag == atom.Form && !starts:
			current = 0
		case starts && (tag == atom.Form || isControl(tag)):
			if tag == atom.Form && current == 0 {
				forms++
				current = forms
			}
			attributes := quotedAttribute.ReplaceAllFunc(raw[1+len(name):], keepReturns)
			raw = slices.Concat(raw[:1+len(name)], []byte(" "+ownerMark+`="`+strconv.Itoa(current)+`"`), attributes)
		}
		marked, inTextarea = append(marked, raw...), starts && tag == atom.Textarea
	}
}

func isControl(tag atom.Atom) bool {
	return tag == atom.Input || tag == atom.Button || tag == atom.Select || tag == atom.Textarea
}

// controlsOf lists a form's fields and buttons that are not disabled.
func (p *Page) controlsOf(form *html.Node) (controls []*html.Node) {
	for n := range p.elements() {
		if isControl(n.DataAtom) && belongsTo(n, form) && !isDisabled(n) {
			controls = append(controls, n)
		}
	}
	return controls
}

func belongsTo(control, form *html.Node) bool {
	if id, named := attribute(control, "form"); named {
		return id != "" && id == valueOf(form, "id")
	}
	return valueOf(control, ownerMark) == valueOf(form, ownerMark)
}

// isDisabled is also true within a disabled fieldset, apart from its first legend, and within a list of suggestions.
func isDisabled(control *html.Node) bool {
	for n := control; n.Parent != nil; n = n.Parent {
		if n.Parent.DataAtom == atom.Datalist || n.Parent.DataAtom == atom.Fieldset && has(n.Parent, "disabled") && !isFirstLegend(n) {
			return true
		}
	}
	return has(control, "disabled")
}

func isFirstLegend(n *html.Node) bool {
	for child := range n.Parent.ChildNodes() {
		if child.DataAtom == atom.Legend {
			return child == n
		}
	}
	return false
}

// inputTypes are those of the standard. An input of any other, such as type=textarea, holds text.
var inputTypes = strings.Fields("hidden text search tel url email password date month week time datetime-local number range color checkbox radio file submit image reset button")

func typeOf(control *html.Node) string {
	stated := strings.ToLower(valueOf(control, "type"))
	switch {
	case control.DataAtom == atom.Input && slices.Contains(inputTypes, stated):
		return stated
	case control.DataAtom == atom.Input:
		return "text"
	case control.DataAtom != atom.Button:
		return control.Data
	case stated == "button", stated == "reset":
		return stated
	case stated != "submit" && (has(control, "command") || has(control, "commandfor")):
		return "button" // it opens a dialog or a menu
	}
	return "submit"
}

func isSubmit(control *html.Node) bool {
	return typeOf(control) == "submit" || typeOf(control) == "image"
}

// ReadForm finds the first form that matches and has the field. button is nil for the form's first.
// Its errors are at the keys form, field and button.
func ReadForm(body []byte, contentType string, selector Selector, field string, button *Selector) (*Form, error) {
	p, charsetName, err := parseForms(body, contentType)
	if err != nil {
		return nil, problem.At("form", "%v; check the route's path", err)
	}
	isForm := func(n *html.Node) bool { return n.DataAtom == atom.Form }
	forms := slices.DeleteFunc(cascadia.QueryAll(p.root, selector.group), func(n *html.Node) bool { return !isForm(n) })
	switch {
	case !slices.ContainsFunc(slices.Collect(p.elements()), isForm):
		return nil, problem.At("form", "the page has no form; check the route's path, and that its session may edit")
	case len(forms) == 0:
		return nil, problem.At("form", "no form matches %q; %s", selector.text, cmp.Or(p.nearest(selector, isForm), "write form: form"))
	}
	var names []string
	for _, form := range forms {
		controls := p.controlsOf(form)
		for _, control := range controls {
			name := valueOf(control, "name")
			if name == field {
				return p.newForm(form, controls, button, charsetName)
			}
			if name != "" && len(names) < 40 && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return nil, problem.At("field", "the form has no field %q that can be changed; %s", field, problem.Suggest(field, names))
}

// notSaving matches a button that would throw the edit, or the record, away.
var notSaving = regexp.MustCompile(`(?i)delete|remove|destroy|trash|discard|cancel|preview`)

func pressedButton(controls []*html.Node, button *Selector) (*html.Node, error) {
	for _, n := range controls {
		switch {
		case !isSubmit(n), strings.EqualFold(valueOf(n, "formmethod"), "dialog"): // that one only closes its dialog
		case button != nil && button.group.Match(n):
			return n, nil
		case button == nil && !notSaving.MatchString(valueOf(n, "name")+" "+valueOf(n, "value")+" "+valueOf(n, "formaction")+" "+rawText(n)):
			return n, nil
		}
	}
	if button != nil {
		return nil, problem.At("button", `none of the form's submit buttons matches %q; write a selector such as "[name=save]"`, button.text)
	}
	return nil, nil
}

func (p *Page) newForm(form *html.Node, controls []*html.Node, button *Selector, charsetName string) (*Form, error) {
	pressed, err := pressedButton(controls, button)
	if err != nil {
		return nil, err
	}
	setting := func(name string) string {
		if pressed != nil && has(pressed, "form"+name) {
			return strings.TrimSpace(valueOf(pressed, "form"+name))
		}
		return strings.TrimSpace(valueOf(form, name))
	}
	f := &Form{Method: http.MethodGet, Action: setting("action"), encoding: strings.ToLower(setting("enctype")), charset: charsetOf(form, charsetName)}
	if strings.EqualFold(setting("method"), http.MethodPost) {
		f.Method = http.MethodPost
	}
	for n := range p.elements() {
		if n.DataAtom == atom.Base && has(n, "href") {
			f.Base = strings.TrimSpace(valueOf(n, "href"))
			break
		}
	}
	for _, n := range controls {
		if !isSubmit(n) || n == pressed {
			f.add(n)
		}
	}
	return f, nil
}

func charsetOf(form *html.Node, ofPage string) string {
	// Browsers take commas between the names too, as HTML 4 did.
	for _, label := range append(strings.Fields(strings.ReplaceAll(valueOf(form, "accept-charset"), ",", " ")), ofPage) {
		switch _, name := charset.Lookup(label); name {
		case "":
		case "utf-16le", "utf-16be", "replacement":
			return "utf-8"
		default:
			return name
		}
	}
	return "utf-8"
}

// add follows "constructing the entry list" in the HTML standard.
func (f *Form) add(n *html.Node) {
	name, kind := valueOf(n, "name"), typeOf(n)
	add := func(name, value string) { f.Entries = append(f.Entries, Entry{name, value, kind}) }
	switch {
	case kind == "image":
		if name != "" {
			name += "."
		}
		add(name+"x", "0")
		add(name+"y", "0")
	case name == "", kind == "button", kind == "reset":
	case kind == "checkbox", kind == "radio":
		if !has(n, "checked") {
			return
		}
		f.Entries = slices.DeleteFunc(f.Entries, func(e Entry) bool { return kind == "radio" && e.Type == kind && e.Name == name })
		if has(n, "value") {
			add(name, valueOf(n, "value"))
		} else {
			add(name, "on")
		}
	case kind == "select":
		for _, value := range chosenOptions(n) {
			add(name, value)
		}
	case kind == "textarea":
		add(name, rawText(n))
	case kind == "file":
		add(name, "")
	case kind == "submit" && n.DataAtom == atom.Input && !has(n, "value"):
		add(name, "Submit") // browsers send the label that they show, and a service may take an empty one for no press
	case kind == "hidden" && strings.EqualFold(name, "_charset_"):
		add(name, strings.ToUpper(f.charset))
	default:
		add(name, valueOf(n, "value"))
	}
	if valueOf(n, "dirname") != "" && name != "" && n.DataAtom != atom.Button && slices.Contains(directedTypes, kind) {
		add(valueOf(n, "dirname"), directionOf(n))
	}
}

// directedTypes are the fields that can send the direction of their text.
var directedTypes = strings.Fields("textarea hidden text search tel url email password submit")

// directionOf is that of the nearest element that states one. With dir=auto, the first letter decides.
func directionOf(n *html.Node) string {
	switch stated := strings.ToLower(valueOf(n, "dir")); {
	case stated == "ltr", stated == "rtl":
		return stated
	case stated == "auto":
		for _, r := range valueOf(n, "value") + rawText(n) {
			switch letter, _ := bidi.LookupRune(r); {
			case letter.Class() == bidi.L:
				return "ltr"
			case letter.Class() == bidi.R, letter.Class() == bidi.AL:
				return "rtl"
			}
		}
	case n.Parent != nil && typeOf(n) != "tel":
		return directionOf(n.Parent)
	}
	return "ltr"
}

// Set gives a name these values, where it stands or else at the end.
func (f *Form) Set(name string, values []string) {
	named := func(e Entry) bool { return e.Name == name }
	at := slices.IndexFunc(f.Entries, named)
	if at < 0 {
		at = len(f.Entries)
	}
	f.Entries = slices.DeleteFunc(f.Entries, named)
	for i, value := range values {
		f.Entries = slices.Insert(f.Entries, at+i, Entry{Name: name, Value: value})
	}
}

// Encode returns the body of a POST, or with GET the query.
func (f *Form) Encode(method string) (body []byte, contentType string) {
	encode := func(text string) string { return text }
	if to, _ := charset.Lookup(f.charset); f.charset != "utf-8" {
		encode = func(text string) string {
			encoded, _ := to.NewEncoder().String(text) // what the set lacks becomes &#N;, as in a browser
			return encoded
		}
	}
	var out bytes.Buffer
	switch {
	case method != http.MethodGet && f.encoding == "multipart/form-data":
		parts := multipart.NewWriter(&out)
		for _, e := range f.Entries {
			part, _ := parts.CreatePart(partHeader(encode(e.Name), e.Type == "file")) // writing to memory cannot fail
			_, _ = part.Write([]byte(encode(e.Value)))
		}
		_ = parts.Close()
		return out.Bytes(), parts.FormDataContentType()
	case method != http.MethodGet && f.encoding == "text/plain":
		for _, e := range f.Entries {
			out.WriteString(encode(e.Name) + "=" + encode(e.Value) + "\r\n")
		}
		return out.Bytes(), f.encoding
	}
	for _, e := range f.Entries {
		out.WriteString("&" + url.QueryEscape(encode(e.Name)) + "=" + url.QueryEscape(encode(e.Value)))
	}
	return bytes.TrimPrefix(out.Bytes(), []byte("&")), "application/x-www-form-urlencoded"
}

// partName escapes as browsers do. Package multipart would double a backslash, which not every server undoes.
var partName = strings.NewReplacer(`"`, "%22", "\r", "%0D", "\n", "%0A")

func partHeader(name string, isFile bool) textproto.MIMEHeader {
	disposition := `form-data; name="` + partName.Replace(name) + `"`
	if isFile {
		return textproto.MIMEHeader{"Content-Disposition": {disposition + `; filename=""`}, "Content-Type": {"application/octet-stream"}}
	}
	return textproto.MIMEHeader{"Content-Disposition": {disposition}}
}

// Field is what a form shows under one name.
type Field struct {
	Name   string
	Values []string
	// IsFlag is set for a lone checkbox, and IsList if several values can be chosen.
	IsFlag, IsList bool
}

// FieldsAround returns the fields of the form in which the selector finds one, and nil if it finds anything else.
// Those that a visitor cannot see are left out: they hold tokens and times, which change by themselves.
func FieldsAround(body []byte, contentType string, s Selector) (fields []Field) {
	p, _, err := parseForms(body, contentType)
	if err != nil {
		return nil
	}
	found := cascadia.Query(p.root, s.group)
	if found == nil || !isControl(found.DataAtom) || typeOf(found) == "hidden" {
		return nil
	}
	var f Form
	places := map[string]int{}
	for form := range p.elements() {
		if form.DataAtom != atom.Form || !belongsTo(found, form) {
			continue
		}
		for _, n := range p.controlsOf(form) {
			name, kind := valueOf(n, "name"), typeOf(n)
			if name == "" || slices.Contains([]string{"hidden", "password", "file", "submit", "image", "button", "reset"}, kind) {
				continue
			}
			f.add(n)
			if at, seen := places[name]; !seen {
				places[name], fields = len(fields), append(fields, Field{Name: name, IsFlag: kind == "checkbox", IsList: has(n, "multiple")})
			} else if kind != "radio" {
				fields[at].IsFlag, fields[at].IsList = false, true
			}
		}
	}
	for _, e := range f.Entries {
		if at, shown := places[e.Name]; shown {
			fields[at].Values = append(fields[at].Values, e.Value)
		}
	}
	return fields
}
