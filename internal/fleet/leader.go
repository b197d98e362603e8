package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/shop/stack"
	"github.com/cachedrill/cachedrill/results"
)

// leader is pod 0.
type leader struct {
	*node
	status    *statusServer
	followers *followerSet
	began     time.Duration
	// cancel keeps the first reason for the stop, as its context's cause.
	cancel context.CancelCauseFunc
}

func runLeader(ctx context.Context, n *node) error {
	running, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	l := &leader{node: n, began: n.clock.Now(), cancel: cancel}
	l.status = &statusServer{node: n, stop: l.stopRun}
	// The launcher may first get through just as the start timeout ends.
	l.status.expect(n.timing.Start + n.timing.Abandon)
	l.followers = newFollowerSet(n, l.status.say, l.stopRun)

	routes := http.NewServeMux()
	routes.Handle("POST "+pollPath, l.status)
	routes.Handle("POST "+beatPath, forPods(n.trust, l.followers.receive))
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
			l.followers.dropSilent()
			if _, gone := l.status.launcher(); gone {
				l.stopRun("the launcher went silent")
			}
		}
	}()

	end, err := l.record(running)
	if err != nil {
		end.Refusal = n.forUser(err)
		n.Log(end.Refusal)
	}
	l.followers.locked(func() { l.followers.over = true })
	// The standby stays as long, in case this pod dies before the launcher has heard.
	delivered := l.status.finish(ctx, end)
	l.followers.dismissAll()
	if !delivered {
		return errors.New("the run has ended without its launcher")
	}
	return nil
}

func (l *leader) stopRun(reason string) { l.cancel(errors.New(reason)) }

