package engine

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/system/layers"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const routes = `
duration: 10s
target:
  url: http://127.0.0.1:1
  reads:
    product: {path: "/p/${id}", value: {json: price}}
  writes:
    price: {path: "/p/${id}", body: '{"price": ${value}}', restore_from: product}
keys: {count: 1000, format: "k${n}"}
`

// scripted is a store in virtual time that answers in a millisecond, unless told otherwise.
type scripted struct {
	clock  *pausable
	stop   *run.Stop
	values map[string]string
	layers layers.Sources
	// behave may delay a request or set its reply. It returns false to have the store answer.
	behave        func(s *scripted, request *target.Request, reply *target.Reply) bool
	reads, writes int
}

// pausable is a virtual clock on which the whole process can stand still.
type pausable struct {
	*clock.Virtual
	pause results.Span
}

func (p *pausable) Sleep(d time.Duration) {
	p.Virtual.Sleep(d)
	if p.Now() >= p.pause.From && p.Now() < p.pause.To {
		p.Virtual.Sleep(p.pause.To - p.Now())
	}
}

func (s *scripted) Do(request *target.Request, reply *target.Reply) {
	reply.Reset()
	if request.Write {
		s.writes++
	} else {
		s.reads++
	}
	if s.behave != nil && s.behave(s, request, reply) {
		return
	}
	s.clock.Sleep(time.Millisecond)
	if request.Write {
		s.values[string(request.ID)] = string(request.Value)
		return
	}
	value, changed := s.values[string(request.ID)]
	if !changed {
		value = "49"
	}
	reply.Value, reply.HasValue = append(reply.Value, value...), true
}

func (*scripted) Close() {}

type outcome struct {
	*results.Recording
	assertions.Judgement
	total results.Counts
	left  run.Leftovers
	file  []byte
}

func (s *scripted) run(t *testing.T, source string, set ...string) outcome {
	t.Helper()
	p, err := profile.Parse("p.yaml", []byte(routes+source), profile.Options{Set: set})
	if err != nil {
		t.Fatal(err)
	}
	if s.clock == nil {
		s.clock = &pausable{}
	}
	s.clock.Virtual, s.values = clock.NewVirtual(), map[string]string{}
	s.stop = run.NewStop(s.clock)
	var file bytes.Buffer
	var o outcome
	deadlock := s.clock.Run(func() {
		env := testEnv(p, s.clock, s)
		env.Layers = s.layers
		o.left, err = prepareAndRun(p, env, &file, s.stop, Options{})
	})
	if deadlock != nil || err != nil {
		t.Fatal(deadlock, err)
	}
	o.judge(t, p, file.Bytes())
	return o
}

// judge fills in what follows from a run's recording.
func (o *outcome) judge(t *testing.T, p *profile.Profile, file []byte) {
	t.Helper()
	recording, err := results.Read(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	o.file, o.Recording, o.Judgement = file, recording, assertions.Judge(recording, p.Assertions)
	for _, cell := range o.Cells {
		o.total.Add(cell.Counts)
	}
}

func (o outcome) expect(t *testing.T, verdict assertions.Verdict, low, high float64) {
	t.Helper()
	r := o.Results[0]
	if r.Verdict != verdict || r.Observed == nil || *r.Observed < low || *r.Observed > high {
		t.Errorf("want %s with %v to %v, got %s: %s %q", verdict, low, high, r.Verdict, r.Reason, r.Evidence)
	}
}

const steadyReads = "workloads: [{name: reads, type: zipf, rate: 100/s, arrivals: even}]\n"

func TestAFrozenServerShowsInTheLatencyOfEveryRequestThatWasDue(t *testing.T) {
	s := scripted{behave: func(s *scripted, _ *target.Request, _ *target.Reply) bool {
		if now := s.clock.Now(); now >= 4*time.Second && now < 6*time.Second {
			s.clock.Sleep(6*time.Second - now)
		}
		return false
	}}
	o := s.run(t, steadyReads+"assertions: [{metric: latency, percentile: 99, max: 100ms}]")
	o.expect(t, assertions.Fail, 1.85, 1.95)
	if o.total.Due != 1000 || o.total.Sent != 1000 {
		t.Errorf("a slow target lowered the load: %+v", o.total)
	}
}

func TestDropsBehindASlowTargetAreCountedAndAreItsOwn(t *testing.T) {
	s := scripted{behave: func(s *scripted, _ *target.Request, _ *target.Reply) bool {
		s.clock.Sleep(99 * time.Millisecond)
		return false
	}}
	o := s.run(t, steadyReads+"assertions: [{metric: error_ratio, max: 1%}]", "workloads.reads.rate=1000/s", "target.max_in_flight=10")
	o.expect(t, assertions.Fail, 0.89, 0.91)
	if o.total.Due != 10_000 || o.total.Sent+o.total.Dropped != 10_000 {
		t.Errorf("got %+v", o.total)
	}
}

func TestSlowRepliesAreNotClampedAndTimeoutsAreCounted(t *testing.T) {
	s := scripted{behave: func(s *scripted, _ *target.Request, reply *target.Reply) bool {
		if s.reads%10 == 0 {
			s.clock.Sleep(2 * time.Second)
			reply.Fate = results.TimedOut
		}
		s.clock.Sleep(5 * time.Second)
		return reply.Fate == results.TimedOut
	}}
	o := s.run(t, steadyReads+"assertions: [{metric: latency, percentile: 50, max: 3s}]", "target.timeout=7s")
	o.expect(t, assertions.Fail, 4.99, 5.05)
	if o.total.Timeouts != 100 {
		t.Errorf("got %+v", o.total)
	}
}

func TestTheGeneratorsOwnPauseIsNeverBlamedOnTheTarget(t *testing.T) {
	for _, bound := range []string{"{metric: latency, percentile: 100, max: 100ms}", "{metric: error_ratio, max: 0.1%}"} {
		s := scripted{clock: &pausable{pause: results.Span{From: 4*time.Second + 500*time.Microsecond, To: 8 * time.Second}}}
		o := s.run(t, steadyReads+"assertions: ["+bound+"]", "workloads.reads.rate=1000/s", "target.max_in_flight=10")
		if o.Verdict != assertions.Inconclusive || o.total.Dropped != 0 || o.total.Lost == 0 {
			t.Errorf("%s: %s with %+v", bound, o.Verdict, o.total)
		}
	}
}

const priceChange = `
workloads:
  - {name: reads, type: hot-key, key: k7, rate: 100/s, arrivals: even}
  - {name: change, type: write, key: k7, at: 2s}
