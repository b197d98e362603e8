package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/fleet/kube"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/internal/run/runner"
)

// Way is how the launcher reaches pod 0 or pod 1.
type Way interface {
	// Call POSTs body to path, which begins with a slash, over HTTPS at the pod's Port, and returns the reply's body. Through the API
	// server that is .../pods/https:NAME:7411/proxy/PATH. Both bodies are binary, and sealed with the run's secret, so the
	// certificate need not be checked. Attend retries. The last error is shown to the user, so it should say why a pod is not running.
	// It wraps kube.ErrEnded if the pod has ended for good, which saves waiting for it.
	Call(ctx context.Context, pod int, path string, body []byte) ([]byte, error)
	// Troubles is what the cluster last said about pods that do not run, a line for each reason.
	Troubles() []string
}

// Attend follows the run of a Spec from NewSpec to its end, and keeps it alive meanwhile. It writes the recording
// and a copy of the journal into the folder; the caller saves the profile and closes the recording.
// Cancelling ctx stops the run, and Attend still waits until everything is put back.
//
// An error means that no load was sent and that there is no recording: preflight refused, or it is engine.ErrStopped.
// Pods that never start are no error: the recording then says so, and is inconclusive.
func Attend(ctx context.Context, way Way, spec *Spec, into *saved.Folder, view runner.Watch) (runner.Outcome, error) {
	trust, err := newTrust(spec.Secret)
	if err != nil {
		return runner.Outcome{}, err
	}
	a := &attendant{way: way, spec: spec, timing: spec.Timing, trust: trust, clock: clock.NewReal(), view: view, files: &download{folder: into}}
	a.leader.pod, a.deputy.pod = leaderPod, deputyPod
	switch err := a.awaitLeader(ctx); {
	case ctx.Err() != nil:
		return runner.Outcome{}, engine.ErrStopped
	case err != nil:
		why := fmt.Sprintf("it had not started after %s: %v", units.Duration(a.clock.Now().Round(time.Second)), err)
		return runner.Outcome{SaveErr: a.files.endUnled(spec, why)}, nil
	}
	return a.follow(ctx)
}

// visitEvery is in beats. Each visit costs the user's machine a process.
const visitEvery = 4

// attendant is the launcher's side of a run.
type attendant struct {
	way            Way
	spec           *Spec
	timing         Timing
	trust          *trust
	clock          clock.Clock
	view           runner.Watch
	files          *download
	leader, deputy contact
}

// contact is what the launcher knows of a pod.
type contact struct {
	pod    int
	self   string
	visits uint64
	said   int
	heard  time.Duration
}

// visit is not cut short by Ctrl-C, after which there is still much to hear.
func (a *attendant) visit(ctx context.Context, c *contact, v visit) (news, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), a.timing.Silence)
	defer cancel()
	c.visits++
	v.Number, v.Self, v.Said = c.visits, c.self, c.said
	sealed, err := a.trust.wrap(v, visitTo(c.pod))
	if err != nil {
		return news{}, err
	}
	var n news
	reply, err := a.way.Call(ctx, c.pod, visitPath, sealed)
	if err == nil {
		err = a.trust.unwrap(reply, sealed, &n)
	}
	if err != nil {
		return news{}, err
	}
	c.self = cmp.Or(c.self, n.Self)
	if c.self != n.Self {
		return news{}, fmt.Errorf("the pod %w, and another has taken its place", kube.ErrEnded)
	}
	c.heard, c.said = a.clock.Now(), c.said+len(n.Said)
	for _, line := range n.Said {
		a.view.Say(line)
	}
	return n, nil
}

// rest ends early at the first Ctrl-C, so that the leader hears of it at once.
func (a *attendant) rest(ctx context.Context, leaderKnows bool) {
	if leaderKnows {
		ctx = context.WithoutCancel(ctx)
	}
	select {
	case <-ctx.Done():
	case <-time.After(visitEvery * a.timing.Beat):
	}
}

