package fault_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

func with(s fault.Step, change func(*fault.Step)) fault.Step {
	change(&s)
	return s
}

func wantRefusal(t *testing.T, err error, start string) {
	t.Helper()
	if err == nil || !strings.HasPrefix(err.Error(), start) {
		t.Errorf("got %v, want a problem that starts %q", err, start)
	}
}

func TestValidate(t *testing.T) {
	for want, s := range map[string]fault.Step{
		"name: ": flush("", 0, 0),
		`type: there is no fault "flsh"; did you mean "flush"`: step("x", "flsh", 0, 0),
		"at: 60s is outside":           flush("x", time.Minute, 0),
		"for: the step would end":      flush("x", 50*second, 11*second),
		"for: the step would last no":  with(flush("x", 0, 0), func(s *fault.Step) { s.For = new(time.Duration) }),
		"recover: ":                    with(flush("x", 0, 0), func(s *fault.Step) { s.Recover = 0 }),
		"shard_of: the step does not":  step("x", "kill-shard", 0, 0),
		"shard: both":                  with(kill("x", 0, 0, 0), func(s *fault.Step) { s.ShardOf = "k7" }),
		"shard: there is no shard -1":  kill("x", -1, 0, 0),
		"lag: the step does not say":   lag("x", 0, 0, 0),
		"lag: 1ms of lag cannot":       lag("x", ms, 0, 0),
		"for: the replica cannot fall": lag("x", 2*second, 0, 2*second),
		"at: the run ends before":      lag("x", 2*second, 57*second, 0),
	} {
		wantRefusal(t, s.Validate(time.Minute), want)
	}
	if err := kill("x", 0, 50*second, 10*second).Validate(time.Minute); err != nil {
		t.Errorf("a step may end with the run: %v", err)
	}
}

func TestPlannedAndNeeds(t *testing.T) {
	for _, c := range []struct {
		step   fault.Step
		to     time.Duration
		evicts bool
		needs  fault.Resources
	}{
		{flush("x", second, 0), second, true, fault.Resources{Cache: true}},
		{with(flush("x", second, 2*second), func(s *fault.Step) { s.ShardOf = "k7" }), 3 * second, true, fault.Resources{Cache: true, CacheKey: true}},
		{kill("x", 0, second, 0), time.Minute, true, fault.Resources{Cache: true, Processes: true}},
		{lag("x", 200*ms, second, 4*second), 5 * second, false, fault.Resources{Database: true}},
	} {
		want := results.PlannedStep{Name: "x", Type: c.step.Type, Span: results.Span{From: second, To: c.to}, Recover: 30 * second, Lag: c.step.Lag, Evicts: c.evicts}
		if got := c.step.Planned(time.Minute); got != want || c.step.Needs() != c.needs {
			t.Errorf("got %+v and %+v, want %+v and %+v", got, c.step.Needs(), want, c.needs)
		}
	}
}

func TestPrepareRefusesOverlaps(t *testing.T) {
	for want, steps := range map[string][]fault.Step{
		`1.at: step "a" acts on the replica until 10s`: {lag("a", 200*ms, 0, 10*second), lag("b", second, 9*second, 5*second)},
		`0.at: step "a" acts on shard 1 until 6s`:      {kill("b", 1, 3*second, second), kill("a", 1, second, 5*second)},
		`1.at: step "a" acts on shard 3 until the end`: {kill("a", 3, second, 0), flush("b", 30*second, 0)},
	} {
		_, err := fault.Prepare(steps, newFake().system())
		wantRefusal(t, err, want)
	}
}

func TestPrepareChecksTheSystem(t *testing.T) {
	byKey := with(flush("x", 0, 0), func(s *fault.Step) { s.ShardOf = "k7" })
	for _, c := range []struct {
		want  string
		step  fault.Step
		spoil func(*fake, *control.System)
	}{
		{"0.shard: there is no shard 4", kill("x", 4, 0, 0), func(*fake, *control.System) {}},
		{"0.type: flush needs the cache's address", byKey, func(_ *fake, s *control.System) { s.Cache = nil }},
		{"0.shard_of: ", byKey, func(_ *fake, s *control.System) { s.CacheKey = nil }},
		{"0.type: kill-shard needs a way to bring back", kill("x", 0, 0, 0), func(_ *fake, s *control.System) { s.Processes = nil }},
		{"0.type: replica-lag needs", lag("x", second, 0, 0), func(_ *fake, s *control.System) { s.Replica = nil }},
		{"0.type: cannot flush shard 0: permission", byKey, func(f *fake, _ *control.System) { f.denied = true }},
		{"0.type: cannot delay the replica: permission", lag("x", second, 0, 0), func(f *fake, _ *control.System) { f.denied = true }},
		{"0.type: cannot read from shard 2", flush("x", 0, 0), func(f *fake, _ *control.System) { f.dead[2] = true }},
		{"0.lag: the replica is already delayed", lag("x", second, 0, 0), func(f *fake, _ *control.System) { f.delay.Length = second }},
	} {
		f := newFake()
		system := f.system()
		c.spoil(f, &system)
		_, err := fault.Prepare([]fault.Step{c.step}, system)
		wantRefusal(t, err, c.want)
		wantChanges(t, f)
	}
}

func TestTheProfileOffersEveryType(t *testing.T) {
	field, _ := reflect.TypeFor[fault.Step]().FieldByName("Type")
	if got, want := field.Tag.Get("enum"), strings.Join(fault.Types(), ","); got != want {
		t.Errorf("the tag has %s, and the table %s", got, want)
	}
}

func TestAFaultOfTheShopSaysWhatToUseElsewhere(t *testing.T) {
	for _, name := range fault.Types() {
		s := step("x", name, 0, 0)
		if err := s.CheckAvailable(fault.Resources{}); s.Needs().Shop && !strings.Contains(fmt.Sprint(err), "only on the reference shop; use ") {
			t.Errorf("%s: %v", name, err)
		}
		if err := s.CheckSimulable(); (err != nil) != s.Needs().Network {
			t.Errorf("%s in a simulation: %v", name, err)
		}
	}
}
