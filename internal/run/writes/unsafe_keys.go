package writes

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// Preflight refuses to write a key that it could not put back, and warns where it cannot be sure.

// checkSource reads one key of the route twice. A cache gives itself away by the second read, and a page shows how much of it changes by itself.
func (ks *Keys) checkSource(c *setupClient, r *route) error {
	if ks.targetIsCache() {
		return nil
	}
	source, k := ks.readRoute(r.RestoreFrom), r.keys[0]
	r.typical = ks.readTypical(c, r)
	if source < 0 || ks.system.Ephemeral {
		return nil
	}
	first, second := k.readWithRetry(c, source), k.readWithRetry(c, source)
	r.noise = wordsThatDiffer(first.body, second.body)
	cached := cmp.Or(second.cached, first.cached)
	if cached == "" {
		return nil
	}
	// The database can serve if it gives the value in the form that the route does.
	if row := k.readRow(c); row.problem == "" && second.problem == "" && row.recorded() == second.recorded() {
		r.fromDatabase = true
		return nil
	}
	return cachedSource(r, k, cached)
}

func cachedSource(r *route, k *Key, cached string) error {
	return problem.At("target.writes."+r.name+".restore_from", "%q came from a cache on the route %s, by %s, so its original could be an old value, and no restore could be read back; "+
		"point restore_from at a route that no cache serves, or add database.value and write restore_from: database, or use restore_column", k.ID, r.RestoreFrom, cached)
}

// checkReading refuses a key that is not as the profile says.
func (k *Key) checkReading(route int, r reading) error {
	ks, profileKey, name := k.keys, "database.value", ""
	if route != database {
		name = ks.readNames[route]
		profileKey = "target.reads." + name
	}
	isTruth := slices.ContainsFunc(k.uses, func(u *routeUse) bool { return name != "" && u.route.Truth() == name })
	switch {
	case ks.targetIsCache() && (r.problem != "" || r.otherType):
		return problem.At("target", "%q will be written, but its value and expiry cannot be read: %s; write only entries that are strings, on a server that has PEXPIRETIME", k.ID, cmp.Or(r.problem, "it is no string"))
	case ks.targetIsCache():
	case k.absent && !r.absent:
		return problem.At(profileKey, "%q will be created, so reading it must get 404 or 410, but %s; use an id that does not exist, and a route that says so", k.ID, cmp.Or(r.problem, "it has a value"))
	case r.degraded:
		return problem.At(profileKey, "%q will be written, but its present value cannot be read: %s; wait until the target is healthy", k.ID, r.problem)
	case r.empty:
		return problem.At(profileKey+".value", "%q will be written, but its present value cannot be read: %s; %s", k.ID, r.problem, r.remedy)
	case r.problem != "", r.absent && !k.absent:
		return problem.At(profileKey, "%q will be written, but its present value cannot be read: %s; check the route and its value, and that the key exists", k.ID, cmp.Or(r.problem, "it was not found"))
	case isTruth && r.cached != "" && ks.profile.HasAssertionOn(metric.LostWrites.Name):
		return problem.At(profileKey, "%q came from a cache, which cannot show whether a write was stored; for lost_writes, point the write's stored_in at an uncached route", k.ID)
	}
	return nil
}

// checkColumn refuses a column that may be out of date, since restoring it would overwrite what is stored.
// A source of truth decides. Without one, some route must show the column's value.
func (k *Key) checkColumn(o *original, via *route, readings map[int]reading) error {
	if via.RestoreColumn == "" {
		return nil
	}
	profileKey, first := "target.writes."+via.name+".restore_column", readings[o.checks[0].route]
	shown := k.keys.forReport(first.recorded().Text)
	// A cache may still have what an earlier run of this command wrote, and that run has checked the column.
	agrees := func(c *check) bool {
		r := readings[c.route]
		return !o.contradicts(r.text) || k.earlierValues[r.recorded()]
	}
	switch {
	case o.hasSource && first.cached == "" && o.contradicts(first.text):
		return problem.At(profileKey, "%q has %q in that column, but the route %s shows %q, which a restore would overwrite; "+
			"bring the key file up to date, or use restore_from: %[3]s", k.ID, o.text, via.StoredIn, shown)
	case !k.keys.system.Ephemeral && !slices.ContainsFunc(o.checks, agrees):
		return problem.At(profileKey, "%q has %q in that column, which no route shows: %s has %q, and a restore could overwrite a newer value; "+
			"bring the key file up to date, or name an uncached route that shows what is stored as stored_in", k.ID, o.text, k.keys.nameOf(o.checks[0]), shown)
	}
	return nil
}

