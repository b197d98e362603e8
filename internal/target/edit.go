package target

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/target/page"
)

// Edit makes a write fetch a form or a JSON document, change one field, and send the rest back as it was.
type Edit struct {
	JSON   string `yaml:"json" doc:"The path of the field to change in a JSON document."`
	Form   string `yaml:"form" doc:"A CSS selector for the form. Its own action and method are used."`
	Field  string `yaml:"field" doc:"With form: the name of the field to change."`
	Button string `yaml:"button" doc:"With form: a CSS selector for the button to press. Default: the first that does not delete, cancel or preview."`
	Regex  string `yaml:"regex" doc:"A regular expression whose one group is the part of the field to change."`
	From   string `yaml:"from" doc:"The path to fetch. Default: the route's own."`
}

// Rehearser is a Target whose writes can edit in place.
type Rehearser interface {
	// Rehearse does all that comes before an edit, and does not send it. If that fails, reply says why.
	Rehearse(request *Request, reply *Reply) Rehearsal
}

// Rehearsal is an edit as it would be sent. Any part may hold secrets.
type Rehearsal struct {
	Method, Path string
	// Held is what the edit would replace, and HeldJSON that with its type if it is a whole field of a JSON document.
	Held, HeldJSON string
	// Sent names the fields that would be sent.
	Sent []string
	// Skipped is set if nothing could be fetched without a request that may change something.
	Skipped bool
}

// Editor is a compiled Edit.
type Editor struct {
	Edit
	form    page.Selector
	button  *page.Selector
	pattern *regexp.Regexp
}

// Compile checks the keys.
func (e Edit) Compile() (*Editor, error) {
	var problems problem.List
	var err error
	editor := &Editor{Edit: e}
	switch {
	case (e.JSON == "") == (e.Form == ""):
		problems.Addf("", "it must say what to change, in one way; write {json: PATH} or {form: SELECTOR, field: NAME}")
	case e.JSON != "" && e.Field+e.Button != "":
		problems.Addf("json", "field and button go with form; remove them")
	case e.Form != "" && e.Field == "":
		problems.Addf("field", "it is missing; add the name of the form's field, as in field: price")
	case e.Form != "":
		editor.form, err = page.Compile(e.Form)
		problems.Add("form", err)
	}
	if e.Button != "" {
		button, err := page.Compile(e.Button)
		editor.button = &button
		problems.Add("button", err)
	}
	if e.Regex != "" {
		editor.pattern, err = compileGroup(e.Regex)
		problems.Add("regex", err)
	}
	if e.From != "" && !strings.HasPrefix(e.From, "/") {
		problems.Addf("from", "it must begin with /; write a path on the route's own server")
	}
	return editor, problems.Err()
}

// Target names the field that is changed.
func (e Edit) Target() string { return cmp.Or(e.Field, JSONPath(e.JSON)) }

// replace returns the field's text with the value in it, and the part that the value takes the place of.
func (e *Editor) replace(text string, request *Request) (changed, held string, err error) {
	value := string(request.Value)
	if e.pattern == nil {
		return value, text, nil
	}
	from, to, found := findGroup(e.pattern, text)
	if !found {
		return "", "", problem.At("regex", "it matches nothing in %s; try the expression on that field's text", e.Target())
	}
	if value == "" && !request.Restores {
		value = text[from:to] // a rehearsal has none
	}
	changed = text[:from] + value + text[to:]
	// Or the restore would miss the value, or overwrite another part of the text.
	if start, end, _ := findGroup(e.pattern, changed); start != from || changed[start:end] != value {
		return "", "", problem.At("regex", "it would not find %q again once that is in %s; widen its group, or set values to suit it", value, e.Target())
	}
	return changed, text[from:to], nil
}

