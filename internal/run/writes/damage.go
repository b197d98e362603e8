package writes

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// Damage is a field that a write changed beside its value, and that the restore does not bring back.
//
// A changed field has three other explanations. The system keeps it itself, as with a revision: then it
// takes yet another value at the restore. It is derived from the value: then it returns with that. Or someone
// else changed it, as a sale does the stock. A pair of reads close around the write makes that unlikely, and
// the canary can prove it: a write that left the canary's stock at 12 does not set stock to 11.

// maxPairGap is the most that may lie between the two reads of such a pair.
const maxPairGap = 5 * time.Second

// document is a whole reply, and the value that it held.
type document struct {
	body  []byte
	value string
}

// comparison sets a reading beside an earlier reply. It has its own copy of the
// original, so that a large reply is compared without holding up the key's reads and writes.
type comparison struct {
	key      *Key
	original original
	before   document
	reading  reading
	// bodies has what each of the routes would send for the reading's value.
	bodies  []body
	changes []change
}

func (k *Key) compare(o *original, before document, r reading, routes []*route) *comparison {
	k.mu.Lock()
	c := &comparison{key: k, original: *o, before: before, reading: r}
	k.mu.Unlock()
	for _, via := range routes {
		c.bodies = append(c.bodies, k.bodyOf(&c.original, via, r.value))
	}
	ignore := k.ignoreList(&c.original)
	if !isJSON(before.body) || !isJSON(r.body) {
		c.changes = compareText(before, document{r.body, r.text}, int(o.noise), ignore)
		return c
	}
	c.changes = slices.DeleteFunc(compareJSON(nil, "", gjson.ParseBytes(before.body), gjson.ParseBytes(r.body), 0), func(one change) bool {
		// The journal masks credentials, so of those it can only be told whether they are still there.
		masked := strings.Contains(one.before.Raw, secrets.Mask) && !one.lost
		addedBySystem := !one.before.Exists() && !c.requestSets(one)
		return masked || addedBySystem || isIgnored(one.path, ignore) || isToday(one.after, k.keys.system.Today) || c.isValue(one)
	})
	return c
}

func (k *Key) ignoreList(o *original) []string {
	config := k.keys.profile.Target
	ignore := slices.Clone(config.Reads[k.keys.nameOf(o.documentCheck())].Ignore)
	for _, r := range o.routes {
		ignore = append(ignore, r.Ignore...)
		if r.Does() != target.Update {
			ignore = append(ignore, config.Writes[config.Opposite(r.Write)].Ignore...)
		}
	}
	return ignore
}

