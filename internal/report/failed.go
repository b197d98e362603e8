package report

import (
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// FailedRequests words the first failed request of each route and cause, in order of time.
func (v *View) FailedRequests() []string {
	return each(v.Recording.FailedRequests, func(f results.FailedRequest) string {
		when := "at " + units.Moment(f.At)
		if f.At < 0 {
			when = "before the load"
		}
		return f.Route + ", first " + when + ": " + f.String()
	})
}

type failedRequestSummary struct {
	At     float64 `json:"at"`
	Route  string  `json:"route"`
	Cause  string  `json:"cause"`
	Method string  `json:"method"`
	URL    string  `json:"url"`
	// Status is left out if no reply came.
	Status  int    `json:"status,omitempty"`
	Outcome string `json:"outcome"`
	Reply   string `json:"reply"`
}

func summarizeFailedRequest(f results.FailedRequest) failedRequestSummary {
	return failedRequestSummary{f.At.Seconds(), f.Route, f.Cause, f.Method, f.URL, f.Status, f.Outcome, f.Reply}
}
