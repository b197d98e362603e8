package main

import (
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/engine"
)

// preflightPatience is how long an interrupted preflight gets to close its connections.
const preflightPatience = time.Second

type preflighted struct {
	world   *run.Environment
	checked *engine.PreparedRun
	err     error
}

// preflight connects to the profile's system and checks it. Nothing has been changed yet, so an
// interrupt waits for no command or server that hangs. The process must end soon after that error.
func preflight(p *profile.Profile, access connect.Access, interrupt *interrupt) (*run.Environment, *engine.PreparedRun, error) {
	var commands command.Running
	access.Track = commands.Track
	// The shop's own servers heed the interrupt, and are worth waiting for.
	mayAbandon := p.Shop == nil
	ended := make(chan preflighted, 1)
	go func() { ended <- connectAndCheck(p, access, interrupt) }()
	select {
	case result := <-ended:
		if result.err == nil || interrupt.exitCode() == 0 {
			return result.world, result.checked, result.err
		}
	case <-interrupt.context.Done():
		commands.Kill()
		var givenUp <-chan time.Time
		if mayAbandon {
			givenUp = time.After(preflightPatience)
		}
		select {
		case result := <-ended:
			if result.err == nil {
				_ = result.world.Close() // the interrupt is all there is to tell
			}
		case <-givenUp:
		}
	}
	return nil, nil, errors.Join(engine.ErrStopped, interrupt.exitCode())
}

func connectAndCheck(p *profile.Profile, access connect.Access, interrupt *interrupt) preflighted {
	env, err := connect.Open(interrupt.context, p, access)
	if err != nil {
		return preflighted{err: err}
	}
	prepared, err := engine.Preflight(p, env, interrupt.stop)
	if err != nil {
		return preflighted{err: errors.Join(err, env.Close())}
	}
	return preflighted{world: env, checked: prepared}
}
