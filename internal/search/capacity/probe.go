package capacity

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

const longestProbe = 3 * time.Second

func scales(w workloads.Workload) bool { return !w.Writes() && !w.ClosedLoop() }

// Check refuses a profile that has no capacity to find.
func Check(p *profile.Profile) error {
	var problems problem.List
	if len(p.Assertions) == 0 {
		problems.Addf("assertions", "without a bound no scale can fail; add one, such as {metric: latency, percentile: 99, max: 200ms}")
	}
	if !slices.ContainsFunc(p.Workloads, scales) {
		problems.Addf("workloads", "a scale changes neither closed loops nor writes, and there is nothing else; give a read workload a rate, such as 500/s")
	}
	return p.Locate(problems.Err())
}

// Probe returns a few seconds of a profile's first reads, steadily and without faults or writes.
func Probe(p *profile.Profile) *profile.Profile {
	probe := *p
	probe.Seed, probe.Duration = ^p.Seed, min(p.Duration, longestProbe)
	probe.WarmUp, probe.Chaos, probe.Assertions, probe.Workloads = nil, nil, nil, nil
	reads := slices.DeleteFunc(slices.Clone(p.Workloads), func(w workloads.Workload) bool { return !scales(w) })
	first := slices.MinFunc(reads, func(a, b workloads.Workload) int { return cmp.Compare(a.At, b.At) }).At
	for _, w := range reads {
		if w.At == first {
			for _, stage := range w.Stages {
				w.Rate = cmp.Or(w.Rate, stage.Rate)
			}
			w.At, w.For, w.Stages = 0, 0, nil
			probe.Workloads = append(probe.Workloads, w)
		}
	}
	return &probe
}

// Health is how a target answered a probe.
type Health struct {
	answered   int64
	errorRatio float64
	// slow is the 90th percentile of service time, which leaves out the generator's lag.
	slow time.Duration
}

// HealthOf reads a probe's recording.
func HealthOf(rec *results.Recording) Health {
	var all results.Counts
	var service results.Distribution
	for _, cell := range rec.Cells {
		all.Add(cell.Counts)
		service.Add(cell.Service)
	}
	return Health{
		answered:   all.Sent - all.Errors(),
		errorRatio: float64(all.Errors()+all.Dropped) / float64(max(all.Sent+all.Dropped, 1)),
		slow:       service.Percentile(90),
	}
}

// Against says how the target is worse off than it was before the first trial, or nil if it is not.
func (h Health) Against(before Health) error {
	const spareErrors, spareTime = 0.01, 20 * time.Millisecond
	switch {
	case h.errorRatio > before.errorRatio+spareErrors:
		return fmt.Errorf("%s of a probe's requests failed, against %s at first", units.Percent(h.errorRatio), units.Percent(before.errorRatio))
	case h.answered == 0 && before.answered > 0:
		return errors.New("no request of a probe was answered")
	case h.slow > 2*before.slow+spareTime:
		return fmt.Errorf("a probe's p90 was %s, against %s at first", units.Duration(h.slow), units.Duration(before.slow))
	}
	return nil
}