// isValue reports whether the change is only that of a written value: this original's, or that of another of the key's routes.
func (c *comparison) isValue(one change) bool {
	k, before, after, was, now := c.key, textOf(one.before), textOf(one.after), c.before.value, c.reading.text
	switch {
	case one.isRespelt():
		return false
	case results.NewValue(after) == results.NewValue(now) && (results.NewValue(before) == results.NewValue(was) || c.original.byOthers):
		return true
	case now != "" && now != was && strings.Contains(after, now) && (strings.ReplaceAll(after, now, was) == before || replacesOnce(before, after, was, now) || c.original.byOthers):
		return true
	case len(k.originals) < 2 || after == now:
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.drawn[results.NewValue(before)] || k.drawn[results.NewValue(after)]
}

// replacesOnce reports whether after is before with one was turned into now. The text may well have the same digits elsewhere.
func replacesOnce(before, after, was, now string) bool {
	if len(after)-len(before) != len(now)-len(was) {
		return false
	}
	same := 0
	for same < min(len(before), len(after)) && before[same] == after[same] {
		same++
	}
	for at := max(same-len(was), 0); at <= same; at++ {
		rest, found := strings.CutPrefix(before[at:], was)
		if found && after[at:] == now+rest {
			return true
		}
	}
	return false
}

// isRespelt reports whether the field has the same value in another type or spelling, as "32" and 32 are.
func (c change) isRespelt() bool {
	return c.before.Exists() && c.after.Exists() && results.NewValue(textOf(c.before)) == results.NewValue(textOf(c.after))
}

// requestSets reports whether a body names the field.
func (c *comparison) requestSets(one change) bool {
	return slices.ContainsFunc(c.bodies, func(b body) bool {
		_, sets := b.pathOf(one)
		return sets
	})
}

// isAsSent reports whether the field holds just what a body has for it.
func (c *comparison) isAsSent(one change) bool {
	return slices.ContainsFunc(c.bodies, func(b body) bool {
		path, _ := b.pathOf(one)
		return slices.ContainsFunc(b.fields, func(f field) bool {
			return f.path == path && strings.TrimSpace(f.text) == strings.TrimSpace(textOf(one.after))
		})
	})
}

// canaryLeftAlone reports whether the field had another value after the canary's write, so that this change is not the route's doing.
func (r *route) canaryLeftAlone(one change) bool {
	if r.canaryReply == nil || one.path == wholeText || slices.Contains(r.harmless, one.path) {
		return false
	}
	kept := gjson.GetBytes(r.canaryReply, one.path)
	return kept.Exists() && canonical(kept) != canonical(one.after) && !isEmpty(kept)
}

// compareAfterWrite notes which fields a route's first write changed, given the first reading that shows it.
// It returns those that are reason to write nothing more.
func (k *Key) compareAfterWrite(o *original, via *route, r reading) (damaged []string) {
	k.mu.Lock()
	recent := o.recent
	isPair := !r.absent && via.Does() == target.Update && !slices.Contains(o.comparedRoutes, via.name) && k.keys.now()-o.recentAt <= maxPairGap
	k.mu.Unlock()
	if !isPair {
		return nil
	}
	before := recent.loaded()
	if before.body == nil {
		return nil
	}
	c, changed := k.compare(o, before, r, []*route{via}), map[string]string{}
	var lost int
	for _, one := range c.changes {
		if one.lost {
			lost++
		}
	}
	// A number that has gone, such as a discount, may be derived from the value. Only the restore can tell, unless much else went too.
	wiped := lost > 1 && 2*lost >= len(fieldsOf(before.body))-1
	for _, one := range c.changes {
		sets := c.requestSets(one)
		if !sets && via.canaryLeftAlone(one) {
			continue
		}
		changed[one.path] = one.fingerprint()
		if (sets || one.isRespelt() || one.lost && (wiped || one.before.Type != gjson.Number)) && !slices.Contains(via.harmless, one.path) {
			damaged = append(damaged, one.path)
		}
	}
	note := journal.Compared{Route: via.name, Changed: changed}
	k.mu.Lock()
	defer k.mu.Unlock()
	o.noteCompared(note)
	k.note(o, journal.Note{Compared: &note})
	return damaged
}

func (o *original) noteCompared(note journal.Compared) {
	// A copy, since a comparison may be reading the old one.
	changed := map[string]string{}
	maps.Copy(changed, note.Changed)
	for path, fingerprint := range o.changed {
		if changed[path] == "" {
			changed[path] = fingerprint
		}
	}
	if len(changed) > 0 {
		o.changed = changed
	}
	o.damaged = o.damaged || note.Damaged
	if note.Route != "" {
		o.comparedRoutes = append(slices.Clone(o.comparedRoutes), note.Route)
	}
}

// systemField matches the names of the fields that a store gives a new record, whatever it is sent.
var systemField = regexp.MustCompile(`[a-z](Id|At)$|(?i:(^|[._-])(id|uuid|at|rev)$|revision|version|etag|sequence|stamp|created|updated|modified)`)

// damage returns the fields that are not back although the value is, and marks those that must be the run's doing.
// repairing has the ones that a repair has been sent for.
func (k *Key) damage(o *original, kept document, r reading, repairing []change) (damage []change) {
	if kept.body == nil || r.absent {
		return nil
	}
	updates, recreated := o.usedRoutesThat(target.Update), k.mayHaveLanded(o, isAbsent)
	uncompared := len(repairing) > 0 || slices.ContainsFunc(updates, func(via *route) bool { return !slices.Contains(o.comparedRoutes, via.name) })
	c, repaired := k.compare(o, kept, r, o.usedRoutes), covering(repairing)
	for _, one := range c.changes {
		noted := o.changed[one.path]
		switch {
		// A text with the value in it changes again at the restore, but to just what the request has.
		case noted == one.fingerprint(), noted != "" && (one.lost || c.isAsSent(one)):
			one.ours = one.lost || one.isRespelt() || c.requestSets(one) || recreated || o.backToBack
		case repaired(one.path):
			one.ours = true
		case o.leaveAsIs:
			// Whoever changed the value may have changed the rest too.
			if !uncompared || one.after.Exists() {
				continue
			}
			one.ours = true
		case one.isRespelt() && results.NewValue(textOf(one.before)) == o.recorded():
			one.ours = true
		case recreated:
			if !one.lost && systemField.MatchString(one.path) {
				continue
			}
			one.ours = true
		case !uncompared:
			continue
		case c.requestSets(one), !one.after.Exists(), one.path == wholeText:
			one.ours = true
		case !one.lost && !one.isReset(), slices.ContainsFunc(updates, func(via *route) bool { return via.canaryLeftAlone(one) }):
			continue
		}
		damage = append(damage, one)
	}
	return damage
}

// covering returns a test of whether a path is that of one of the changes, or lies below one.
func covering(changes []change) func(path string) bool {
	paths := map[string]bool{}
	for _, c := range changes {
		paths[c.path] = true
	}
	return func(path string) bool {
		for ; !paths[path]; path = path[:strings.LastIndexByte(path, '.')] {
			if !strings.Contains(path, ".") {
				return false
			}
		}
		return true
	}
}

func isAbsent(v results.Value) bool { return v.Absent }

func pathsOf(changes []change) (paths []string) {
	for _, c := range changes {
		paths = append(paths, c.path)
	}
	return paths
}

// listFields names a few fields for a message.
func listFields(paths []string) string {
	const maxFields = 5
	if len(paths) > maxFields {
		paths = append(slices.Clone(paths[:maxFields]), "more")
	}
	last := len(paths) - 1
	if last == 0 {
		return paths[0]
	}
	return strings.Join(paths[:last], ", ") + " and " + paths[last]
}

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
	previewer, previews := k.keys.system.Target.(target.Previewer)
	if !previews || via.Does() == target.Delete {
		return body{}
	}
	preview := previewer.Preview(k.writeRequest(via, v))
	b := body{text: preview.Body, syntax: preview.Syntax}
	if via.Edit != nil {
		b = editBody(via.Edit, preview.Body)
	}
	switch b.syntax {
	case template.JSON:
		if len(b.text) > 0 {
			b.fields = fieldsOf(b.text)
		}
	case template.Form:
		form, _ := url.ParseQuery(string(b.text)) // the fields that could be read
		for _, name := range slices.Sorted(maps.Keys(form)) {
			b.fields = append(b.fields, field{gjson.Escape(name), form.Get(name)})
		}
	case template.Plain:
		b.fields = []field{{"", string(b.text)}}
	default:
	}
	valueIn := pathHolding(b.fields, v.text)
	if via.Edit != nil {
		valueIn = cmp.Or(gjson.Escape(via.Edit.Field), via.Edit.Target())
	}
	kept := o.reply.loaded()
	b.findRoots(fieldsOf(kept.body), k.keys.profile.Target.Reads[k.keys.nameOf(o.documentCheck())].Value, kept.value, valueIn)
	return b
}