// awaitLeader only learns who leads. No load is sent before a second visit, so it is safe to walk away.
func (a *attendant) awaitLeader(ctx context.Context) error {
	for {
		_, err := a.visit(ctx, &a.leader, visit{})
		if err == nil || errors.Is(err, kube.ErrEnded) || ctx.Err() != nil || a.clock.Now() > a.timing.Start {
			return err
		}
		a.rest(ctx, false)
	}
}

func (a *attendant) follow(ctx context.Context) (runner.Outcome, error) {
	for {
		interrupted := ctx.Err() != nil
		troubles := []byte(strings.Join(a.way.Troubles(), "\n"))
		n, err := a.visit(ctx, &a.leader, visit{
			Recording: a.files.recorded, Journal: a.files.journalled, Stop: interrupted || a.files.err != nil,
			Troubles: troubles[:min(len(troubles), largestVisit/2)],
		})
		if err != nil {
			if outcome, over := a.withoutLeader(ctx, err); over {
				return outcome, nil
			}
			a.rest(ctx, true)
			continue
		}
		a.files.add(n.Recording, n.Journal)
		if n.Progress != nil {
			a.view.Progress(*n.Progress)
		}
		if n.Ending != nil && !n.More {
			a.leave(ctx, &a.leader)
			return a.conclude(*n.Ending, interrupted)
		}
		if !n.More {
			a.rest(ctx, interrupted)
		}
	}
}

func (a *attendant) leave(ctx context.Context, c *contact) {
	_, _ = a.visit(ctx, c, visit{Leaving: true}) // otherwise the pod ends a little later
}

func (a *attendant) conclude(end ending, interrupted bool) (runner.Outcome, error) {
	switch {
	case end.Refusal != "" && interrupted:
		return runner.Outcome{}, engine.ErrStopped
	case end.Refusal != "":
		return runner.Outcome{}, errors.New(end.Refusal)
	case end.Unsaved != "":
		return runner.Outcome{Left: end.Left, SaveErr: errors.New("on pod 0: " + end.Unsaved)}, nil
	}
	return runner.Outcome{Left: end.Left, SaveErr: a.files.err}, nil
}

// withoutLeader decides what a failed visit means. The leader itself holds out for
// Abandon, so a shorter break in the way to it costs nothing.
func (a *attendant) withoutLeader(ctx context.Context, failure error) (outcome runner.Outcome, over bool) {
	hopeless := func(c *contact, err error) bool {
		return errors.Is(err, kube.ErrEnded) || a.clock.Now()-max(c.heard, a.leader.heard) > a.timing.Abandon+a.timing.Silence
	}
	if !a.spec.Deputy && !hopeless(&a.leader, failure) {
		return runner.Outcome{}, false
	}
	if a.spec.Deputy {
		n, err := a.visit(ctx, &a.deputy, visit{Journal: int64(len(a.files.deputyJournal))})
		a.files.deputyJournal = append(a.files.deputyJournal, n.Journal...)
		switch {
		case n.Ending != nil && !n.More:
			a.leave(ctx, &a.deputy)
			a.files.adoptDeputyJournal()
			outcome.Left = n.Ending.Left
			if n.Ending.Refusal != "" {
				outcome.Unknown = errors.New("the deputy could not undo: " + n.Ending.Refusal)
			}
		case err != nil && hopeless(&a.leader, failure) && hopeless(&a.deputy, err):
			outcome.Left = pendingIn(a.files.folder.Path, "neither the leader nor its deputy can be reached")
			outcome.Unknown = fmt.Errorf("neither the leader nor its deputy can be reached, so it is not known what was put back: %w; "+
				"the saved journal may lack the run's last seconds, so check the faults and writes that were due then", err)
		default:
			return runner.Outcome{}, false
		}
	}
	outcome.SaveErr = a.files.endWithoutLeader(a.spec, "it was lost: "+failure.Error())
	return outcome, true
}
