// Package runner makes a run, from the profile to the verdict.
package runner

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/engine"
)

// Watch follows a simulation. Any part may be left out.
type Watch struct {
	// Command repeats the simulation.
	Command []string
	// Prepared is called once preflight has passed.
	Prepared func(*engine.PreparedRun)
	Progress func(report.Progress)
}

// Simulate runs a shop profile in virtual time, and streams the recording to out. It uses
// one core and shares nothing, so several can run at once, each with a profile of its own.
// Cancelling ctx stops the run early, for its cause if it has one.
func Simulate(ctx context.Context, p *profile.Profile, out io.Writer, watch Watch) error {
	if err := connect.Simulable(p); err != nil {
		return err
	}
	virtual := clock.NewVirtual()
	env, err := connect.Simulated(virtual, p)
	if err != nil {
		return err
	}
	stop := engine.NewStop(virtual)
	deadlock := virtual.Run(func() {
		virtual.Go(func() {
			for ctx.Err() == nil {
				virtual.Sleep(50 * time.Millisecond)
			}
			if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
				stop.Fire(cause.Error())
			}
			stop.Fire("interrupted")
		})
		var prepared *engine.PreparedRun
		prepared, err = engine.Preflight(p, env, stop)
		if err != nil {
			return
		}
		prepared.Plan.Command = watch.Command
		if watch.Prepared != nil {
			watch.Prepared(prepared)
		}
		// What the run leaves behind ends with the models, and is in the recording.
		_, err = prepared.Run(out, stop, watch.Progress)
	})
	return errors.Join(deadlock, err, env.Close())
}
