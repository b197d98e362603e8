package fleet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/internal/run/exchanges"
)

const (
	// beatsPerMeasurement says how often the leader's clock is compared with this one.
	beatsPerMeasurement = 8
	// maxBacklog bounds the part of the recording that the leader has not yet taken.
	maxBacklog = 64 << 20
)

// follower is any pod but the leader. One task sends heartbeats, one measures the clock, and one does the work.
type follower struct {
	*node
	leader peer
	// assignment and phases carry the leader's replies to the work, and wake has the next heartbeat go at once.
	assignment chan engine.Assignment
	phases     chan phase
	wake       chan struct{}

	mu sync.Mutex
	// state.Lines is the whole backlog.
	state heartbeat
	stop  *run.Stop
	// best is the offset for the next phase, and first is what the current one began with.
	best, first offset
	connections string
}

type phase struct {
	name engine.Phase
	// zero is on this pod's clock.
	zero time.Duration
	stop *run.Stop
}

func newFollower(n *node) *follower {
	return &follower{
		node: n, leader: n.dial(n.Leader), state: heartbeat{Index: n.Index, Self: n.self, Name: n.name}, stop: run.NewStop(n.clock),
		assignment: make(chan engine.Assignment, 1), phases: make(chan phase, 1), wake: make(chan struct{}, 1),
	}
}

// follow returns nil once the leader has dismissed this pod. It sends no load after it has returned.
func (f *follower) follow(ctx context.Context) error {
	defer f.leader.client.CloseIdleConnections()
	working, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer f.update(func(*heartbeat) { f.stop.Fire("the leader is gone") })
	defer context.AfterFunc(ctx, func() {
		f.update(func(b *heartbeat) {
			b.Stop = toldToEnd(f.Index)
			f.stop.Fire(b.Stop)
		})
	})()
	go func() {
		if err := f.work(working); err != nil && working.Err() == nil {
			f.Log(f.forUser(err))
			f.update(func(b *heartbeat) { b.Refusal = f.forUser(err) })
		}
	}()
	return f.keepBeating(ctx)
}

// update changes the state, and has the leader hear of it soon.
func (f *follower) update(change func(*heartbeat)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.state)
	f.beatSoon()
}

func (f *follower) beatSoon() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

func (f *follower) joined() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.state.Leader != ""
}

func (f *follower) connectionsYAML() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.connections
}

func (f *follower) keepBeating(ctx context.Context) error {
	var cause error
	for deadline := f.clock.Now() + f.timing.Start; ; {
		b := f.nextBeat()
		var w heartbeatReply
		err := f.leader.call(min(f.timing.Silence/2, max(deadline-f.clock.Now(), f.timing.Beat)), beatPath, b, &w)
		// The last try has little time, and its timeout must not hide what the earlier ones found.
		if cause == nil || !errors.Is(err, context.DeadlineExceeded) {
			cause = err
		}
		switch {
		case err == nil && w.Dismissed:
			return nil
		case err == nil:
			deadline = f.clock.Now() + f.timing.Silence
			f.apply(b, w)
		case isRefusal(err):
			return fmt.Errorf("the leader refuses this pod: %w", err)
		case f.clock.Now() >= deadline, ctx.Err() != nil && b.Leader == "":
			return fmt.Errorf("the leader cannot be reached: %w", cause)
		}
		select {
		case <-f.wake:
		case <-time.After(f.timing.Beat):
		}
	}
}

func (f *follower) nextBeat() heartbeat {
	f.mu.Lock()
	defer f.mu.Unlock()
	b := f.state
	if len(b.Lines) > chunkSize {
		if more := bytes.IndexByte(b.Lines[chunkSize:], '\n') + 1; chunkSize+more < len(b.Lines) {
			b.Lines, b.Ended = b.Lines[:chunkSize+more], false
		}
	}
	return b
}

func (f *follower) apply(sent heartbeat, w heartbeatReply) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := &f.state
	s.Leader, s.From, s.Lines = w.Leader, s.From+int64(len(sent.Lines)), s.Lines[len(sent.Lines):]
	if w.Assignment != nil && !s.Assigned {
		s.Assigned = true
		f.assignment <- *w.Assignment
	}
	// The leader begins a phase only once it has all of the one before.
	if w.Phase != s.Phase && f.Index < f.Spec.Workers {
		s.Phase, s.From, s.Lines, s.Ended, s.Offset = w.Phase, 0, nil, false, f.best
		f.first, f.stop = f.best, run.NewStop(f.clock)
		f.phases <- phase{name: w.Phase, zero: w.Zero + f.best.Ahead, stop: f.stop}
	}
	for _, reason := range []string{s.Stop, w.Stop} {
		if reason != "" && s.Phase != "" {
			f.stop.Fire(reason)
		}
	}
	if len(s.Lines) > 0 || w.Phase != sent.Phase && s.Phase == w.Phase {
		f.beatSoon()
	}
}

