package fleet

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/shop/stack"
)

// leader is pod 0.
type leader struct {
	*node
	desk  *desk
	crew  *crew
	began time.Duration
	// cancel keeps the first reason for the stop, as its context's cause.
	cancel context.CancelCauseFunc
}

func lead(ctx context.Context, n *node) error {
	running, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	l := &leader{node: n, began: n.clock.Now(), cancel: cancel}
	l.desk = &desk{node: n, stop: l.stopRun}
	// The launcher may first get through just as the start timeout ends.
	l.desk.expect(n.timing.Start + n.timing.Abandon)
	l.crew = newCrew(n, l.desk.say, l.stopRun)

	routes := http.NewServeMux()
	routes.Handle("POST "+visitPath, l.desk)
	routes.Handle("POST "+beatPath, forPods(n.trust, l.crew.hear))
	routes.Handle("POST "+timePath, forPods(n.trust, func(struct{}) (time.Duration, error) { return n.clock.Now(), nil }))
	shut, err := n.serve(routes)
	if err != nil {
		return err
	}
	defer shut()
	defer context.AfterFunc(ctx, func() { l.stopRun(toldToEnd(leaderPod)) })()
	finished := n.clock.NewEvent()
	defer finished.Fire()
	go func() {
		for !finished.Wait(n.timing.Beat) {
			l.crew.callRoll()
			if _, gone := l.desk.launcher(); gone {
				l.stopRun("the launcher went silent")
			}
		}
	}()

	end, err := l.perform(running)
	if err != nil {
		end.Refusal = n.forUser(err)
		n.Log(end.Refusal)
	}
	l.crew.locked(func() { l.crew.over = true })
	// The deputy stays as long, in case this pod dies before the launcher has heard.
	delivered := l.desk.close(ctx, end)
	l.crew.disband()
	if !delivered {
		return errors.New("the run has ended without its launcher")
	}
	return nil
}

func (l *leader) stopRun(reason string) { l.cancel(errors.New(reason)) }

// perform makes the run. An error means that it was refused, and that nothing is recorded.
// A run whose pods do not come together is no error: it gets a recording that says why it sent no load.
func (l *leader) perform(running context.Context) (ending, error) {
	p, err := l.loadProfile()
	if err != nil {
		return ending{}, err
	}
	recording, err := os.Create(filepath.Join(l.dir, saved.RecordingFile))
	if err != nil {
		return ending{}, err
	}
	defer recording.Close()
	r := runner.Runner{Access: l.access(), Watch: runner.Watch{Say: l.desk.say, Progress: l.desk.show}}
	r.Access.Stack, r.Access.Listen = stack.Embedded, l.shopAddress()
	gathered := false
	outcome, err := r.Record(running, runner.Job{Profile: p, Command: l.Spec.Command}, recording, func(prepared *runner.Prepared) (func(), error) {
		gathered = l.gather(running, prepared)
		if !gathered {
			return nil, errIncomplete
		}
		return l.protect(p, prepared)
	})
	if err == nil {
		return ending{Left: outcome.Left, Unsaved: words(outcome.SaveErr)}, nil
	}

	workers, missing, refusal := l.crew.roster()
	stopped := words(context.Cause(running))
	switch {
	case gathered:
		return ending{Unsaved: words(recordNoLoad(recording, l.Spec, p, l.forUser(err), workers))}, nil
	case stopped == interrupted:
		return ending{}, engine.ErrStopped
	case stopped == "" && !errors.Is(err, errIncomplete):
		return ending{}, err
	case refusal != "":
		return ending{}, errors.New(refusal)
	}
	return ending{Unsaved: words(recordNoLoad(recording, l.Spec, p, cmp.Or(missing, stopped), workers, l.desk.podTroubles()...))}, nil
}

var errIncomplete = errors.New("not every pod is ready")

// shopAddress takes any free port where the pod's own port was moved, as when several share an address.
func (l *leader) shopAddress() string {
	host, port, _ := net.SplitHostPort(withPort(l.Listen)) // withPort has seen to it
	if port != strconv.Itoa(Port) {
		return net.JoinHostPort(host, "0")
	}
	return net.JoinHostPort(host, strconv.Itoa(ShopPort))
}

// gather reports whether every pod got ready. It also waits for the launcher,
// which visits only the first pod 0 that it met. So a second one never sends load.
func (l *leader) gather(running context.Context, prepared *runner.Prepared) bool {
	l.crew.world = prepared.Env.Clock
	orders := prepared.Lead(l.crew)
	l.crew.locked(func() { l.crew.orders = &orders })
	ordered := l.clock.Now()
	l.until(func() bool {
		attended, _ := l.desk.launcher()
		return l.crew.gathered(l.began, ordered) && attended || running.Err() != nil
	})
	_, missing, refusal := l.crew.roster()
	return missing == "" && refusal == "" && running.Err() == nil
}

// protect has every undo reach the deputy before it is needed.
func (l *leader) protect(p *profile.Profile, prepared *runner.Prepared) (release func(), err error) {
	if !prepared.ChangesSystem() {
		return func() {}, nil
	}
	if !l.Spec.Deputy {
		return nil, errors.New("the run would change the system, and has no deputy to undo it")
	}
	j, err := journal.Create(l.dir, journal.Header{Reach: l.Spec.Reach, Dir: l.Spec.Dir, Columns: p.Catalog().Columns()})
	if err != nil {
		return nil, err
	}
	m := startMirror(l.node, l.stopRun)
	release = func() {
		_ = j.Close() // all that matters was synced as it was written
		m.close()
	}
	if err := m.catchUp(); err != nil {
		release()
		return nil, err
	}
	j.Mirror(m.catchUp)
	prepared.Protect(j, nil) // a command ends with its pod
	return release, nil
}

func words(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
