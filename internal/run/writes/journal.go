package writes

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// UseJournal has each original, and each value that may be written, kept in j before it is needed.
func (ks *Keys) UseJournal(j *journal.Journal) { ks.journal = j }

// save returns once the original and the notes are safe on disk. During the load, the key's journalMu must be held.
func (k *Key) save(o *original, notes ...journal.Note) error {
	if k.keys.journal == nil || o == nil {
		return nil
	}
	var entries []journal.Key
	k.mu.Lock()
	for _, via := range o.usedRoutes {
		if !o.inJournal {
			entries = append(entries, k.entry(o, via))
		}
	}
	for i := range notes {
		notes[i].KeyID = journal.KeyID{ID: k.ID, Route: o.usedRoutes[0].name}
	}
	reply := o.reply
	k.mu.Unlock()
	if len(entries) > 0 && reply != nil {
		masked, err := reply.masked.Read()
		if err != nil {
			return fmt.Errorf("the reply that was kept for restoring %q cannot be read: %w", k.ID, err)
		}
		entries[0].Reply = string(masked)
	}
	if err := k.keys.journal.Changing(entries, notes...); err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	o.inJournal = true
	return nil
}

func (k *Key) note(o *original, note journal.Note) {
	if k.keys.journal != nil && o != nil && len(o.usedRoutes) > 0 && !o.unconditional {
		note.KeyID = journal.KeyID{ID: k.ID, Route: o.usedRoutes[0].name}
		k.keys.journal.Note(note)
	}
}

// redacted is a value that was read, without any secret that the target echoed in it.
func (ks *Keys) redacted(v results.Value) results.Value {
	v.Text = ks.profile.Secrets().Redact(v.Text)
	return v
}

// entry is the original as the journal has it, for one of the routes that restore it, and without its reply.
func (k *Key) entry(o *original, via *route) journal.Key {
	ks := k.keys
	entry := journal.Key{
		KeyID: journal.KeyID{ID: k.ID, Route: via.name}, Original: o.text, JSON: o.json, Absent: o.absent, ByOthers: o.byOthers,
		Private: ks.targetIsCache() || o.isComposite(), Persona: k.owner.Persona, Cells: k.cells(), Noise: int(o.noise),
	}
	if entry.JSON == entry.Original && forms.Number(o.text) != nil {
		entry.JSON = "" // a number goes out as one anyway
	}
	if !utf8.ValidString(o.text) {
		entry.Bytes, entry.JSON = []byte(o.text), ""
	}
	for _, c := range o.checks {
		isSource := o.isSource(c)
		switch {
		case isSource && c.route == database:
			entry.FromDatabase = true
		case isSource:
			entry.Source = ks.nameOf(c)
		}
		if before := *cmp.Or(c.before, new(o.recorded())); !isSource || c.before != nil {
			entry.Before = append(entry.Before, journal.Shown{Route: ks.nameOf(c), Value: ks.redacted(before)})
		}
	}
	return entry
}

// cells has what the key's restoring requests take from its row. A credential is masked, and undo reads it from the key file again.
func (k *Key) cells() []string {
	p := k.keys.profile
	inputs := p.TargetInputs()
	cells := make([]string, len(inputs.Columns))
	previewer, previews := k.keys.system.Target.(target.Previewer)
	if !previews || len(cells) == 0 {
		return cells
	}
	for _, request := range k.restoringRequests() {
		for _, column := range previewer.Columns(request) {
			cells[column] = string(inputs.AppendColumn(nil, k.rank, column))
			isCredential := slices.Contains(k.keys.secretColumns(), inputs.Columns[column])
			if cells[column] != "" && (isCredential || p.Secrets().Redact(cells[column]) != cells[column]) {
				cells[column] = secrets.Mask
			}
		}
	}
	return cells
}

// restoringRequests has one of each kind that restoring the key could send.
func (k *Key) restoringRequests() (requests []*target.Request) {
	for _, o := range k.originals {
		for _, via := range o.routes {
			requests = append(requests, k.writeRequest(via, value{}))
			if remove := k.keys.opposite(via); via.Does() == target.Create && remove != nil {
				requests = append(requests, k.writeRequest(remove, value{}))
			}
		}
		for _, c := range o.checks {
			if c.route != database {
				requests = append(requests, k.Request(c.route), k.purgeRequest(c))
			}
		}
	}
	return slices.DeleteFunc(requests, func(r *target.Request) bool { return r == nil })
}

// tokenTag matches the tags in which a page may carry a token of the session. Only its words are compared, so they are not needed.
var tokenTag = regexp.MustCompile(`(?i)<(input|meta)\s[^<>]*(csrf|xsrf|token|nonce|hidden)[^<>]*>`)

// maskReply hides the profile's secrets, and leaves JSON as JSON. The record's own
// fields stay, whatever their names: a repair could not do without them.
func (ks *Keys) maskReply(reply []byte) string {
	text, redact := string(reply), ks.profile.Secrets().Redact
	if !isJSON(reply) {
		return tokenTag.ReplaceAllLiteralString(redact(text), "<input>")
	}
	if masked := redact(text); gjson.Valid(masked) {
		return masked
	}
	// The mask has landed outside quotes, as on a number.
	for _, f := range fieldsOf(reply) {
		if masked := redact(f.text); masked != f.text {
			text, _ = sjson.Set(text, f.path, masked) // the path is one that the reply has
		}
	}
	return text
}

// forReport also hides whatever else is a credential by its name or shape.
func (ks *Keys) forReport(text string) string {
	return ks.profile.Secrets().Redact(secrets.InText(text).Masked())
}

