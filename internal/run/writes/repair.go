package writes

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/target"
)

// body is the body of a write request, seen as fields that stand for fields of the kept reply.
type body struct {
	text   []byte
	syntax template.Syntax
	fields []field
	// A path that begins with replyRoot in the reply begins with bodyRoot here: data.price may be product.price.
	replyRoot, bodyRoot string
}

// field is a string or a number in a body or a reply. The path is empty for a body that is one plain text.
type field struct{ path, text string }

// bodyOf returns what the route sends to give the key a value.
func (k *Key) bodyOf(o *original, via *route, v value) body {
	previewer, previews := k.set.system.Target.(target.Previewer)
	if !previews || via.Does() == target.Delete {
		return body{}
	}
	preview := previewer.Preview(k.writeRequest(via, v))
	b := body{text: preview.Body, syntax: preview.Syntax}
	switch b.syntax {
	case template.JSON:
		b.fields = fieldsOf(nil, "", gjson.ParseBytes(b.text), 0)
	case template.Form:
		form, _ := url.ParseQuery(string(b.text)) // the fields that could be read
		for _, name := range slices.Sorted(maps.Keys(form)) {
			b.fields = append(b.fields, field{name, form.Get(name)})
		}
	case template.Plain:
		b.fields = []field{{"", string(b.text)}}
	default:
	}
	b.findRoots(fieldsOf(nil, "", gjson.ParseBytes(o.reply.body), 0), k.set.profile.Target.Reads[k.set.nameOf(o.documentCheck())].Value, o.reply.value, v.text)
	return b
}

func fieldsOf(fields []field, at string, node gjson.Result, depth int) []field {
	if node.Type != gjson.JSON || depth == maxDepth {
		return append(fields, field{at, textOf(node)})
	}
	for name, child := range node.ForEach {
		fields = fieldsOf(fields, strings.TrimPrefix(at+"."+gjson.Escape(name.String()), "."), child, depth+1)
	}
	return fields
}

// findRoots lines the two up by the one field that both are known to have: the value.
func (b *body) findRoots(reply []field, place *target.Field, original, sent string) {
	inReply := target.JSONPath(place.JSON)
	if !slices.ContainsFunc(reply, func(f field) bool { return strings.HasPrefix(f.path+".", inReply+".") }) {
		inReply = pathHolding(reply, original)
	}
	from, to := strings.Split(inReply, "."), strings.Split(pathHolding(b.fields, sent), ".")
	// The value's own name may differ. The names above it count for as long as they agree.
	from, to = from[:len(from)-1], to[:len(to)-1]
	for len(from) > 0 && len(to) > 0 && from[len(from)-1] == to[len(to)-1] {
		from, to = from[:len(from)-1], to[:len(to)-1]
	}
	b.replyRoot, b.bodyRoot = strings.Join(append(from, ""), "."), strings.Join(append(to, ""), ".")
}

func pathHolding(fields []field, text string) string {
	at := slices.IndexFunc(fields, func(f field) bool { return f.text == text })
	if at < 0 {
		at = slices.IndexFunc(fields, func(f field) bool { return strings.Contains(f.text, text) })
	}
	if at < 0 {
		return ""
	}
	return fields[at].path
}

// placeOf returns where the body has, or would have, a field of the reply, and whether it sets that field already.
func (b body) placeOf(c change) (path string, sets bool) {
	path = b.bodyRoot + strings.TrimPrefix(c.path, b.replyRoot)
	if slices.ContainsFunc(b.fields, func(f field) bool { return strings.HasPrefix(f.path+".", path+".") }) {
		return path, true
	}
	// Under another name, as MediaWiki takes as text what it shows as source. A short value could match by chance.
	left := strings.TrimSpace(c.after.Str)
	for _, f := range b.fields {
		if len(left) >= 8 && strings.TrimSpace(f.text) == left {
			return f.path, true
		}
	}
	return path, false
}

// repaired returns the body with the damaged fields as they were, as far as it can hold them.
func (b body) repaired(damage []change) []byte {
	text := slices.Clone(b.text)
	form, _ := url.ParseQuery(string(b.text)) // used only if it is a form
	for _, c := range damage {
		path, sets := b.placeOf(c)
		switch {
		case c.path == wholeText && !sets, strings.Contains(c.before.Raw, secrets.Mask):
		case b.syntax == template.JSON && c.path == wholeText:
			text, _ = sjson.SetBytes(text, path, c.before.Str) // the path is one that the body has
		case b.syntax == template.JSON:
			if changed, err := sjson.SetRawBytes(text, path, []byte(cmp.Or(c.before.Raw, "null"))); err == nil {
				text = changed
			}
		case b.syntax == template.Form:
			setInForm(form, path, c.before)
			text = []byte(form.Encode())
		case b.syntax == template.Plain && sets:
			text = []byte(c.before.Str)
		}
	}
	return text
}

// setInForm writes a flag as a browser does a checkbox, unless the form spells it out.
func setInForm(form url.Values, name string, to gjson.Result) {
	switch {
	case to.Type == gjson.JSON:
	case to.IsBool() && form.Has(name) && form.Get(name) != "on":
		form.Set(name, to.Raw)
	case to.Type == gjson.True:
		form.Set(name, "on")
	case to.Type == gjson.False, !to.Exists():
		form.Del(name)
	case to.Type == gjson.Null:
		form.Set(name, "")
	default:
		form.Set(name, textOf(to))
	}
}

func (k *Key) writeRequest(via *route, v value) *target.Request {
	request := k.Request(via.index)
	request.Write = true
	v.into(request)
	return request
}

// restoreRequest gives the key its original through the route, along with any fields that need repair.
func (k *Key) restoreRequest(o *original, via *route, repair []change) *target.Request {
	v := o.value
	if o.converted != nil {
		v = *o.converted
	}
	request := k.writeRequest(via, v)
	request.Restores = true
	switch {
	case via.Does() == target.Delete:
		request.AllowAbsence()
	case len(repair) > 0:
		request.Body = k.bodyOf(o, via, v).repaired(repair)
	}
	return request
}
