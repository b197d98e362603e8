package fault_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

const (
	ms          = time.Millisecond
	second      = time.Second
	restartTime = 2 * second
)

// fake is a cache of four shards and a replica, in virtual time.
type fake struct {
	clock   *clock.Virtual
	markers [4]map[string]bool
	dead    [4]bool
	upAt    [4]time.Duration
	delay   control.Delay
	paused  bool
	// changes logs every call that changes the system, with its time.
	changes []string

	noOp, keepsData, denied bool
	injectFails             bool
	undoFailures            int
	readTime                time.Duration
	// extraLag is added to a reading that starts at the given time.
	extraLag func(at time.Duration) time.Duration
}

func newFake() *fake {
	f := &fake{clock: clock.NewVirtual(), extraLag: func(time.Duration) time.Duration { return 0 }}
	for shard := range f.markers {
		f.markers[shard] = map[string]bool{}
	}
	return f
}

func (f *fake) system() control.System {
	return control.System{Cache: f, Processes: f, Replica: f, CacheKey: func(id string) (string, error) { return "p:" + id, nil }}
}

func (f *fake) log(format string, args ...any) {
	f.changes = append(f.changes, fmt.Sprintf("%v ", f.clock.Now())+fmt.Sprintf(format, args...))
}

func (f *fake) reach(shard int) error {
	if f.readTime > 0 {
		f.clock.Sleep(f.readTime)
	}
	if f.dead[shard] || f.clock.Now() < f.upAt[shard] {
		return errors.New("connection refused")
	}
	return nil
}

func (f *fake) privilege() error {
	if f.denied {
		return errors.New("permission denied")
	}
	return nil
}

func (f *fake) undoFailure() error {
	f.undoFailures--
	if f.undoFailures >= 0 {
		return errors.New("server unreachable")
	}
	return nil
}

func (f *fake) Shards() (int, error)             { return len(f.dead), nil }
func (f *fake) ShardOf(key string) (int, error)  { return len(key) % len(f.dead), nil }
func (f *fake) Entries(shard int) (int64, error) { return 1000, f.reach(shard) }
func (f *fake) CanFlush(int) error               { return f.privilege() }
func (f *fake) CanDelay() error                  { return f.privilege() }
func (f *fake) Delay() (control.Delay, error)    { return f.delay, nil }

func (f *fake) Plant(shard int, marker string) error {
	err := f.reach(shard)
	f.markers[shard][marker] = err == nil
	return err
}

func (f *fake) Planted(shard int, marker string) (bool, error) {
	err := f.reach(shard)
	return f.markers[shard][marker], err
}

func (f *fake) Flush(shard int) error {
	f.log("flush %d", shard)
	if !f.noOp {
		clear(f.markers[shard])
	}
	return nil
}

func (f *fake) Kill(shard int) error {
	f.log("kill %d", shard)
	f.dead[shard] = !f.noOp
	if !f.noOp && !f.keepsData {
		clear(f.markers[shard])
	}
	return nil
}

func (f *fake) Restart(shard int) error {
	if err := f.undoFailure(); err != nil {
		return err
	}
	f.log("restart %d", shard)
	if f.dead[shard] {
		f.dead[shard], f.upAt[shard] = false, f.clock.Now()+restartTime
	}
	return nil
}

func (f *fake) SetDelay(delay control.Delay) error {
	injecting := delay.Length >= 100*ms
	if !injecting {
		if err := f.undoFailure(); err != nil {
			return err
		}
	}
	f.log("delay %v", delay.Length)
	if !f.noOp {
		f.delay = delay
	}
	if injecting && f.injectFails {
		return errors.New("timeout")
	}
	return nil
}

func (f *fake) Lag(limit time.Duration) (time.Duration, error) {
	lag := min(f.delay.Length+ms+f.extraLag(f.clock.Now()), limit)
	if f.paused {
		lag = limit
	}
	f.clock.Sleep(lag)
	return lag, nil
}

func (f *fake) CanMeasure() error     { return nil }
func (f *fake) CanPause() error       { return f.privilege() }
func (f *fake) Paused() (bool, error) { return f.paused, nil }

func (f *fake) SetPaused(paused bool) error {
	f.log("paused %v", paused)
	f.paused = paused && !f.noOp
	return nil
}

const never = clock.Forever

// run carries out the steps in a run of a minute, and returns each one's last state.
func (f *fake) run(t testing.TB, stopAt time.Duration, steps ...fault.Step) map[string]results.Step {
	t.Helper()
	plan, err := fault.Prepare(steps, f.system())
	if err != nil {
		t.Fatal(err)
	}
	states, err := f.runPlan(plan, stopAt)
	if err != nil {
		t.Fatal(err)
	}
	return states
}

func (f *fake) runPlan(plan *fault.Plan, stopAt time.Duration) (map[string]results.Step, error) {
	states := map[string]results.Step{}
	return states, f.clock.Run(func() {
		stop := f.clock.NewEvent()
		if stopAt != never {
			f.clock.Go(func() { f.clock.Sleep(stopAt); stop.Fire() })
		}
		plan.Run(f.clock, time.Minute, stop, func(s results.Step) { states[s.Name] = s })
	})
}

// step builds a step whose length of 0 leaves "for" out.
func step(name, kind string, at, length time.Duration) fault.Step {
	s := fault.Step{Name: name, Type: kind, At: at}
	s.SetDefaults()
	if length != 0 {
		s.For = &length
	}
	return s
}

func kill(name string, shard int, at, length time.Duration) fault.Step {
	return onShard(step(name, "kill-shard", at, length), shard)
}

func onShard(s fault.Step, shard int) fault.Step {
	s.Shard = new(fault.Shard(shard))
	return s
}

func flush(name string, at, length time.Duration) fault.Step { return step(name, "flush", at, length) }

func lag(name string, lag, at, length time.Duration) fault.Step {
	s := step(name, "replica-lag", at, length)
	s.Lag = lag
	return s
}

func wantClean(t testing.TB, s results.Step) {
	t.Helper()
	if !s.Confirmed || !s.Undone || !s.Recovered || s.Problem != "" || s.Asked == "" || s.Measured == "" {
		t.Errorf("want a step that was confirmed, undone and recovered, got %+v", s)
	}
}
