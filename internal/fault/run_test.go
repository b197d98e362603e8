package fault_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

func wantChanges(t *testing.T, f *fake, want ...string) {
	t.Helper()
	if !slices.Equal(f.changes, want) {
		t.Errorf("changes to the system:\n got %q\nwant %q", f.changes, want)
	}
}

func wantProblem(t *testing.T, s results.Step, part string) {
	t.Helper()
	if !strings.Contains(s.Problem, part) {
		t.Errorf("problem %q does not say %q", s.Problem, part)
	}
}

func TestFaultsKeepTheirSchedule(t *testing.T) {
	f := newFake()
	byKey := step("b", "kill-shard", 12*second, 5*second)
	byKey.ShardOf = "k77"
	got := f.run(t, never, flush("wipe", 58*second, 0), byKey, lag("lag", 200*ms, 5*second, 10*second))

	wantChanges(t, f, "5s delay 200ms", "12s kill 1", "15s delay 0s", "17s restart 1",
		"58s flush 0", "58s flush 1", "58s flush 2", "58s flush 3")
	for _, want := range []results.Step{
		{Name: "lag", Began: 5 * second, ConfirmedAt: 5402 * ms, UndoneAt: 15 * second, RecoveredAt: 15001 * ms,
			Asked: "200ms of lag", Measured: "201ms of lag"},
		{Name: "b", Began: 12 * second, ConfirmedAt: 12 * second, UndoneAt: 17 * second, RecoveredAt: 19 * second,
			Asked: "shard 1 dead", Measured: "shard 1 failing reads"},
		{Name: "wipe", Began: 58 * second, ConfirmedAt: 58 * second, UndoneAt: 58 * second, RecoveredAt: 58 * second,
			Asked: "4 shards emptied", Measured: "4 shards emptied (entries before: 4,000)"},
	} {
		want.Confirmed, want.Undone, want.Recovered = true, true, true
		if got[want.Name] != want {
			t.Errorf("\n got %+v\nwant %+v", got[want.Name], want)
		}
	}
}

