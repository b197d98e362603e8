package fleet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/engine"
)

const (
	// measureEvery is in beats.
	measureEvery = 8
	// largestBacklog is of the recording that the leader has not yet taken.
	largestBacklog = 64 << 20
)

// follower is any pod but the leader. One task beats, one measures the clock, and one does the work.
type follower struct {
	*node
	leader peer
	// orders and phases carry the leader's word to the work, and wake has the next beat go at once.
	orders chan engine.Assignment
	phases chan phase
	wake   chan struct{}

	mu sync.Mutex
	// state.Lines is the whole backlog.
	state beat
	stop  *engine.Stop
	// best is the offset for the next phase, and first is what the current one began with.
	best, first offset
	reach       string
}

type phase struct {
	name engine.Phase
	// zero is on this pod's clock.
	zero time.Duration
	stop *engine.Stop
}

func newFollower(n *node) *follower {
	return &follower{
		node: n, leader: n.dial(n.Leader), state: beat{Index: n.Index, Self: n.self, Name: n.name}, stop: engine.NewStop(n.clock),
		orders: make(chan engine.Assignment, 1), phases: make(chan phase, 1), wake: make(chan struct{}, 1),
	}
}

// follow returns nil once the leader has dismissed this pod. It sends no load after it has returned.
func (f *follower) follow(ctx context.Context) error {
	defer f.leader.client.CloseIdleConnections()
	working, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer f.tell(func(*beat) { f.stop.Fire("the leader is gone") })
	defer context.AfterFunc(ctx, func() {
		f.tell(func(b *beat) {
			b.Stop = toldToEnd(f.Index)
			f.stop.Fire(b.Stop)
		})
	})()
	go func() {
		if err := f.work(working); err != nil && working.Err() == nil {
			f.Log(f.forUser(err))
			f.tell(func(b *beat) { b.Refusal = f.forUser(err) })
		}
	}()
	return f.keepBeating(ctx)
}

// tell changes the state, and has the leader hear of it soon.
func (f *follower) tell(change func(*beat)) {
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

func (f *follower) reachYAML() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.reach
}

func (f *follower) keepBeating(ctx context.Context) error {
	var cause error
	for deadline := f.clock.Now() + f.timing.Start; ; {
		b := f.nextBeat()
		var w word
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
			f.obey(b, w)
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

func (f *follower) nextBeat() beat {
	f.mu.Lock()
	defer f.mu.Unlock()
	b := f.state
	if len(b.Lines) > chunk {
		if more := bytes.IndexByte(b.Lines[chunk:], '\n') + 1; chunk+more < len(b.Lines) {
			b.Lines, b.Ended = b.Lines[:chunk+more], false
		}
	}
	return b
}

func (f *follower) obey(sent beat, w word) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := &f.state
	s.Leader, s.From, s.Lines = w.Leader, s.From+int64(len(sent.Lines)), s.Lines[len(sent.Lines):]
	if w.Orders != nil && !s.HasOrders {
		s.HasOrders = true
		f.orders <- *w.Orders
	}
	// The leader begins a phase only once it has all of the one before.
	if w.Phase != s.Phase && f.Index < f.Spec.Workers {
		s.Phase, s.From, s.Lines, s.Ended, s.Offset = w.Phase, 0, nil, false, f.best
		f.first, f.stop = f.best, engine.NewStop(f.clock)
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
	f.tell(func(b *beat) {
		if len(b.Lines) > largestBacklog {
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
	_, reach, err := p.ConnectionsYAML()
	if err != nil {
		return err
	}
	onlyDeputy := f.Index >= f.Spec.Workers
	f.tell(func(b *beat) { f.reach, b.Ready = reach, onlyDeputy })
	if onlyDeputy {
		return nil
	}
	var orders engine.Assignment
	select {
	case orders = <-f.orders:
	case <-ctx.Done():
		return nil
	}
	access := f.access()
	access.Say, access.ShopAt = f.Log, orders.ShopAt
	world, err := connect.Open(ctx, p, access)
	if err != nil {
		return err
	}
	defer world.Close()
	share, err := engine.Follow(p, world, orders)
	if err != nil {
		return err
	}
	go f.keepMeasuring(ctx)
	for {
		select {
		case next := <-f.phases:
			late, err := share.Run(next.name, next.zero+ahead(world.Clock, f.clock), f, next.stop)
			f.tell(func(b *beat) { b.Ended, b.Late, b.Problem = true, late, words(err) })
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
		// If the leader is gone, the beats find out.
		if measured, err := measure(f.clock, leaderTime); err == nil {
			f.tell(func(b *beat) {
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
		case <-time.After(measureEvery * f.timing.Beat):
		}
	}
}
