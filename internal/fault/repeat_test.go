package fault_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/results"
)

func repeated(s fault.Step, every time.Duration, times int) fault.Step {
	s.Every, s.Times = every, times
	return s
}

func (f *fake) runRepeated(t *testing.T, stopAt time.Duration, steps ...fault.Step) map[string]results.Step {
	t.Helper()
	unrolled, err := fault.Unroll(steps, time.Minute, f.system())
	if err != nil {
		t.Fatal(err)
	}
	return f.run(t, stopAt, unrolled...)
}

func TestEachRepetitionIsConfirmedAndUndone(t *testing.T) {
	f := newFake()
	got := f.runRepeated(t, never, repeated(lag("flap", 200*ms, 5*second, 2*second), 20*second, 0))
	wantChanges(t, f, "5s delay 200ms", "7s delay 0s", "25s delay 200ms", "27s delay 0s", "45s delay 200ms", "47s delay 0s")
	for n := 1; n <= 3; n++ {
		wantClean(t, got[fmt.Sprint("flap#", n)])
	}
}

func TestARollTakesEachShardInTurn(t *testing.T) {
	for times, want := range map[int]string{0: "0123", 2: "01", 6: "012301"} {
		f := newFake()
		f.runRepeated(t, never, repeated(kill("roll", fault.Each, second, second), 8*second, times))
		var killed string
		for _, change := range f.changes {
			_, shard, _ := strings.Cut(change, "kill ")
			killed += shard
		}
		if killed != want {
			t.Errorf("times %d killed the shards %s, want %s", times, killed, want)
		}
	}
}

func TestARollWaitsForTheLastShard(t *testing.T) {
	// A shard takes 2s to come back, which every does not allow for.
	got := newFake().runRepeated(t, never, repeated(kill("roll", fault.Each, second, second), 1500*ms, 0))
	for n := 2; n <= 4; n++ {
		last, next := got[fmt.Sprint("roll#", n-1)], got[fmt.Sprint("roll#", n)]
		wantClean(t, next)
		if next.Began < last.RecoveredAt || next.Lag != 0 || next.UndoneAt-next.Began != second {
			t.Errorf("%+v follows %+v", next, last)
		}
	}
}

func TestARollEndsAtAShardThatDoesNotRecover(t *testing.T) {
	f := newFake()
	roll := repeated(kill("roll", fault.Each, second, second), 8*second, 0)
	roll.Recover = restartTime / 2
	got := f.runRepeated(t, never, roll)
	wantChanges(t, f, "1s kill 0", "2s restart 0")
	wantProblem(t, got["roll#2"], `not injected: the recovery from "roll#1" was not confirmed`)
	wantProblem(t, got["roll#4"], "not injected")
}

func TestStopEndsARoll(t *testing.T) {
	f := newFake()
	f.runRepeated(t, 9500*ms, repeated(kill("roll", fault.Each, second, second), 8*second, 0))
	wantChanges(t, f, "1s kill 0", "2s restart 0", "9s kill 1", "9.5s restart 1")
}

func TestMistakesInARepetition(t *testing.T) {
	for _, c := range []struct {
		step fault.Step
		want string
	}{
		{repeated(flush("a", 0, 0), 0, 3), "times: the step does not say how far apart"},
		{kill("a", fault.Each, 0, second), "shard: the step does not say how far apart"},
		{repeated(flush("a", 0, 0), 10*ms, 3), "every: a fault cannot be confirmed"},
		{repeated(flush("a", 0, 0), second, -1), "times: -1 is out of range"},
		{repeated(kill("a", 0, 0, 0), 5*second, 2), "for: the fault must end"},
		{repeated(kill("a", 0, 0, 5*second), 5*second, 2), "every: it counts from one start"},
		{repeated(kill("a", 0, 0, 11*second), 25*second, 3), "times: only 2 fit"},
		{repeated(flush("a", 0, 0), 20*second, 4), "times: only 3 fit"},
		{repeated(kill("a", 0, 0, 10*second), 25*second, 3), "<nil>"},
	} {
		got := fmt.Sprint(c.step.Validate(time.Minute))
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestPreflightNamesTheStepThatRepeats(t *testing.T) {
	system := newFake().system()
	_, err := fault.Unroll([]fault.Step{repeated(kill("roll", fault.Each, 0, second), 25*second, 0)}, time.Minute, system)
	if !strings.HasPrefix(fmt.Sprint(err), "0.every: the cache has 4 shards, and only 3 turns fit") {
		t.Errorf("got %v", err)
	}
	steps, _ := fault.Unroll([]fault.Step{repeated(flush("a", 0, 0), 5*second, 3), repeated(kill("b", 9, 20*second, second), 5*second, 3)}, time.Minute, system)
	_, err = fault.Prepare(steps, system)
	if fmt.Sprint(err) != "1.shard: there is no shard 9; the cache has 4, so use 0 to 3" {
		t.Errorf("got %v", err)
	}
}