// ChangeForm returns the page's form with the request's value in it. The request's Body, if any, has more fields to set.
func (e *Editor) ChangeForm(fetched Raw, request *Request) (form *page.Form, held string, err error) {
	form, err = page.ReadForm(fetched.Body, fetched.Header.Get("Content-Type"), e.form, e.Field, e.button)
	if err != nil {
		return nil, "", err
	}
	more, _ := url.ParseQuery(string(request.Body)) // cachedrill encoded it
	for _, name := range slices.Sorted(maps.Keys(more)) {
		form.Set(name, more[name])
	}
	isField := func(entry page.Entry) bool { return entry.Name == e.Field }
	at := slices.IndexFunc(form.Entries, isField)
	switch {
	case at < 0, form.Entries[at].Type == "checkbox", form.Entries[at].Type == "file":
		return nil, "", problem.At("field", "%q holds no text, being a checkbox, a file or an empty choice; edit another field", e.Field)
	case slices.ContainsFunc(form.Entries[at+1:], isField):
		return nil, "", problem.At("field", "the form sends %q more than once; edit another field", e.Field)
	}
	form.Entries[at].Value, held, err = e.replace(form.Entries[at].Value, request)
	return form, held, err
}

// ChangeJSON returns the document with the request's value in it, and every other byte as it was. held is JSON, unless
// there is a regex. The request's Body, if any, has more fields to set.
func (e *Editor) ChangeJSON(fetched Raw, request *Request) (changed []byte, held string, err error) {
	document := string(bytes.TrimPrefix(fetched.Body, []byte("\ufeff")))
	if !gjson.Valid(document) {
		return nil, "", problem.At("json", "the reply is no whole JSON document; check the route's path, or use form")
	}
	document = overlay(document, "", gjson.ParseBytes(request.Body))
	field := gjson.Get(document, e.Target())
	switch {
	case !field.Exists():
		return nil, "", problem.At("json", "the document has nothing at %s; %s", e.JSON, suggestPath(document, e.JSON))
	case field.Index == 0 || !strings.HasPrefix(document[min(field.Index, len(document)):], field.Raw):
		return nil, "", problem.At("json", "%s is computed, and no one field; write a plain path such as items.0.price", e.JSON)
	case e.pattern != nil && field.Type != gjson.String:
		return nil, "", problem.At("regex", "%s is no string; remove regex to change all of it", e.JSON)
	}
	text, held := string(request.Value), field.Raw
	switch {
	case e.pattern != nil:
		text, held, err = e.replace(field.Str, request)
		text = jsonString(text)
	case len(request.ValueJSON) > 0:
		text = string(request.ValueJSON)
	// An original that was a string comes with its type.
	case field.Type == gjson.String && !request.Restores, forms.Number(text) == nil, !gjson.Valid(text):
		text = jsonString(text)
	}
	return []byte(document[:field.Index] + text + document[field.Index+len(field.Raw):]), held, err
}

// overlay sets in the document each field that more has, at any depth of objects.
func overlay(document, at string, more gjson.Result) string {
	if !more.IsObject() {
		return document
	}
	for name, field := range more.ForEach {
		path := at + gjson.Escape(name.Str)
		if field.IsObject() && gjson.Get(document, path).IsObject() {
			document = overlay(document, path+".", field)
		} else if changed, err := sjson.SetRaw(document, path, field.Raw); err == nil {
			document = changed
		}
	}
	return document
}

func jsonString(text string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.TrimSuffix(out.String(), "\n")
}

// FormAsJSON returns the fields of the form in which the place is one, so that they can be compared as a document's are.
// It is nil for any other reply.
func (r Raw) FormAsJSON(f *Field) []byte {
	if f == nil || f.CSS == "" {
		return nil
	}
	selector, _ := page.Compile(f.CSS) // the profile has been checked
	var members []string
	for _, field := range page.FieldsAround(r.Body, r.Header.Get("Content-Type"), selector) {
		var values []string
		for _, value := range field.Values {
			values = append(values, jsonString(value))
		}
		text := strings.Join(values, ",")
		switch {
		case field.IsFlag && text == "":
			text = "false"
		case field.IsFlag && text == `"on"`:
			text = "true"
		case field.IsList:
			text = "[" + text + "]"
		}
		members = append(members, jsonString(field.Name)+":"+cmp.Or(text, "null"))
	}
	if len(members) == 0 {
		return nil
	}
	return []byte("{" + strings.Join(members, ",") + "}")
}
