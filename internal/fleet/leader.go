package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/shop/stack"
)

// leader is pod 0.
type leader struct {
	*node
	desk  *desk
	crew  *crew
	began time.Duration
	stop  *engine.Stop
	// cancel keeps the first reason for the stop, as its context's cause.
	cancel context.CancelCauseFunc
}

func lead(ctx context.Context, n *node) error {
	running, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	l := &leader{node: n, began: n.clock.Now(), stop: engine.NewStop(n.clock), cancel: cancel}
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

func (l *leader) stopRun(reason string) {
	l.stop.Fire(reason)
	l.cancel(errors.New(reason))
}

// perform makes the run. An error means that no load was sent, and that nothing is recorded.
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
	access := l.access(l.desk.say)
	access.Stack, access.Listen = stack.Embedded, l.shopAddress()
	var checked *engine.PreparedRun
	world, err := connect.Open(running, p, access)
	if err == nil {
		defer world.Close()
		checked, err = engine.Preflight(p, world, l.stop)
	}
	if err == nil {
		l.crew.world = world.Clock
		l.gather(running, checked.Lead(l.crew))
	}
	workers, missing, refusal := l.crew.roster()
	if stopped := context.Cause(running); stopped != nil {
		missing = cmp.Or(missing, stopped.Error())
		if stopped.Error() == interrupted {
			return ending{}, engine.ErrStopped
		}
		err = nil
	}
	switch {
	case err != nil:
		return ending{}, err
	case refusal != "":
		return ending{}, errors.New(refusal)
	case missing != "":
		return ending{Unsaved: words(recordNoLoad(recording, l.Spec, p, missing, workers, l.desk.podTroubles()...))}, nil
	}
	return l.run(p, checked, recording), nil
}

// shopAddress takes any free port where the pod's own port was moved, as when several share an address.
func (l *leader) shopAddress() string {
	host, port, _ := net.SplitHostPort(withPort(l.Listen)) // withPort has seen to it
	if port != strconv.Itoa(Port) {
		return net.JoinHostPort(host, "0")
	}
	return net.JoinHostPort(host, strconv.Itoa(ShopPort))
}

// gather also waits for the launcher, which visits only the first pod 0 that it met. So a second one never sends load.
func (l *leader) gather(running context.Context, orders engine.Assignment) {
	l.crew.locked(func() { l.crew.orders = &orders })
	ordered := l.clock.Now()
	l.until(func() bool {
		attended, _ := l.desk.launcher()
		return l.crew.gathered(l.began, ordered) && attended || running.Err() != nil
	})
}

func (l *leader) run(p *profile.Profile, checked *engine.PreparedRun, recording io.Writer) ending {
	if checked.ChangesSystem() {
		release, err := l.protect(p, checked)
		if err != nil {
			workers, _, _ := l.crew.roster()
			return ending{Unsaved: words(recordNoLoad(recording, l.Spec, p, l.forUser(err), workers))}
		}
		defer release()
	}
	for _, warning := range checked.Warnings {
		l.desk.say("warning: " + warning)
	}
	line := fmt.Sprintf("Running %s against %s for %s", p.Name, checked.Plan.Target, units.Duration(p.Duration))
	if peak := p.PeakRate(); peak > 0 {
		line += ", at up to " + units.Rate(peak)
	}
	if l.Spec.Workers > 1 {
		line += fmt.Sprintf(", from %d workers", l.Spec.Workers)
	}
	l.desk.say(line + ".")
	checked.Plan.Command = l.Spec.Command
	left, err := checked.Run(recording, l.stop, l.desk.show)
	return ending{Left: left, Unsaved: words(err)}
}

// protect has every undo reach the deputy before it is needed.
func (l *leader) protect(p *profile.Profile, checked *engine.PreparedRun) (release func(), err error) {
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
	checked.Protect(j, func(int, bool) {}) // a command ends with its pod
	return release, nil
}

func words(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