// fieldsOf lists the strings and numbers in a JSON text.
func fieldsOf(json []byte) []field { return appendFields(nil, "", gjson.ParseBytes(json), 0) }

func appendFields(fields []field, at string, node gjson.Result, depth int) []field {
	if node.Type != gjson.JSON || depth == maxDepth {
		return append(fields, field{at, textOf(node)})
	}
	for name, child := range node.ForEach {
		fields = appendFields(fields, strings.TrimPrefix(at+"."+gjson.Escape(name.String()), "."), child, depth+1)
	}
	return fields
}

// findRoots lines the two up by the one field that both are known to have: the value.
func (b *body) findRoots(reply []field, valueAt *target.Field, original, inBody string) {
	inReply := target.JSONPath(valueAt.JSON)
	if !slices.ContainsFunc(reply, func(f field) bool { return strings.HasPrefix(f.path+".", inReply+".") }) {
		inReply = pathHolding(reply, original)
	}
	from, to := strings.Split(inReply, "."), strings.Split(inBody, ".")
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

// pathOf returns where the body has, or would have, a field of the reply, and whether it sets that field already.
func (b body) pathOf(c change) (path string, sets bool) {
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
		path, sets := b.pathOf(c)
		switch {
		case c.path == wholeText && !sets, strings.Contains(c.before.Raw, secrets.Mask):
		case b.syntax == template.JSON && c.path == wholeText:
			text, _ = sjson.SetBytes(text, path, c.before.Str) // the path is one that the body has
		case b.syntax == template.JSON:
			if changed, err := sjson.SetRawBytes(text, path, []byte(cmp.Or(c.before.Raw, "null"))); err == nil {
				text = changed
			}
		case b.syntax == template.Form:
			setInForm(form, strings.ReplaceAll(path, `\`, ""), c.before)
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
	case to.IsArray() && !slices.ContainsFunc(to.Array(), func(item gjson.Result) bool { return item.Type == gjson.JSON }):
		form.Del(name)
		for _, item := range to.Array() {
			form.Add(name, textOf(item))
		}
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
