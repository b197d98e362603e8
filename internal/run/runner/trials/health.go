package trials

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/results"
)

// health is how a target answered some reads.
type health struct {
	answered   int64
	errorRatio float64
	// p90 is the 90th percentile of service time, which leaves out the generator's lag.
	p90 time.Duration
}

func healthOf(cells metric.Cells) health {
	all := metric.Total(cells)
	var service results.Distribution
	for cell := range cells.All() {
		service.Add(cell.Service)
	}
	return health{
		answered:   metric.Answered(all),
		errorRatio: float64(metric.ErrorRatio.Count(all)) / float64(max(all.Sent+all.Dropped, 1)),
		p90:        service.Percentile(90),
	}
}

// against says how the target is worse off than it was before the first trial, or nil if it is not.
func (h health) against(before health) error {
	const spareErrors, spareTime = 0.01, 20 * time.Millisecond
	switch {
	case h.errorRatio > before.errorRatio+spareErrors:
		return fmt.Errorf("%s of a probe's requests failed, against %s at first", units.Percent(h.errorRatio), units.Percent(before.errorRatio))
	case h.answered == 0 && before.answered > 0:
		return errors.New("no request of a probe was answered")
	case h.p90 > 2*before.p90+spareTime:
		return fmt.Errorf("a probe's p90 was %s, against %s at first", units.Duration(h.p90), units.Duration(before.p90))
	}
	return nil
}

// monitor tells whether a real target has recovered from a trial, by comparing a probe with one from before the first.
type monitor struct {
	runner *runner.Runner
	// probe sends only reads, so it needs no folder or journal.
	probe    *profile.Profile
	baseline health
}

func newMonitor(ctx context.Context, r *runner.Runner, probe *profile.Profile) (*monitor, error) {
	r.Watch.Say("Probing the target at a low rate, to know later whether it has recovered.")
	m := &monitor{runner: r, probe: probe}
	var err error
	m.baseline, err = m.measure(ctx)
	return m, cmp.Or(err, ctx.Err())
}

func (m *monitor) measure(ctx context.Context) (health, error) {
	var text bytes.Buffer
	outcome, err := m.runner.Record(ctx, runner.Job{Profile: m.probe, Quiet: true}, &text, nil)
	if err := cmp.Or(err, outcome.SaveErr); err != nil {
		return health{}, err
	}
	recording, err := results.Read(&text)
	switch {
	case err != nil:
		return health{}, err
	case recording.End.Stopped != "":
		return health{}, fmt.Errorf("a probe at %s was %s", units.Rate(m.probe.PeakRate()), recording.End.Stopped)
	}
	return healthOf(recording.CellList()), nil
}

// unrecoveredError says how the target was still worse off when the wait for it ran out.
type unrecoveredError struct {
	waited time.Duration
	err    error
}

func (e unrecoveredError) Error() string {
	return fmt.Sprintf("the target did not recover within %s: %v; look at it, and allow more time with --recover", units.Duration(e.waited), e.err)
}

// awaitRecovery probes until the target is as healthy as at first, and rests between probes.
func (m *monitor) awaitRecovery(ctx context.Context, rest, patience time.Duration) error {
	const minRest = time.Second
	began := time.Now()
	for {
		now, err := m.measure(ctx)
		err = cmp.Or(ctx.Err(), err, now.against(m.baseline))
		switch {
		case err == nil:
			m.runner.Watch.Say("The target has recovered.")
			return nil
		case ctx.Err() != nil:
			return err
		case time.Since(began) >= patience:
			return unrecoveredError{patience, err}
		}
		m.runner.Watch.Say("The target has not recovered yet: " + err.Error())
		if err := sleep(ctx, max(rest, minRest)); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
	return ctx.Err()
}

// reasonToStop says why no further trial may follow this one, or is nil.
func reasonToStop(ctx context.Context, result *runner.Result) error {
	switch {
	case result.NotUndone != nil:
		return errors.Join(result.NotUndone, result.SaveErr)
	case result.SaveErr == nil && len(result.Repaired) > 0: // the next trial would do the same damage
		return errors.New(report.DescribeRepair(result.Repaired[0]))
	}
	return cmp.Or(result.SaveErr, ctx.Err())
}
