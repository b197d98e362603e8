package fault_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

func sh(script string) command.Line { return command.Line{"sh", "-c", script} }

func byCommands(s fault.Step, run, undo command.Line) fault.Step {
	s.Run, s.Undo = run, undo
	return s
}

func observed(s fault.Step) fault.Step {
	s.Observe = true
	return s
}

func runnerIn(t *testing.T) *command.Runner {
	return &command.Runner{Dir: t.TempDir(), Env: func(string) (string, error) { return "s3cret", nil }}
}

func fileIn(runner *command.Runner, name string) string {
	text, _ := os.ReadFile(filepath.Join(runner.Dir, name))
	return string(text)
}

// notebook is a journal that logs to the fake.
type notebook struct {
	*fake
	full bool
}

func (n notebook) Pending(step string, _ fault.Undo) error {
	if n.full {
		return errors.New("disk full")
	}
	n.log("pending %s", step)
	return nil
}

func (n notebook) Done(step string) { n.log("done %s", step) }

// delegated runs one step without any privilege, while outside changes the system. Commands take no virtual time.
func (f *fake) delegated(t *testing.T, s fault.Step, outside func()) results.Step {
	t.Helper()
	f.denied = true
	system := f.system()
	system.Processes, system.Commands = nil, runnerIn(t)
	plan, err := fault.Prepare([]fault.Step{s}, system)
	if err != nil {
		t.Fatal(err)
	}
	plan.UseJournal(notebook{fake: f})
	var state results.Step
	if err := f.clock.Run(func() {
		f.clock.Go(outside)
		plan.Run(f.clock, time.Minute, f.clock.NewEvent(), func(s results.Step) { state = s })
	}); err != nil {
		t.Fatal(err)
	}
	return state
}

// lagging stands for someone else who delays the replica for a while.
func (f *fake) lagging(from, to time.Duration) func() {
	return func() {
		f.clock.Sleep(from)
		f.delay.Length = 200 * ms
		f.clock.Sleep(to - from)
		f.delay.Length = 0
	}
}

func wantWithin(t *testing.T, what string, got, from, to time.Duration) {
	t.Helper()
	if got < from || got > to {
		t.Errorf("%s at %v, want %v to %v", what, got, from, to)
	}
}

func TestUndoIsSavedBeforeTheInjection(t *testing.T) {
	for full, want := range map[bool][]string{
		false: {"2s pending x", "2s delay 200ms", "7s delay 0s", "7s done x"},
		true:  nil,
	} {
		f := newFake()
		system := f.system()
		plan, err := fault.Prepare([]fault.Step{lag("x", 200*ms, 2*second, 5*second)}, system)
		if err != nil {
			t.Fatal(err)
		}
		plan.UseJournal(notebook{f, full})
		got, err := f.runPlan(plan, never)
		if err != nil || got["x"].Confirmed == full || !got["x"].Undone {
			t.Errorf("got %+v, %v", got, err)
		}
		wantChanges(t, f, want...)
	}
}

func TestFaultThatShowsLateLastsItsFullTime(t *testing.T) {
	f := newFake()
	s := byCommands(lag("x", 200*ms, 2*second, 5*second), sh("true"), sh("true"))
	s.Confirm = 40 * second
	got := f.delegated(t, s, f.lagging(30*second, 37*second))
	wantClean(t, got)
	wantWithin(t, "began", got.Began, 2*second, 2*second)
	wantWithin(t, "confirmed", got.ConfirmedAt, 30*second, 31*second)
	wantWithin(t, "undone", got.UndoneAt, got.ConfirmedAt+5*second, got.ConfirmedAt+5*second)
	wantWithin(t, "recovered", got.RecoveredAt, 37*second, 38*second)
	wantChanges(t, f, "2s pending x", got.UndoneAt.String()+" done x")
}

func TestCommandsThatDoNotDoTheirJob(t *testing.T) {
	for _, c := range []struct {
		problem           string
		run, undo         string
		from, to          time.Duration
		confirmed, undone bool
	}{
		{"succeeded, but no fault showed: the replica is only 1ms behind", "true", "true", 20 * second, 30 * second, false, true},
		{"the run command failed: sh: exit status 1: no such pod", "echo no such pod >&2; false", "true", 2 * second, 5 * second, false, true},
		{"not recovered 30s after the undo", "true", "true", 2 * second, time.Minute, true, true},
		{"not undone after 4 attempts", "true", "exit 1", 2 * second, time.Minute, true, false},
	} {
		f := newFake()
		got := f.delegated(t, byCommands(lag("x", 200*ms, 2*second, 5*second), sh(c.run), sh(c.undo)), f.lagging(c.from, c.to))
		wantProblem(t, got, c.problem)
		if got.Confirmed != c.confirmed || got.Undone != c.undone || c.confirmed && got.Recovered {
			t.Errorf("got %+v", got)
		}
		if !c.undone {
			wantChanges(t, f, "2s pending x")
			if !strings.HasSuffix(got.ByHand, "run: sh -c 'exit 1'") {
				t.Errorf("by hand: %q", got.ByHand)
			}
		}
	}
}