func TestEveryChangeIsRecordedAsItHappens(t *testing.T) {
	f := newFake()
	plan, err := fault.Prepare([]fault.Step{lag("lag", 200*ms, 5*second, 10*second)}, f.system())
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	err = f.clock.Run(func() {
		plan.Run(f.clock, time.Minute, f.clock.NewEvent(), func(s results.Step) {
			got = append(got, fmt.Sprint(f.clock.Now(), s.Confirmed, s.Undone, s.Recovered))
		})
	})
	want := []string{"5s false false false", "5.402s true false false", "15s true true false", "15.001s true true true"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestSlowPreparationDoesNotDelayInjection(t *testing.T) {
	f := newFake()
	plan, err := fault.Prepare([]fault.Step{flush("wipe", 5*second, 0)}, f.system())
	if err != nil {
		t.Fatal(err)
	}
	f.readTime = 50 * ms
	got, err := f.runPlan(plan, never)
	if s := got["wipe"]; err != nil || s.Began != 5*second || s.UndoneAt != s.ConfirmedAt || !s.Confirmed {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestLengths(t *testing.T) {
	f := newFake()
	got := f.run(t, never, kill("kill", 0, 50*second, 0), onShard(flush("wipe", 10*second, 7*second), 2), kill("inside", 2, 12*second, second))
	wantChanges(t, f, "10s flush 2", "12s kill 2", "13s restart 2", "50s kill 0", "1m0s restart 0")
	for _, s := range got {
		wantClean(t, s)
	}
	if s := got["wipe"]; s.UndoneAt != 17*second || s.RecoveredAt != 17*second {
		t.Errorf("a flush with for should span it: %+v", s)
	}
}

func TestStopUndoesAtOnceAndSkipsTheRest(t *testing.T) {
	f := newFake()
	got := f.run(t, 10*second, kill("kill", 1, 2*second, 30*second), lag("lag", 20*second, 5*second, 50*second), flush("later", 40*second, 0))
	// The lag's first reading is still under way, and must not hold up its undo.
	wantChanges(t, f, "2s kill 1", "5s delay 20s", "10s restart 1", "10s delay 0s")
	wantClean(t, got["kill"])
	if s := got["lag"]; s.Confirmed || !s.Undone || !s.Recovered {
		t.Errorf("got %+v", s)
	}
	wantProblem(t, got["lag"], "the run stopped")
	if _, began := got["later"]; began || f.clock.Now() > 13*second {
		t.Errorf("returned at %v with %+v", f.clock.Now(), got)
	}
}

func TestRecoveryThatNeverComes(t *testing.T) {
	for stopAt, returnsAt := range map[time.Duration]time.Duration{never: 40 * second, 12 * second: 15 * second} {
		f := newFake()
		f.extraLag = func(at time.Duration) time.Duration { return min(max(0, at-9*second), 150*ms) }
		s := f.run(t, stopAt, lag("lag", 200*ms, 5*second, 5*second))["lag"]
		if !s.Confirmed || !s.Undone || s.Recovered || (f.clock.Now()-returnsAt).Abs() > 200*ms {
			t.Errorf("returned at %v, want %v, with %+v", f.clock.Now(), returnsAt, s)
		}
		wantProblem(t, s, "still at least 151ms behind")
	}
}

func TestUndoIsRetried(t *testing.T) {
	f := newFake()
	f.undoFailures = 3
	wantClean(t, f.run(t, never, lag("lag", 200*ms, second, 2*second))["lag"])
	wantChanges(t, f, "1s delay 200ms", "4.5s delay 0s")
}

func TestFailedUndoSaysWhatToRun(t *testing.T) {
	for previous, byHand := range map[control.Delay]string{
		{Length: 30 * ms}:                 "ALTER SYSTEM RESET recovery_min_apply_delay; SELECT pg_reload_conf();",
		{Length: 30 * ms, Override: true}: "ALTER SYSTEM SET recovery_min_apply_delay = '30ms'; SELECT pg_reload_conf();",
	} {
		f := newFake()
		f.delay, f.undoFailures = previous, 1000
		got := f.run(t, never, lag("a", 200*ms, second, 2*second), lag("b", second, 10*second, 5*second), lag("c", second, 20*second, 5*second))
		if s := got["a"]; s.Undone || s.Recovered || !strings.HasSuffix(s.ByHand, byHand) {
			t.Errorf("got %+v", s)
		}
		wantProblem(t, got["a"], "server unreachable")
		// Later steps would take the stuck delay for the setting to restore.
		wantProblem(t, got["b"], `step "a" was not undone`)
		wantProblem(t, got["c"], `step "a" was not undone`)
		wantChanges(t, f, "1s delay 200ms")
	}
}

func TestFaultThatChangesNothingIsNotConfirmed(t *testing.T) {
	for problem, s := range map[string]fault.Step{
		"still answers reads":    kill("x", 1, second, 5*second),
		"still holds the marker": flush("x", second, 0),
		"only 1ms behind":        lag("x", 200*ms, 2*second, 5*second),
	} {
		f := newFake()
		f.noOp = true
		got := f.run(t, never, s)["x"]
		if got.Confirmed || !got.Undone || got.Measured == "" {
			t.Errorf("got %+v", got)
		}
		wantProblem(t, got, problem)
	}
}

func TestLagFromAnotherCauseIsNotTheFault(t *testing.T) {
	for _, c := range []struct {
		problem         string
		from, to, extra time.Duration
	}{
		{"only 1ms behind", 5 * second, 5*second + ms, 300 * ms},
		{"already at least 200ms behind", 0, never, 300 * ms},
		{"far more than was asked", 5 * second, 10 * second, time.Hour},
	} {
		f := newFake()
		f.noOp = true
		f.extraLag = func(at time.Duration) time.Duration {
			if c.from <= at && at < c.to {
				return c.extra
			}
			return 0
		}
		s := f.run(t, never, lag("lag", 200*ms, 5*second, 5*second))["lag"]
		if s.Confirmed || !s.Undone {
			t.Errorf("got %+v", s)
		}
		wantProblem(t, s, c.problem)
	}
}

func TestFailedInjectionIsUndone(t *testing.T) {
	f := newFake()
	f.injectFails = true
	s := f.run(t, never, lag("lag", 200*ms, 2*second, 5*second))["lag"]
	wantChanges(t, f, "2s delay 200ms", "2s delay 0s")
	wantProblem(t, s, "injection failed: timeout")
	if s.Confirmed {
		t.Errorf("got %+v", s)
	}
}

func TestShardThatKeepsItsDataHasNotRecoveredAsAsked(t *testing.T) {
	f := newFake()
	f.keepsData = true
	s := f.run(t, never, kill("kill", 1, second, second))["kill"]
	wantProblem(t, s, "did not return empty")
	if s.Recovered {
		t.Errorf("got %+v", s)
	}
}

func TestStepWaitsForTheLastOneToRecover(t *testing.T) {
	f := newFake()
	got := f.run(t, never, kill("a", 1, second, 4*second), kill("b", 1, 6*second, 3*second))
	wantChanges(t, f, "1s kill 1", "5s restart 1", "7s kill 1", "10s restart 1")
	wantClean(t, got["b"])
	if got["b"].Lag != second {
		t.Errorf("the wait should show as lateness: %+v", got["b"])
	}
}

func TestAnyAcceptedPlanLeavesTheSystemAsItWas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := newFake()
		before := control.Delay{Length: 20 * ms, Override: rapid.Bool().Draw(t, "override")}
		f.delay = before
		var steps []fault.Step
		plan, _ := fault.Prepare(nil, f.system())
		for i := range rapid.IntRange(1, 12).Draw(t, "steps") {
			name := fmt.Sprint("s", i)
			at := time.Duration(rapid.IntRange(0, 100).Draw(t, "at")) * 500 * ms
			length := time.Duration(rapid.IntRange(0, 9).Draw(t, "for")) * second
			s := rapid.SampledFrom([]fault.Step{
				kill(name, i%4, at, length), flush(name, at, length), lag(name, 200*ms, at, length),
				step(name, "pause-replication", at, length),
			}).Draw(t, "step")
			if larger, err := fault.Prepare(append(slices.Clone(steps), s), f.system()); err == nil {
				plan, steps = larger, append(steps, s)
			}
		}
		stopAt := time.Duration(rapid.IntRange(0, 80_000).Draw(t, "stop")) * ms
		got, err := f.runPlan(plan, stopAt)
		if err != nil || f.delay != before || f.paused || f.dead != [4]bool{} {
			t.Fatalf("%v: delay %+v, dead %v after %q", err, f.delay, f.dead, f.changes)
		}
		for _, s := range got {
			if !s.Undone || s.UndoneAt > stopAt+10*ms {
				t.Fatalf("stopped at %v, got %+v", stopAt, s)
			}
		}
	})
}