assertions: [{metric: stale_window, max: 1s}]
`

func TestTheRunWaitsForTheBoundOfALateWrite(t *testing.T) {
	o := new(scripted).run(t, priceChange, "workloads.change.at=9.9s", "assertions.0.max=30s")
	o.expect(t, assertions.Pass, 0, 0)
	if o.End.ClosingReads == 0 {
		t.Errorf("got %+v", o.End)
	}
}

func TestAKeysWritesGoOneAtATimeWithUniqueValues(t *testing.T) {
	s := scripted{behave: func(s *scripted, request *target.Request, _ *target.Reply) bool {
		if request.Write {
			s.clock.Sleep(15 * time.Millisecond)
		}
		return false
	}}
	o := s.run(t, priceChange, "workloads.change.rate=50/s", "target.writes.price.values={min: 1, max: 600}")
	seen := map[results.Value]bool{{Text: "49"}: true}
	for i, w := range o.Writes {
		if seen[w.Value] || i > 0 && w.Sent < o.Writes[i-1].Ended {
			t.Fatalf("write %+v repeats a value or overlaps", w)
		}
		seen[w.Value] = true
	}
	if len(o.Writes) < 300 {
		t.Errorf("only %d writes", len(o.Writes))
	}
}

func TestAfterAnUncertainWriteAKeyTakesNoMoreAndIsRestored(t *testing.T) {
	for status, want := range map[int]string{503: "uncertain 1 1", 409: "refused 8 1"} {
		s := scripted{behave: func(s *scripted, request *target.Request, reply *target.Reply) bool {
			if request.Write && s.writes == 1 {
				reply.Fate, reply.Status, reply.Cause = results.Unexpected, status, target.StatusCause(status)
			}
			return reply.Status != 0
		}}
		o := s.run(t, priceChange, "workloads.change.rate=1/s", "workloads.change.arrivals=even")
		if got := fmt.Sprint(o.Writes[0].Outcome, " ", len(o.Writes), o.End.Restored); got != want {
			t.Errorf("status %d: got %q, want %q", status, got, want)
		}
	}
}

func TestAFailedRestoreIsALeftover(t *testing.T) {
	s := scripted{behave: func(s *scripted, request *target.Request, reply *target.Reply) bool {
		if request.Write && s.writes > 1 {
			reply.Fate, reply.Cause = results.Failed, "connection refused"
		}
		return reply.Cause != ""
	}}
	o := s.run(t, priceChange)
	if want := `"k7" was not restored; set "k7" back to "49"`; !o.left.Any() || !strings.Contains(o.left.Error(), want) || len(o.End.Unrestored) != 1 {
		t.Errorf("got %v", o.left)
	}
}

func TestAStoppedRunRestoresAndDoesNotPass(t *testing.T) {
	s := scripted{behave: func(s *scripted, _ *target.Request, _ *target.Reply) bool {
		if s.clock.Now() > 5*time.Second {
			s.stop.Fire("interrupted")
		}
		return false
	}}
	o := s.run(t, priceChange)
	if o.Verdict != assertions.Inconclusive || o.End.Stopped != "interrupted" || o.End.At > 5100*time.Millisecond || s.values["k7"] != "49" {
		t.Errorf("%s, ended as %+v, k7 at %s", o.Verdict, o.End, s.values["k7"])
	}
}

func TestAClosedLoopKeepsItsConnectionsBusy(t *testing.T) {
	o := new(scripted).run(t, "workloads: [{name: reads, type: zipf, rate: max, connections: 3, at: 1s, for: 2s}]")
	if o.total.Sent != 6000 || o.Verdict != assertions.Pass {
		t.Errorf("%s with %+v", o.Verdict, o.total)
	}
}

func TestOneSeedGivesOneRecording(t *testing.T) {
	record := func(seed string) []byte {
		return new(scripted).run(t, priceChange, "workloads.reads.arrivals=poisson", "workloads.change.rate=5/s", "seed="+seed).file
	}
	if first := record("1"); !bytes.Equal(first, record("1")) || len(first) == len(record("2")) {
		t.Error("the recording must follow from the seed alone")
	}
}
