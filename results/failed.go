package results

import (
	"cmp"
	"slices"
	"time"
)

const (
	// maxFailedKinds bounds a recording's failed requests, and maxFailedText each of their texts.
	maxFailedKinds = 20
	maxFailedText  = 4 << 10
)

// FailedRequest is the first request of a route that failed for one cause. Its texts have no secrets or control characters.
type FailedRequest struct {
	// At is when it ended. It is negative if that was before the load.
	At time.Duration `json:"at"`
	// Route is the key in the target block that describes the request, such as reads.page.
	Route  string `json:"route"`
	Cause  string `json:"cause"`
	Method string `json:"method"`
	URL    string `json:"url"`
	// Status is 0 if no reply came.
	Status int `json:"status,omitempty"`
	// Outcome is the status and the cause, with any details, as in "status 302 to /login".
	Outcome string `json:"outcome"`
	// Reply is the start of the body, or of a page's text.
	Reply string `json:"reply,omitempty"`
}

// String is the request and what came of it, on one line.
func (f FailedRequest) String() string {
	line := f.Method + " " + f.URL + " got " + f.Outcome
	if f.Reply != "" {
		line += ": " + f.Reply
	}
	return line
}

func (f *FailedRequest) plausible() bool {
	return validTimes(f.At) && max(len(f.Route), len(f.Cause), len(f.Method), len(f.URL), len(f.Outcome), len(f.Reply)) <= maxFailedText
}

// failedList holds the earliest failed request of each kind, in order of time.
type failedList []FailedRequest

// add reports whether the request was kept, and whether it is the first of its kind to be added.
func (l *failedList) add(f FailedRequest) (kept, newKind bool) {
	place := slices.IndexFunc(*l, func(other FailedRequest) bool { return other.Route == f.Route && other.Cause == f.Cause })
	switch {
	case place < 0 && len(*l) < maxFailedKinds:
		*l = append(*l, f)
	case place >= 0 && f.At < (*l)[place].At:
		(*l)[place] = f
	default:
		return false, false
	}
	slices.SortStableFunc(*l, func(a, b FailedRequest) int { return cmp.Compare(a.At, b.At) })
	return true, place < 0
}

// FailedRequest records a request that failed, unless an earlier one of its kind is on record.
func (r *Recorder) FailedRequest(f FailedRequest) {
	f.URL, f.Outcome, f.Reply = r.redact(f.URL), r.redact(f.Outcome), r.redact(f.Reply)
	if f.plausible() {
		r.add(record{Failed: &f})
	}
}

// keepFirstFailures drops the failed requests that another worker's came before, and tells recent of the new kinds.
func (r *Recorder) keepFirstFailures(records []record, recent *Recent) []record {
	return slices.DeleteFunc(records, func(next record) bool {
		if next.Failed == nil {
			return false
		}
		kept, newKind := r.failed.add(*next.Failed)
		if newKind {
			recent.FailedRequests = append(recent.FailedRequests, *next.Failed)
		}
		return !kept
	})
}
