package report

import "github.com/cachedrill/cachedrill/assertions"

type leakSummary struct {
	// Viewer is null for requests without a persona, and Owner if it is not known.
	Viewer    *string `json:"viewer"`
	Owner     *string `json:"owner"`
	Route     string  `json:"route"`
	Rule      string  `json:"rule"`
	Count     int64   `json:"count"`
	Hits      int64   `json:"hits"`
	Misses    int64   `json:"misses"`
	InHeaders int64   `json:"in_headers"`
	First     float64 `json:"first_at"`
	Last      float64 `json:"last_at"`
	Key       string  `json:"key"`
	Status    int     `json:"status"`
}

func summarizeLeak(l assertions.Leak) leakSummary {
	return leakSummary{
		Viewer: orNull(l.Viewer, l.Viewer != ""), Owner: orNull(l.Owner, l.Owner != ""), Route: l.Route, Rule: l.Broke.String(),
		Count: l.Count, Hits: l.Hits, Misses: l.Misses, InHeaders: l.InHeaders,
		First: l.First.Seconds(), Last: l.Last.Seconds(), Key: l.Key, Status: l.Status,
	}
}