// record makes the run. An error means that it was refused, and that nothing is recorded.
// A run whose pods do not come together is no error: it gets a recording that says why it sent no load.
func (l *leader) record(running context.Context) (finalStatus, error) {
	p, err := l.loadProfile()
	if err != nil {
		return finalStatus{}, err
	}
	recording, err := os.Create(filepath.Join(l.dir, saved.RecordingFile))
	if err != nil {
		return finalStatus{}, err
	}
	defer recording.Close()
	r := runner.Runner{Access: l.access(), Watch: runner.Watch{Say: l.status.say, Progress: l.status.show}}
	r.Access.Stack, r.Access.Listen = stack.Embedded, l.shopAddress()
	gathered := false
	job := runner.Job{Profile: p, Command: l.Spec.Command, Labels: l.Spec.Labels}
	outcome, err := r.Record(running, job, recording, func(prepared *preflight.PreparedRun, options *engine.Options) (func(), error) {
		gathered = l.gather(running, prepared)
		if !gathered {
			return nil, errIncomplete
		}
		options.Workers = l.followers
		return l.protect(prepared, options)
	})
	if err == nil {
		return finalStatus{Left: outcome.Left, Unsaved: errorText(outcome.SaveErr)}, nil
	}

	workers, missing, refusal := l.followers.roster()
	stopped := errorText(context.Cause(running))
	switch {
	case gathered:
		return finalStatus{Unsaved: errorText(recordNoLoad(recording, l.Spec, p, l.forUser(err), workers))}, nil
	case stopped == interrupted:
		return finalStatus{}, preflight.ErrStopped
	case stopped == "" && !errors.Is(err, errIncomplete):
		return finalStatus{}, err
	case refusal != "":
		return finalStatus{}, errors.New(refusal)
	}
	return finalStatus{Unsaved: errorText(recordNoLoad(recording, l.Spec, p, cmp.Or(missing, stopped), workers, l.status.podTroubles()...))}, nil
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
// which polls only the first pod 0 that it met. So a second one never sends load.
func (l *leader) gather(running context.Context, prepared *preflight.PreparedRun) bool {
	l.followers.engineClock = prepared.Env.Clock
	assignment := engine.Lead(prepared)
	l.followers.locked(func() { l.followers.assignment = &assignment })
	assignedAt := l.clock.Now()
	l.until(func() bool {
		polled, _ := l.status.launcher()
		return l.followers.gathered(l.began, assignedAt) && polled || running.Err() != nil
	})
	_, missing, refusal := l.followers.roster()
	return missing == "" && refusal == "" && running.Err() == nil
}

// protect has every undo reach the standby before it is needed.
func (l *leader) protect(prepared *preflight.PreparedRun, options *engine.Options) (release func(), err error) {
	if !prepared.ChangesSystem() {
		return func() {}, nil
	}
	if !l.Spec.Standby {
		return nil, errors.New("the run would change the system, and has no standby to undo it")
	}
	j, err := journal.Create(l.dir, journal.Header{
		Reach: l.Spec.Connections, Dir: l.Spec.Dir, Columns: prepared.Profile.Catalog().Columns(), Target: connect.TargetDigest(prepared.Profile),
	})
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
	options.Journal = j
	return release, nil
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// heartbeat is a follower's whole state, so any heartbeat can be lost or repeated.
type heartbeat struct {
	Index int    `json:"index"`
	Self  string `json:"self"`
	Name  string `json:"name,omitempty"`
	// Leader is the process that the follower joined.
	Leader   string `json:"leader,omitempty"`
	Assigned bool   `json:"has_orders,omitempty"`
	// Its preflight ends in either Ready or a Refusal.
	Ready   bool   `json:"ready,omitempty"`
	Refusal string `json:"refusal,omitempty"`
	// Stop asks that the whole run be stopped.
	Stop   string `json:"stop,omitempty"`
	Offset offset `json:"offset"`

	Phase engine.Phase `json:"phase,omitempty"`
	// Lines is the phase's recording from byte From on. Ended is set with the last of it.
	From    int64         `json:"from,omitempty"`
	Lines   []byte        `json:"lines,omitempty"`
	Ended   bool          `json:"ended,omitempty"`
	Late    time.Duration `json:"late,omitempty"`
	Problem string        `json:"problem,omitempty"`
}

// heartbeatReply answers a heartbeat.
type heartbeatReply struct {
	Leader     string             `json:"leader"`
	Assignment *engine.Assignment `json:"orders,omitempty"`
	// Phase has its time zero at Zero on the leader's clock. Stop ends it early.
	Phase     engine.Phase  `json:"phase,omitempty"`
	Zero      time.Duration `json:"zero,omitempty"`
	Stop      string        `json:"stop,omitempty"`
	Dismissed bool          `json:"dismissed,omitempty"`
}

// followerState is a pod as the leader sees it. One with a Problem is out of the run for good.
type followerState struct {
	results.Worker
	self             string
	heard            time.Duration
	ready, dismissed bool
	// absorbed and ended are about the current phase.
	absorbed int64
	ended    bool
}

// followerSet is the leader's view of the other pods. It implements engine.Workers.
type followerSet struct {
	*node
	say     func(string)
	stopRun func(reason string)
	// engineClock is the clock on which Begin must state a phase's time zero.
	engineClock clock.Clock

	mu sync.Mutex
	// pods has pod 1 first.
	pods       []followerState
	assignment *engine.Assignment
	refusal    string
	phase      engine.Phase
	zero       time.Duration
	stop       string
	recorder   *results.Recorder
	// over dismisses all but the standby, and allDismissed that too.
	over, allDismissed bool
}

func newFollowerSet(n *node, say, stopRun func(string)) *followerSet {
	c := &followerSet{node: n, say: say, stopRun: stopRun, pods: make([]followerState, n.Spec.Pods-1)}
	for i := range c.pods {
		c.pods[i].Index = i + 1
	}
	return c
}

func (c *followerSet) locked(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *followerSet) sendsLoad(m *followerState) bool { return m.Index < c.Spec.Workers }

func (c *followerSet) receive(b heartbeat) (heartbeatReply, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.Index < 1 || b.Index > len(c.pods) {
		return heartbeatReply{}, fmt.Errorf("the run has no follower %d", b.Index)
	}
	m := &c.pods[b.Index-1]
	switch {
	case b.Leader != "" && b.Leader != c.self:
		return heartbeatReply{}, fmt.Errorf("the leader that pod %d joined has been replaced", b.Index)
	case m.self != "" && m.self != b.Self:
		return heartbeatReply{}, fmt.Errorf("another pod has already joined as number %d, and none is restarted into a run", b.Index)
	case m.Problem != "":
		return heartbeatReply{}, fmt.Errorf("the run has gone on without pod %d: %s", b.Index, m.Problem)
	}
	m.self, m.Name, m.heard, m.ready = b.Self, b.Name, c.clock.Now(), m.ready || b.Ready
	if b.Refusal != "" && c.refusal == "" {
		c.refusal = fmt.Sprintf("on pod %d: %s", b.Index, b.Refusal)
	}
	if b.Stop != "" {
		c.stopRun(b.Stop)
	}
	if c.recorder != nil && b.Phase == c.phase && !m.ended {
		c.absorb(m, b)
	}
	w := heartbeatReply{Leader: c.self, Phase: c.phase, Zero: c.zero, Stop: c.stop}
	if !b.Assigned {
		w.Assignment = c.assignment
	}
	w.Dismissed = c.allDismissed || (c.over || m.Finished) && (!c.Spec.Standby || m.Index != standbyPod)
	m.dismissed = w.Dismissed
	return w, nil
}

func (c *followerSet) absorb(m *followerState, b heartbeat) {
	if b.From < 0 || b.From > m.absorbed {
		c.lose(m, "a part of its recording is missing")
		return
	}
	if max(b.Offset.Uncertainty.Abs(), b.Late.Abs()) > 24*time.Hour {
		c.lose(m, "it states times that no run can have")
		return
	}
	// After a lost reply the follower sends the same lines again. They must not count twice.
	if fresh := b.Lines[min(m.absorbed-b.From, int64(len(b.Lines))):]; len(fresh) > 0 {
		if err := c.recorder.Absorb(m.Index, fresh); err != nil {
			c.lose(m, "its recording cannot be read: "+err.Error())
			return
		}
		m.absorbed += int64(len(fresh))
	}
	before := m.Worker
	m.Offset, m.Uncertainty, m.ended = b.Offset.Ahead, max(m.Uncertainty, b.Offset.Uncertainty), b.Ended
	switch {
	case b.Ended && b.Problem != "":
		c.lose(m, b.Problem)
	case b.Ended && c.phase == engine.Load:
		m.Finished, m.StartedLate = true, b.Late
	}
	if m.Worker != before {
		c.recorder.Worker(m.Worker)
	}
}

func (c *followerSet) lose(m *followerState, problem string) {
	m.Problem = problem
	c.say(fmt.Sprintf("warning: pod %d is lost: %s", m.Index, problem))
	if c.recorder != nil && c.sendsLoad(m) {
		c.recorder.Worker(m.Worker)
	}
}

// dropSilent counts each pod as lost that has sent no heartbeat for Silence.
func (c *followerSet) dropSilent() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.pods {
		m := &c.pods[i]
		if m.self == "" || m.Problem != "" || m.Finished || m.dismissed || c.clock.Now()-m.heard <= c.timing.Silence {
			continue
		}
		when := "before the load"
		if c.phase == engine.Load && m.heard > c.zero {
			when = "at " + units.Duration((m.heard - c.zero).Round(100*time.Millisecond))
		}
		c.lose(m, "it went silent "+when)
	}
}

// gathered reports whether there is nobody left to wait for. Pods have Start to join, and as long again from their assignment to get ready.
func (c *followerSet) gathered(began, assignedAt time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiting, lost := false, false
	for i := range c.pods {
		switch m, limit := &c.pods[i], units.Duration(c.timing.Start); {
		case m.Problem != "":
		case m.self == "" && c.clock.Now()-began > c.timing.Start:
			c.lose(m, "it did not join within "+limit)
		case !m.ready && c.clock.Now()-assignedAt > c.timing.Start:
			c.lose(m, "it did not finish its preflight within "+limit)
		}
		waiting, lost = waiting || !c.pods[i].ready, lost || c.pods[i].Problem != ""
	}
	return !waiting || lost || c.refusal != ""
}

// roster lists the workers, and says why the run cannot begin, if a pod is missing.
func (c *followerSet) roster() (workers []results.Worker, missing, refusal string) {
	const maxNamed = 3
	c.mu.Lock()
	defer c.mu.Unlock()
	workers = []results.Worker{{Index: leaderPod, Name: c.name}}
	var problems []string
	for i := range c.pods {
		m := &c.pods[i]
		if c.sendsLoad(m) {
			workers = append(workers, m.Worker)
		}
		if m.Problem != "" && len(problems) < maxNamed {
			problems = append(problems, fmt.Sprintf("pod %d is missing: %s", m.Index, m.Problem))
		}
	}
	return workers, strings.Join(problems, "; "), c.refusal
}

// Begin implements engine.Workers.
func (c *followerSet) Begin(phase engine.Phase, into *results.Recorder) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.phase, c.zero, c.stop, c.recorder = phase, c.clock.Now()+c.timing.Barrier, "", into
	into.Worker(results.Worker{Index: leaderPod, Name: c.name})
	for i := range c.pods {
		m := &c.pods[i]
		m.absorbed, m.ended, m.Uncertainty = 0, !c.sendsLoad(m), 0
		if c.sendsLoad(m) {
			into.Worker(m.Worker)
		}
	}
	return c.zero + ahead(c.engineClock, c.clock)
}

// Stop implements engine.Workers.
func (c *followerSet) Stop(reason string) {
	c.locked(func() { c.stop = cmp.Or(c.stop, reason, "stopped") })
}

// Wait implements engine.Workers.
func (c *followerSet) Wait() {
	c.untilAll(func(m *followerState) bool { return m.ended })
	c.locked(func() { c.recorder = nil })
}

// dismissAll returns once every pod has heard that it may go, or is lost.
func (c *followerSet) dismissAll() {
	c.locked(func() { c.allDismissed = true })
	began := c.clock.Now()
	c.untilAll(func(m *followerState) bool {
		return m.self == "" || m.dismissed || c.clock.Now()-began > c.timing.Silence
	})
}

func (c *followerSet) untilAll(done func(*followerState) bool) {
	c.until(func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		for i := range c.pods {
			if m := &c.pods[i]; m.Problem == "" && !done(m) {
				return false
			}
		}
		return true
	})
}
