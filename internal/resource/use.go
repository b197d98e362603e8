package resource

import (
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// Use is how much of a resource's busiest part a run used, from 0 to 1.
type Use struct {
	Resource Resource `json:"resource"`
	// Part names the busiest shard or replica. It is empty for the servers.
	Part string `json:"part,omitempty"`
	// Mean is over the whole load, and Peak over its busiest few seconds.
	Mean float64 `json:"mean"`
	Peak float64 `json:"peak"`
	// Series has a point for each pair of readings.
	Series []Point `json:"-"`
}

// Point is the use of the part that was busiest in the interval which ends At.
type Point struct {
	At    time.Duration
	Share float64
}

// Summary is what Name needs of one run.
type Summary struct {
	// Uses leaves out a resource whose size is not known.
	Uses []Use `json:"uses,omitempty"`
}

// Summarize reads a run's use of each resource from its recording.
func Summarize(rec *results.Recording) Summary { return Summary{} }

// Trial is one run of a search that passed or failed.
type Trial struct {
	Scale  float64
	Failed bool
	Summary
}

// Finding is the resource that ran out first, and why that is thought.
type Finding struct {
	Resource Resource `json:"resource"`
	Part     string   `json:"part,omitempty"`
	// Memory is set if the database ran out because a full cache evicted entries.
	Memory   bool       `json:"memory,omitempty"`
	Evidence []Evidence `json:"evidence,omitempty"`
}

// Evidence is one figure that speaks for a finding.
type Evidence struct{}

func (Evidence) String() string { return "" }

// Name finds the resource that ran out at the lowest scale that failed.
func Name(trials []Trial) Finding { return Finding{} }