// contradicts reports whether shown is neither the original nor another form of it.
func (o *original) contradicts(shown string) bool {
	return results.NewValue(shown) != o.recorded() && !forms.IsRounded(shown, o.text) && !forms.IsConverted(shown, o.text) && forms.LettersAndDigits(shown) != forms.LettersAndDigits(o.text)
}

// warnOfRisks names, on each route's first key, what preflight cannot be sure of.
func (ks *Keys) warnOfRisks() {
	for _, r := range ks.routesInUse() {
		k := r.keys[0]
		o := k.use(r.index).original
		if o == nil || o.absent || r.Does() != target.Delete || !isJSON(o.reply.loaded().body) {
			continue
		}
		unsent := k.fieldsNotSent(o, k.restoreRoute(k.use(r.index)))
		if len(unsent) > 0 {
			ks.Warnings = append(ks.Warnings, fmt.Sprintf("the route %s would create %q again without %s; what it does not take in a repair stays only in the journal, with exit code 4",
				ks.profile.Target.Opposite(r.Write), k.ID, listFields(unsent)))
		}
	}
}

// fieldsNotSent lists the fields of the kept reply that the route's body lacks, apart from those that a store makes itself.
func (k *Key) fieldsNotSent(o *original, via *route) (paths []string) {
	b := k.bodyOf(o, via, o.value)
	for _, f := range fieldsOf(o.reply.loaded().body) {
		_, sent := b.pathOf(change{path: f.path})
		if !sent && f.text != o.text && f.text != k.ID && f.text != "null" && f.text != "" && !systemField.MatchString(f.path) && !isIgnored(f.path, k.ignoreList(o)) {
			paths = append(paths, f.path)
		}
	}
	return paths
}

// checkKeepable refuses an original that the journal may not, or could not, hold.
func (k *Key) checkKeepable(o *original, via *route, replySize int) error {
	ks, profileKey := k.keys, "target.writes."+via.name
	if ks.targetIsCache() {
		profileKey = "target"
	}
	switch size := max(replySize, len(o.text)); {
	case size > maxReply:
		return problem.At(profileKey, "%q will be written, and its %s bytes are over the 8 MiB that can be kept for restoring; write another key, or restore from a smaller reply", k.ID, units.Count(size))
	case !ks.replies.hold(len(o.text)):
		return problem.At(profileKey, "what is kept for restoring takes over 1 GiB of memory; "+
			"write fewer keys, restore from a smaller reply, or set TMPDIR to a folder with room for the replies")
	case ks.profile.Secrets().Redact(o.text) != o.text:
		return problem.At(profileKey, "the value of %q holds a secret, so it cannot be saved for restoring; write another key, or extract another field", k.ID)
	}
	return nil
}

var words = regexp.MustCompile(`\pL{2}`)

// checkRepairable refuses a write that puts its value into a sentence, if the original comes from a page. Such a
// request replaces a whole field, of which the page shows neither the end nor the source, so no repair could follow.
func (ks *Keys) checkRepairable() error {
	var errs []error
	for _, r := range ks.routesInUse() {
		k := r.keys[0]
		o := k.use(r.index).original
		if o == nil || r.Does() != target.Update || r.Edit != nil || r.RestoreFrom == "" || !bytes.HasPrefix(bytes.TrimSpace(o.reply.loaded().body), []byte("<")) {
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
