package runner

import (
	"context"
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/exchanges"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
)

// Check does all that Record does before the load, in real time. The caller closes the Env.
func (r *Runner) Check(ctx context.Context, p *profile.Profile) (*preflight.PreparedRun, error) {
	stop, forget := stopWith(ctx)
	defer forget()
	return r.prepare(ctx, p, nil, stop)
}

// onClock calls record with a stop that follows ctx. The virtual clock is nil in real time.
func (r *Runner) onClock(ctx context.Context, record func(*clock.Virtual, *run.Stop) (Outcome, error)) (outcome Outcome, err error) {
	if !r.Simulated {
		stop, forget := stopWith(ctx)
		defer forget()
		return record(nil, stop)
	}
	virtual := clock.NewVirtual()
	stop := run.NewStop(virtual)
	deadlock := virtual.Run(func() {
		// Nothing outside a virtual clock may wake its tasks, so one of them polls.
		virtual.Go(func() {
			for ctx.Err() == nil {
				virtual.Sleep(50 * time.Millisecond)
			}
			stop.Fire(stopReason(ctx))
		})
		outcome, err = record(virtual, stop)
	})
	outcome.SaveErr = errors.Join(deadlock, outcome.SaveErr)
	return outcome, err
}

// stopWith gives a run a stop of its own, so that its abort rules do not end the runs after it.
func stopWith(ctx context.Context) (stop *run.Stop, forget func() bool) {
	stop = run.NewStop(clock.NewReal())
	fire := func() { stop.Fire(stopReason(ctx)) }
	if ctx.Err() != nil {
		fire()
	}
	return stop, context.AfterFunc(ctx, fire)
}

// stopReason is what the recording says of a run whose context has ended.
func stopReason(ctx context.Context) string {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return cause.Error()
	}
	return "interrupted"
}

// prepare connects to the profile's system and checks it. Nothing has been
// changed yet, so an interrupt waits for no command or server that hangs.
func (r *Runner) prepare(ctx context.Context, p *profile.Profile, virtual *clock.Virtual, stop *run.Stop) (*preflight.PreparedRun, error) {
	var commands command.Running
	access := r.Access
	access.Say, access.Track = r.say, commands.Track
	if virtual != nil {
		if err := connect.Simulable(p); err != nil {
			return nil, err
		}
		return connectAndCheck(ctx, p, access, virtual, stop)
	}
	if access.Exchanges == nil {
		access.Exchanges = exchanges.New(p.Secrets().Redact)
	}
	// The shop's own servers heed the interrupt, and are worth waiting for.
	patience := time.Second
	if p.Ephemeral() {
		patience = clock.Forever
	}
	var prepared *preflight.PreparedRun
	ended := make(chan error, 1)
	go func() {
		var err error
		prepared, err = connectAndCheck(ctx, p, access, nil, stop)
		ended <- err
	}()
	select {
	case err := <-ended:
		if err == nil || ctx.Err() == nil {
			return prepared, err
		}
	case <-ctx.Done():
		commands.Kill()
		closed := make(chan struct{})
		go func() {
			defer close(closed)
			if <-ended == nil {
				_ = prepared.Env.Close() // the interrupt is all there is to tell
			}
		}()
		select {
		case <-closed:
		case <-time.After(patience):
		}
	}
	return nil, preflight.ErrStopped
}

func connectAndCheck(ctx context.Context, p *profile.Profile, access connect.Access, virtual *clock.Virtual, stop *run.Stop) (_ *preflight.PreparedRun, err error) {
	var env *run.Environment
	if virtual == nil {
		env, err = connect.Open(ctx, p, access)
	} else {
		env, err = connect.Simulated(virtual, p)
	}
	if err != nil {
		return nil, access.Exchanges.Explain(err)
	}
	prepared, err := preflight.Prepare(p, env, stop)
	if err != nil {
		return nil, errors.Join(access.Exchanges.Explain(err), env.Close())
	}
	return prepared, nil
}