// shorten cuts a text for a message. Secrets must be masked first: one that was cut in two could no longer be.
func shorten(text string, maxBytes int) string {
	if len(text) > maxBytes {
		return strings.ToValidUTF8(text[:maxBytes], "") + "…"
	}
	return text
}

// Resume takes over the keys that a journal has pending, so that Restore can put them back. p needs only to reach the system.
func Resume(p *profile.Profile, system System, j *journal.Journal, pending *journal.Pending) (ks *Keys, unusable []results.Unrestored) {
	ks = newKeys(p, system)
	ks.journal, ks.resumed = j, true
	for i, entry := range pending.Keys {
		k := ks.byID[entry.ID]
		if k == nil {
			k = ks.add(entry.ID, &profile.Owner{Persona: entry.Persona})
			// The journal stands in for the key file, and its place there for the key's rank.
			k.rank, k.absent = int64(i+1), entry.Absent
		}
		via := ks.route(entry.Route)
		if via == nil {
			unusable = append(unusable, entry.Unrestored("the profile has no such write route"))
			continue
		}
		o := k.resumeOriginal(entry, via, pending.Header.Format == 1)
		if len(o.checks) == 0 {
			unusable = append(unusable, entry.Unrestored("the profile has no read route on which to read it back"))
			continue
		}
		same := slices.IndexFunc(k.originals, func(other *original) bool {
			return other.text == o.text && other.hasSource == o.hasSource && other.checks[0].route == o.checks[0].route
		})
		if same < 0 {
			same, k.originals = len(k.originals), append(k.originals, o)
		}
		o = k.originals[same]
		o.routes = append(o.routes, via)
		o.usedRoutes = o.routes
		k.replay(o, entry.Notes, via)
	}
	for _, k := range ks.All {
		k.sortOriginals()
	}
	return ks, unusable
}

// KeepAsIs takes the user's word that whatever a key holds, other than a written value, is right.
func (ks *Keys) KeepAsIs() { ks.keepAsIs = true }

func (k *Key) resumeOriginal(entry journal.Key, via *route, format1 bool) *original {
	ks, config := k.keys, k.keys.profile.Target
	o := &original{value: value{entry.Original, entry.JSON}, absent: entry.Absent, byOthers: entry.ByOthers, noise: int32(entry.Noise), outcome: notEnded, unconditional: format1, inJournal: true, pending: true}
	if entry.Bytes != nil {
		o.text = string(entry.Bytes)
	}
	if format1 {
		// It names no routes, so they follow from the write route that is being taken back.
		name := via.name
		if opposite := config.Opposite(via.Write); via.Does() != target.Update && opposite != "" {
			name = opposite
		}
		entry.Source = cmp.Or(config.Writes[name].RestoreFrom, config.Writes[name].StoredIn)
		for _, route := range config.SeenBy(name) {
			entry.Before = append(entry.Before, journal.Shown{Route: route, Value: o.recorded()})
		}
	}
	switch source := ks.readRoute(entry.Source); {
	case entry.FromDatabase:
		o.hasSource, o.checks = true, []*check{{route: database}}
	case source >= 0:
		o.hasSource, o.checks = true, []*check{{route: source}}
	}
	for _, shown := range entry.Before {
		route := ks.readRoute(shown.Route)
		if route < 0 {
			continue
		}
		if !o.hasSource || route != o.checks[0].route {
			o.checks = append(o.checks, &check{route: route})
		}
		if shown.Value != o.recorded() {
			o.checkOn(route).before = &shown.Value
		}
	}
	if body, whole := ks.journal.ReplyOf(entry), o.documentCheck(); body != nil && whole != nil {
		o.reply = &keptReply{value: cmp.Or(whole.before, &results.Value{Text: o.text}).Text, body: body, masked: body}
	}
	return o
}

// replay rebuilds what the run knew. It may have been killed with any of its writes on the way, so they all count from now.
func (k *Key) replay(o *original, notes []journal.Note, via *route) {
	now := k.keys.now()
	if o.unconditional && via.Does() != target.Update {
		// The release that wrote it listed a key only when it was about to create or delete it.
		k.writes = append(k.writes, sentWrite{value: results.Value{Absent: via.Does() == target.Create}, original: o, seen: true})
	}
	for _, note := range notes {
		for _, v := range note.Writing {
			k.writes = append(k.writes, sentWrite{value: v, original: o, sent: now, ended: now})
			k.drawn = withValue(k.drawn, v)
		}
		switch {
		case note.Refused != nil:
			if at := slices.IndexFunc(k.writes, func(w sentWrite) bool { return w.value == *note.Refused && w.answer == unanswered && !w.seen }); at >= 0 {
				k.writes[at].answer = refused
			}
		case note.Shown != nil:
			k.replayShown(o, *note.Shown)
		case note.Compared != nil:
			o.noteCompared(*note.Compared)
		case note.Unexplained != nil:
			o.unexplained = note.Unexplained
		}
	}
}

func (k *Key) replayShown(o *original, shown journal.Shown) {
	for _, c := range o.checks {
		r := reading{value: value{text: shown.Value.Text}, absent: shown.Value.Absent}
		if at := k.writeShownBy(c, r); at >= 0 && k.keys.nameOf(c) == shown.Route {
			w := &k.writes[at]
			w.seen, w.verbatim, c.shown = true, w.verbatim || w.value == shown.Value, true
			c.verbatim = c.verbatim || w.verbatim
		}
	}
}