// Write takes whole lines of the current phase's recording.
func (f *follower) Write(lines []byte) (n int, err error) {
	f.update(func(b *heartbeat) {
		if len(b.Lines) > maxBacklog {
			err = errors.New("the leader does not take its recording fast enough")
			return
		}
		n, b.Lines = len(lines), append(b.Lines, lines...)
	})
	return n, err
}

// work goes through preflight and the phases. An error is preflight's.
func (f *follower) work(ctx context.Context) error {
	p, err := f.loadProfile()
	if err != nil {
		return err
	}
	_, connections, err := p.ConnectionsYAML()
	if err != nil {
		return err
	}
	onlyStandby := f.Index >= f.Spec.Workers
	f.update(func(b *heartbeat) { f.connections, b.Ready = connections, onlyStandby })
	if onlyStandby {
		return nil
	}
	var assignment engine.Assignment
	select {
	case assignment = <-f.assignment:
	case <-ctx.Done():
		return nil
	}
	access := f.access()
	access.Say, access.ShopAt = f.Log, assignment.ShopAt
	access.Exchanges = exchanges.New(p.Secrets().Redact)
	env, err := connect.Open(ctx, p, access)
	if err != nil {
		return access.Exchanges.Explain(err)
	}
	defer env.Close()
	share, err := engine.Follow(p, env, assignment)
	if err != nil {
		return err
	}
	go f.keepMeasuring(ctx)
	for {
		select {
		case next := <-f.phases:
			late, err := share.Run(next.name, next.zero+ahead(env.Clock, f.clock), f, next.stop)
			f.update(func(b *heartbeat) { b.Ended, b.Late, b.Problem = true, late, errorText(err) })
		case <-ctx.Done():
			return nil
		}
	}
}

// keepMeasuring makes the follower ready once it knows the leader's time.
func (f *follower) keepMeasuring(ctx context.Context) {
	leaderTime := func() (now time.Duration, err error) {
		err = f.leader.call(f.timing.Silence/2, timePath, struct{}{}, &now)
		return now, err
	}
	for {
		// If the leader is gone, the heartbeats find out.
		if measured, err := measure(f.clock, leaderTime); err == nil {
			f.update(func(b *heartbeat) {
				if !b.Ready {
					f.best = measured
				}
				f.best, b.Ready = f.best.better(measured), true
				if b.Phase != "" {
					b.Offset = b.Offset.widen(f.first, measured)
				}
			})
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(beatsPerMeasurement * f.timing.Beat):
		}
	}
}

const roundTrips = 8

// offset is how far one clock is ahead of another, give or take Uncertainty.
type offset struct {
	Ahead       time.Duration `json:"ahead"`
	Uncertainty time.Duration `json:"uncertainty"`
}

// measure compares own with the clock that read tells. That was read at some moment of the
// round trip, however uneven its two halves, so the shortest of several bounds it best.
func measure(own clock.Clock, read func() (time.Duration, error)) (offset, error) {
	best := offset{Uncertainty: clock.Forever}
	for range roundTrips {
		sent := own.Now()
		theirs, err := read()
		if err != nil {
			return offset{}, err
		}
		if half := (own.Now() - sent + 1) / 2; half < best.Uncertainty {
			best = offset{Ahead: sent + half - theirs, Uncertainty: half}
		}
	}
	return best, nil
}

// widen keeps the offset, on which recorded times already rest, and covers the drift that a later measurement shows.
// A difference within that one's own uncertainty is no drift: a busy pod has slow round trips.
func (o offset) widen(first, later offset) offset {
	if drift := (later.Ahead - o.Ahead).Abs(); drift > later.Uncertainty {
		o.Uncertainty = max(o.Uncertainty, drift+max(first.Uncertainty, later.Uncertainty))
	}
	return o
}

// better prefers the tighter of two measurements, unless the later one shows drift.
func (o offset) better(later offset) offset {
	if later.Uncertainty < o.Uncertainty || (later.Ahead-o.Ahead).Abs() > later.Uncertainty {
		return later
	}
	return o
}

// ahead is how far one clock of this process is ahead of another.
func ahead(one, other clock.Clock) time.Duration {
	best, _ := measure(one, func() (time.Duration, error) { return other.Now(), nil }) // reading cannot fail
	return best.Ahead
}