func TestObservedFault(t *testing.T) {
	s := observed(lag("x", 200*ms, 5*second, 20*second))
	s.Recover = 5 * second

	f := newFake()
	got := f.delegated(t, s, f.lagging(12*second, 18*second))
	wantClean(t, got)
	wantWithin(t, "began", got.Began, 11900*ms, 12*second)
	wantWithin(t, "recovered", got.RecoveredAt, 18*second, 18300*ms)
	if got.Lag != 0 || got.UndoneAt != got.RecoveredAt {
		t.Errorf("got %+v", got)
	}
	wantChanges(t, f)

	for problem, span := range map[string][2]time.Duration{
		"not seen between 5s and 25s":    {26 * second, 30 * second},
		"not recovered by itself at 30s": {12 * second, 40 * second},
		"already at least 200ms behind":  {0, 20 * second},
	} {
		f := newFake()
		got := f.delegated(t, s, f.lagging(span[0], span[1]))
		wantProblem(t, got, problem)
		if got.Recovered || !got.Undone {
			t.Errorf("got %+v", got)
		}
		wantChanges(t, f)
	}
}

func TestObservedFlushIsWaitedFor(t *testing.T) {
	f := newFake()
	got := f.delegated(t, observed(onShard(flush("x", 5*second, 20*second), 1)), func() {
		f.clock.Sleep(12 * second)
		clear(f.markers[1])
	})
	wantClean(t, got)
	wantWithin(t, "confirmed", got.ConfirmedAt, 12*second, 12100*ms)
	wantChanges(t, f)
}

func TestShardThatRestartsItself(t *testing.T) {
	f := newFake()
	s := byCommands(kill("x", 1, 5*second, 0), sh("true"), nil)
	s.RestartsItself = true
	got := f.delegated(t, s, func() {
		f.clock.Sleep(6 * second)
		f.upAt[1] = 9 * second
		clear(f.markers[1])
	})
	wantClean(t, got)
	wantWithin(t, "recovered", got.RecoveredAt, 9*second, 9500*ms)
	wantChanges(t, f)
}

func TestDelegationIsValidated(t *testing.T) {
	ok, lasting := sh("true"), lag("x", second, 0, 30*second)
	for want, s := range map[string]fault.Step{
		"run: nothing would end the fault": byCommands(lasting, ok, nil),
		"undo: there is no run":            byCommands(lasting, nil, ok),
		"observe: ":                        observed(byCommands(lasting, ok, ok)),
		"for: the step does not say":       observed(flush("x", 0, 0)),
		"timeout: ":                        with(lasting, func(s *fault.Step) { s.Timeout = second }),
		"confirm: it is the time":          with(lasting, func(s *fault.Step) { s.Confirm = second }),
		"confirm: a fault that shows 31s":  with(byCommands(lasting, ok, ok), func(s *fault.Step) { s.Confirm = 31 * second }),
		"confirm: flush cannot be watched": with(byCommands(flush("x", 0, 0), ok, nil), func(s *fault.Step) { s.Timeout = time.Hour }),
		"restarts_itself: both":            with(byCommands(kill("x", 0, 0, 0), ok, ok), func(s *fault.Step) { s.RestartsItself = true }),
		"run: the step has no command":     step("x", "exec", 0, 0),
		"check: there is nothing":          observed(step("x", "exec", 0, second)),
	} {
		wantRefusal(t, s.Validate(time.Minute), want)
	}
}

func execStep(run, undo, check string, length time.Duration) fault.Step {
	s := byCommands(step("x", "exec", 0, length), sh(run), sh(undo))
	s.Check = sh(check)
	return s
}

func TestCommandsAreCheckedUpFront(t *testing.T) {
	good := execStep("touch down", "rm -f down", "test -e down", 10*second)
	for want, steps := range map[string][]fault.Step{
		`0.undo: the program "no-such-program"`:  {byCommands(good, good.Run, command.Line{"no-such-program"})},
		"0.check: the check succeeds before":     {execStep("true", "true", "true", second)},
		"0.check: the check gave no answer":      {execStep("true", "true", "no-such-program", second)},
		`1.at: step "x" acts on what is checked`: {good, with(good, func(s *fault.Step) { s.At = second })},
	} {
		_, err := fault.Prepare(steps, control.System{Commands: runnerIn(t)})
		wantRefusal(t, err, want)
	}
	_, err := fault.Prepare([]fault.Step{good}, control.System{})
	wantRefusal(t, err, "0.check: it runs a command")
}

func TestRealExec(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	runner := runnerIn(t)
	s := execStep("echo ${env:TOKEN} > down", "rm -f down", "test -e down", 2*second)
	undo := undoMidway(t, control.System{Commands: runner}, s, func() control.System { return control.System{Commands: runner} }, func() bool {
		return fileIn(runner, "down") == "s3cret\n"
	})
	wantRefusal(t, undo.Apply(control.System{}), "it runs a command")
}

func TestSlowRunCommand(t *testing.T) {
	t.Parallel()
	const hang = "touch down; sleep 600"
	for _, c := range []struct {
		timeout time.Duration
		problem string
	}{{0, ""}, {2 * second, "the run command failed: sh did not end within 2s"}} {
		runner := runnerIn(t)
		s := execStep(hang, "rm -f down; echo once >> undone", "test -e down", 30*second)
		s.Timeout = c.timeout
		plan, err := fault.Prepare([]fault.Step{s}, control.System{Commands: runner})
		if err != nil {
			t.Fatal(err)
		}
		var got results.Step
		wall := clock.NewReal()
		stop := wall.NewEvent()
		plan.Run(wall, time.Minute, stop, func(s results.Step) {
			got = s
			if s.Confirmed && c.timeout == 0 {
				stop.Fire()
			}
		})
		if got.Problem != c.problem || got.Confirmed != (c.problem == "") || !got.Recovered || fileIn(runner, "undone") != "once\n" || wall.Now() > 25*second {
			t.Errorf("got %+v after %v", got, wall.Now())
		}
	}
}
