package writes

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// maxQuoted is how many bytes of a reply a message shows.
const maxQuoted = 200

var (
	// remark matches the names of the fields in which an API says how a request went.
	remark = regexp.MustCompile(`(?i)(^|\.)_?(errors?|message|msg|status|result|reason|detail|warnings?|success|ok)($|\.)`)
	// failure matches a field, as "path=text", by which an API says that it went wrong.
	failure = regexp.MustCompile(`(?i)^([^=]*\.)?(_?(user_?)?errors?(\.[^=]*)?=.|(success|ok|saved)=false$|(status|result)=(error|fail|denied|invalid))`)
	// noFailure matches what a field for errors holds when there are none.
	noFailure = regexp.MustCompile(`(?i)^(null|false|0|none|ok|\[\s*\]|\{\s*\})$`)
	// pageError matches the start of what a page says in an element that is marked as an error.
	pageError = regexp.MustCompile(`(?i)<\w+\s[^>]*class="[^"]*(?:error|danger|invalid)[^"]*"[^>]*>(?:\s*<\w[^>]*>)*\s*([^<\s][^<]*)`)
)

// complaintIn returns what a reply says has gone wrong, which is how many a service refuses under a 200.
func complaintIn(body []byte) (parts []string) {
	if !isJSON(body) {
		for _, match := range pageError.FindAllSubmatch(body, 3) {
			parts = append(parts, wordsOf(match[1], nil)...)
		}
		return parts
	}
	for _, f := range fieldsOf(body) {
		if failure.MatchString(f.path+"="+f.text) && (!noFailure.MatchString(f.text) || !strings.Contains(strings.ToLower(f.path), "error")) {
			parts = append(parts, f.path+": "+f.text+";")
		}
	}
	return parts
}

// describeAnswer quotes all of a reply that failed, or with whole set. Of any other it quotes only what it says
// of the request: the rest is often the record itself, and so no business of a report.
func (ks *Keys) describeAnswer(reply *target.Reply, raw target.Raw, whole bool) string {
	if raw.Class() == target.NoReply || reply.Unsent {
		return cmp.Or(ks.forReport(reply.Problem()), "an acknowledgement")
	}
	status := raw.StatusText()
	if location := raw.Location(); location != "" {
		return status + " to " + shorten(ks.forReport(location), maxQuoted)
	}
	whole = whole || reply.Class().IsRefusal() || raw.Class() == target.ServerError
	var parts []string
	if isJSON(raw.Body) {
		// Masking goes by the names of fields, so it comes before the reply is taken apart.
		for _, f := range fieldsOf([]byte(ks.forReport(ks.maskReply(raw.Body)))) {
			if whole || remark.MatchString(f.path) || failure.MatchString(f.path+"="+f.text) {
				parts = append(parts, f.path+": "+f.text+";")
			}
		}
	} else {
		// A secret may hold a "<", at which a page is cut.
		page := []byte(ks.profile.Secrets().Redact(string(raw.Body)))
		parts = complaintIn(page)
		if len(parts) == 0 && whole {
			parts = wordsOf(page, nil)
		}
	}
	content := strings.TrimSuffix(ks.forReport(strings.Join(parts, " ")), ";")
	if content == "" {
		return status
	}
	return status + " (" + shorten(content, maxQuoted) + ")"
}

// Send sends the write, and returns the whole reply if the target can show one.
func (w *Write) Send(request *target.Request, reply *target.Reply) target.Raw {
	return w.key.keys.inspect(request, reply)
}

// Verify notes what the reply says beyond its status, and reads the source of truth where that leaves a doubt. A form
// answers with a redirect both when it has saved and when the login has lapsed, so one that has saved becomes an acknowledgement.
func (w *Write) Verify(run clock.Clock, record *results.Write, reply *target.Reply, raw target.Raw) {
	k, u := w.key, w.use
	switch {
	case reply.Fate == results.Answered && len(complaintIn(raw.Body)) > 0:
		record.Complained = true
		record.Stored, _ = w.readUntilStored(run, followUps[:1])
	case reply.Fate == results.Answered:
		w.keepAnswer(raw)
		return
	case reply.Fate == results.Unexpected && reply.Class() == target.Redirected:
		stored, saved := w.readUntilStored(run, followUps[:3])
		if saved {
			reply.Fate, reply.Cause = results.Answered, ""
			w.keepAnswer(raw)
			return
		}
		record.Stored = stored
	case raw.Class() == target.NoReply:
		return
	}
	record.Reply = k.keys.describeAnswer(reply, raw, false)
	if reply.Class() == target.Invalid || record.Complained && record.Stored != nil && record.Stored.Original {
		u.route.firstRefusal.CompareAndSwap(nil, new("a write to "+k.ID+" through the route "+u.route.name+" got "+record.Reply))
	}
}

// keepAnswer keeps a short reply, to be shown if the write turns out not to have been stored. Of a long one it keeps the status.
func (w *Write) keepAnswer(raw target.Raw) {
	if len(raw.Body) <= maxQuoted {
		w.answer.body = string(raw.Body)
	}
	w.answer.status, w.answer.location = raw.Status, raw.Location()
}

// keptAnswer is the little of an acknowledgement that is kept for each key.
type keptAnswer struct {
	status         int
	location, body string
}

func (ks *Keys) describeKept(a keptAnswer) string {
	if a.status == 0 {
		return ""
	}
	raw := target.Raw{Status: a.status, Header: map[string][]string{"Location": {a.location}}, Body: []byte(a.body)}
	return ks.describeAnswer(&target.Reply{}, raw, !isJSON(raw.Body)) // JSON is often the record itself
}

// readUntilStored reads after each pause, until the write shows. Without a source of truth, the writer reads the first route that shows it.
func (w *Write) readUntilStored(run clock.Clock, pauses []time.Duration) (last *results.Readout, stored bool) {
	k, route := w.key, w.key.keys.sourceOf(w.use.route)
	if route == noSource {
		if len(w.use.route.seenBy) == 0 {
			return nil, false
		}
		route = w.use.route.seenBy[0]
	}
	for _, pause := range pauses {
		run.Sleep(pause)
		sent := run.Now()
		r := k.readSource(route)
		last = new(k.readoutOf(r, sent, run.Now()))
		if showsValue(*last, w.Value) {
			return last, true
		}
	}
	return last, false
}

// showsValue reports whether a read showed a written value, in any form that the original does not have too.
func showsValue(read results.Readout, written results.Value) bool {
	if read.Problem != "" || read.Value == written {
		return read.Problem == ""
	}
	_, same := forms.Shows(read.Value.Text, written.Text)
	return same && !read.Original && !read.Value.Absent && !written.Absent
}

// refusalWarnings quote each route's first refusal, for a run in which no verdict on writes does.
func (ks *Keys) refusalWarnings() (warnings []string) {
	if slices.ContainsFunc(writeMetrics, ks.profile.HasAssertionOn) {
		return nil
	}
	for _, r := range ks.routes {
		if refusal := r.firstRefusal.Load(); refusal != nil {
			warnings = append(warnings, *refusal)
		}
	}
	return warnings
}

var writeMetrics = []string{metric.StaleWindow.Name, metric.LostWrites.Name, metric.MissedOwnWrites.Name}
