package fault_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

// byCommandsAlone runs a step in virtual time, on a system of which cachedrill can reach nothing.
func byCommandsAlone(t *testing.T, s fault.Step) (results.Step, []string) {
	t.Helper()
	plan, err := fault.Prepare([]fault.Step{s}, control.System{Commands: runnerIn(t)})
	if err != nil {
		t.Fatal(err)
	}
	states, err := newFake().runPlan(plan, never)
	if err != nil {
		t.Fatal(err)
	}
	return states[s.Name], append(s.Warnings(), plan.Warnings()...)
}

func TestACheckConfirmsAFaultOfAnyType(t *testing.T) {
	t.Parallel()
	for _, kind := range fault.Types() {
		s := step("x", kind, second, 300*ms)
		s.Lag, s.Run, s.Undo, s.Check = 100*ms, sh("touch on"), sh("rm -f on"), sh("test -e on")
		got, _ := byCommandsAlone(t, s)
		wantClean(t, got)
		if planned := s.Planned(time.Minute); planned.Type != kind || kind == "flush" && !planned.Evicts {
			t.Errorf("%s lost its effects: %+v", kind, planned)
		}
	}
}

func TestAFaultThatIsOverAtOnceNeedsNoUndo(t *testing.T) {
	t.Parallel()
	const counterRose = `n=$(cat flushes 2>/dev/null || echo 7); echo $n; [ -n "$CACHEDRILL_BEFORE" ] && [ "$n" -gt "$CACHEDRILL_BEFORE" ]`
	for _, kind := range []string{"exec", "flush", "failover"} {
		for run, problem := range map[string]string{"echo 8 >flushes": "", "echo 7 >flushes": "the check still fails"} {
			s := step("x", kind, second, 0)
			s.Run, s.Check, s.Confirm = sh(run), sh(counterRose), 300*ms
			got, warnings := byCommandsAlone(t, s)
			wantProblem(t, got, problem)
			if got.Confirmed != (problem == "") || !got.Undone || !got.Recovered || len(warnings) > 0 {
				t.Errorf("%s by %q: got %+v, %q", kind, run, got, warnings)
			}
			if planned := s.Planned(time.Minute); planned.Span.To != second || kind != "failover" && !planned.Evicts {
				t.Errorf("%s is planned as %+v", kind, planned)
			}
		}
	}
}

func TestAFaultThatNothingCanShowIsNotConfirmed(t *testing.T) {
	t.Parallel()
	blindLag, alreadyTrue := byCommands(lag("x", 100*ms, second, second), sh("true"), sh("true")), byCommands(flush("x", second, 0), sh("true"), nil)
	alreadyTrue.Check = sh("true")
	for _, c := range []struct {
		step             fault.Step
		warning, problem string
	}{
		{blindLag, "has no check", "no check command"},
		{byCommands(flush("x", second, 0), sh("true"), nil), "has no check", "no check command"},
		{byCommands(step("x", "exec", second, 0), sh("true"), nil), "once the fault has happened", "no check command"},
		{alreadyTrue, "succeeds already", "not injected: the check succeeds before the fault"},
	} {
		got, warnings := byCommandsAlone(t, c.step)
		wantProblem(t, got, c.problem)
		if got.Confirmed || len(warnings) != 1 || !strings.Contains(warnings[0], c.warning) {
			t.Errorf("%s: got %+v, %q", c.step.Type, got, warnings)
		}
	}
}

func TestAConfirmationGetsOneWholeTryBeforeTheUndo(t *testing.T) {
	for _, c := range []struct {
		readTime time.Duration
		noOp     bool
		undone   string
		problem  string
	}{
		{readTime: 300 * ms, undone: "5.3s"},
		{readTime: 300 * ms, noOp: true, problem: "still answers reads"},
		{readTime: time.Minute, undone: "7.1s", problem: "no measurement finished in time"},
	} {
		f := newFake()
		system := f.system()
		system.Cache, f.noOp = slowOnceArmed{f, c.readTime / 2}, c.noOp
		plan, err := fault.Prepare([]fault.Step{kill("x", 1, 5*second, 100*ms)}, system)
		if err != nil {
			t.Fatal(err)
		}
		got, _ := f.runPlan(plan, never)
		wantProblem(t, got["x"], c.problem)
		if got["x"].Confirmed != (c.problem == "") {
			t.Errorf("got %+v", got["x"])
		}
		if !c.noOp {
			wantChanges(t, f, "5s kill 1", c.undone+" restart 1")
		}
	}
}

// slowOnceArmed is a cache whose reads are slow from the time of the step.
type slowOnceArmed struct {
	*fake
	delay time.Duration
}

func (s slowOnceArmed) Planted(shard int, marker string) (bool, error) {
	if s.clock.Now() >= 5*second && s.clock.Now() < 6*second {
		s.clock.Sleep(s.delay)
	}
	return s.fake.Planted(shard, marker)
}

// The check reads the state at once and answers late, as on a machine that stalls. Its first answer is thus from before the fault.
func TestACheckFromBeforeTheFaultIsNotTheLastWord(t *testing.T) {
	t.Parallel()
	s := byCommands(step("x", "exec", 0, 10*ms), sh("until [ -e looked ]; do sleep 0.01; done; touch on"), sh("rm -f on started"))
	s.Check = sh(`[ -e on ] && exit; [ -n "$CACHEDRILL_BEFORE" ] || { echo armed; exit 1; }; [ -e looked ] || { touch looked; sleep 0.3; }; exit 1`)
	plan, err := fault.Prepare([]fault.Step{s}, control.System{Commands: runnerIn(t)})
	if err != nil {
		t.Fatal(err)
	}
	var got results.Step
	c := clock.NewReal()
	plan.Run(c, time.Minute, c.NewEvent(), func(s results.Step) { got = s })
	wantClean(t, got)
}
