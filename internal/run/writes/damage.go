package writes

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/journal"
	"github.com/cachedrill/cachedrill/internal/problem"
	"github.com/cachedrill/cachedrill/internal/secrets"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// Damage is a field that a write changed beside its value, and that the restore does not bring back.
//
// A changed field has three other explanations. The system keeps it itself, as with a revision: then it
// takes yet another value at the restore. It is derived from the value: then it returns with that. Or someone
// else changed it, as a sale does the stock. Only a pair of reads close around the write rules that out. Without
// such a pair, a field counts only if it was emptied or reset, or if the request itself sets it.

// closeAround is the most that may lie between the two reads of such a pair.
const closeAround = 5 * time.Second

// changes compares a reading with the reply that was kept.
func (k *Key) changes(o *original, r reading) []change {
	ignore := k.ignoreList(o)
	if !isJSON(o.reply) || !isJSON(r.body) {
		return compareText(o.reply, r.body, o.text, r.text, o.noise, ignore)
	}
	all := compareJSON(nil, "", gjson.ParseBytes(o.reply), gjson.ParseBytes(r.body), 0)
	return slices.DeleteFunc(all, func(c change) bool {
		// The journal masks credentials, so of those it can only be told whether they are still there.
		masked := strings.Contains(c.before.Raw, secrets.Mask) && !c.lost
		return masked || isIgnored(c.path, ignore) || isToday(c.after, k.set.system.Today) || k.isValue(o, c, r)
	})
}

func (k *Key) ignoreList(o *original) []string {
	ignore := slices.Clone(k.set.profile.Target.Reads[k.set.nameOf(o.documentCheck())].Ignore)
	for _, r := range o.routes {
		ignore = append(ignore, r.Ignore...)
		if r.Does() != target.Update {
			ignore = append(ignore, k.set.profile.Target.Writes[k.set.profile.Target.Opposite(r.Write)].Ignore...)
		}
	}
	return ignore
}

// isValue reports whether the change is only that of a written value: this original's, or that of another of the key's routes.
func (k *Key) isValue(o *original, c change, r reading) bool {
	before, after := textOf(c.before), textOf(c.after)
	if c.isRespelt() {
		return false
	}
	// The kept reply need not have the original: that may have come from a column.
	kept := o.text
	if shown := o.documentCheck().before; shown != nil {
		kept = shown.Text
	}
	if results.NewValue(after) == r.recorded() && (results.NewValue(before) == results.NewValue(kept) || o.byOthers) {
		return true
	}
	if r.text != "" && r.text != kept && strings.Contains(after, r.text) && (strings.ReplaceAll(after, r.text, kept) == before || o.byOthers) {
		return true
	}
	return len(k.originals) > 1 && slices.ContainsFunc(k.writes, func(w sentWrite) bool {
		return w.original != o && (w.value == results.NewValue(before) || w.value == results.NewValue(after))
	})
}

// isRespelt reports whether the field has the same value in another type or spelling, as "32" and 32 are.
func (c change) isRespelt() bool {
	return c.after.Exists() && results.NewValue(textOf(c.before)) == results.NewValue(textOf(c.after))
}

// isCertain reports whether the request itself must have made the change.
func (k *Key) isCertain(o *original, c change, r reading) bool {
	return c.lost || c.isRespelt() || slices.ContainsFunc(o.routes, func(via *route) bool {
		_, sets := k.bodyOf(o, via, r.value).placeOf(c)
		return sets
	})
}

// isAsSent reports whether the field now holds what a restoring request has for it.
func (k *Key) isAsSent(o *original, c change, r reading) bool {
	return slices.ContainsFunc(o.routes, func(via *route) bool {
		b := k.bodyOf(o, via, r.value)
		path, _ := b.placeOf(c)
		return slices.ContainsFunc(b.fields, func(f field) bool {
			return f.path == path && strings.TrimSpace(f.text) == strings.TrimSpace(textOf(c.after))
		})
	})
}

// compareAfterWrite notes which fields a write changed, given the first reading that shows it.
// It returns those that are damage beyond doubt, and so are reason to write nothing more.
func (k *Key) compareAfterWrite(o *original, via *route, r reading) (damaged []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if o.reply == nil || r.absent || o.documentCheck() != o.checks[0] || o.compared != nil || k.set.now()-o.readAt > closeAround {
		return nil
	}
	o.compared = &journal.Compared{Changed: map[string]string{}}
	for _, c := range k.changes(o, r) {
		o.compared.Changed[c.path] = c.fingerprint()
		if k.isCertain(o, c, r) && !slices.Contains(via.harmless, c.path) {
			damaged = append(damaged, c.path)
		}
	}
	k.note(o, journal.Note{Compared: o.compared})
	return damaged
}

// damage returns the fields that are not back although the value is. repairing has those that a repair has been sent for.
func (k *Key) damage(o *original, r reading, repairing []change) []change {
	if o.reply == nil || r.absent {
		return nil
	}
	// A key that was created again, or repaired, has had a write that no pair of reads was around.
	unwatched := o.compared == nil || len(repairing) > 0 || k.mayHaveLanded(o, isAbsent)
	return slices.DeleteFunc(k.changes(o, r), func(c change) bool {
		switch {
		case o.compared != nil && o.compared.Changed[c.path] == c.fingerprint():
			return false
		// A text with the value in it changes again at the restore, but to just what the request has.
		case o.compared != nil && o.compared.Changed[c.path] != "" && (c.lost || k.isAsSent(o, c, r)):
			return false
		case slices.ContainsFunc(repairing, func(sent change) bool { return strings.HasPrefix(c.path+".", sent.path+".") }):
			return false
		case o.stays:
			// Whoever changed the value may have changed the rest too.
			return !unwatched || c.after.Exists()
		case c.isRespelt() && results.NewValue(textOf(c.before)) == o.recorded():
			return false
		}
		return !unwatched || !k.isCertain(o, c, r) && !c.isReset()
	})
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
	const most = 5
	if len(paths) > most {
		paths = append(slices.Clone(paths[:most]), "more")
	}
	last := len(paths) - 1
	if last == 0 {
		return paths[0]
	}
	return strings.Join(paths[:last], ", ") + " and " + paths[last]
}

var words = regexp.MustCompile(`\pL{2}`)

// checkRepairable refuses a write that puts its value into a sentence, if the original comes from a page. Such a
// request replaces a whole field, of which the page shows neither the end nor the source, so no repair could follow.
func (ks *Keys) checkRepairable() error {
	var errs []error
	for _, r := range ks.routes {
		if len(r.keys) == 0 || r.Does() != target.Update {
			continue
		}
		k := r.keys[0]
		o := k.use(r.index).original
		if o == nil || r.RestoreFrom == "" || !bytes.HasPrefix(bytes.TrimSpace(o.reply), []byte("<")) {
			continue
		}
		const mark = "0918273645"
		for _, field := range k.bodyOf(o, r, value{text: mark}).fields {
			// GraphQL has words around the value too, which are no part of the field.
			if strings.Contains(field.text, mark) && words.MatchString(field.text) && !strings.Contains(field.text, "{") {
				errs = append(errs, problem.At("target.writes."+r.name+".body", "this would replace all of %s with %q, and the page on the route %s cannot show what else that holds, or put it back; "+
					"point restore_from at a route whose value is the whole field, send %[1]s as ${value} alone, and move the words into values.format",
					field.path, strings.ReplaceAll(field.text, mark, "${value}"), r.RestoreFrom))
			}
		}
	}
	return errors.Join(errs...)
}
