package results

import "time"

// Incident is what a dashboard showed of the event that a run reproduces. Reports draw it, and no verdict uses it.
type Incident struct {
	// Began is the incident's moment at the run's time zero. It is zero if the dashboard's time zone is not known.
	Began time.Time `json:"began,omitzero"`
	// Compress is how many of the incident's seconds pass in one of the run.
	Compress float64        `json:"compress"`
	Lines    []IncidentLine `json:"lines"`
}

// IncidentLine is one figure of an incident. Its times are the incident's own, and not compressed.
type IncidentLine struct {
	// Metric is "load", or the name of a metric.
	Metric     string  `json:"metric"`
	Percentile float64 `json:"percentile,omitempty"`
	// Each value stands for a Window of time. First is the middle of the first one, and the others follow every Step.
	First  time.Duration `json:"first"`
	Step   time.Duration `json:"step"`
	Window time.Duration `json:"window"`
	// Values are seconds, ratios from 0 to 1 or rates per second, and nil in a gap.
	Values []*float64 `json:"values"`
}
