package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// withStore adds the read route "admin", which sorts first, as the source of truth.
var withStore = []string{
	`target.reads.admin={path: "/a/${id}", value: {json: price}}`,
	"target.writes.price.restore_from=admin", "target.writes.price.seen_by=[product]",
}

// behind acknowledges a write at once and stores it after a delay. The cache shows it for a time.
func behind(stored, cached time.Duration) *scripted {
	cache := map[string]string{}
	return &scripted{behave: func(s *scripted, request *target.Request, reply *target.Reply) bool {
		id, value := string(request.ID), string(request.Value)
		if request.Write {
			cache[id] = value
			s.clock.Go(func() { s.clock.Sleep(stored); s.values[id] = value })
			s.clock.Go(func() { s.clock.Sleep(cached); delete(cache, id) })
			return true
		}
		reply.HasValue = request.Route == 1 && cache[id] != ""
		if reply.HasValue {
			reply.Value = append(reply.Value, cache[id]...)
		}
		return reply.HasValue
	}}
}

func TestASlowWriteBehindIsNotALostWrite(t *testing.T) {
	const source = "workloads: [{name: edit, type: write, top: 3, at: 9s}]\nassertions: [{metric: lost_writes, max: 0}]\n"
	for name, c := range map[string]struct {
		stored, cached time.Duration
		verdict        assertions.Verdict
		says           string
	}{
		"in time":  {5 * time.Second, time.Hour, assertions.Pass, "lost: 0"},
		"too slow": {time.Minute, time.Hour, assertions.Inconclusive, "raise settle"},
		"gone":     {time.Hour, time.Second, assertions.Fail, "lost: 3"},
	} {
		s := behind(c.stored, c.cached)
		o := s.run(t, source, withStore...)
		if r := o.Results[0]; r.Verdict != c.verdict || !strings.Contains(r.Reason, c.says) || o.End.Restored != 3 {
			t.Errorf("%s: %s: %s; %d restored", name, r.Verdict, r.Reason, o.End.Restored)
		}
		if waited := o.Audits[0].Stored.Sent; c.verdict == assertions.Pass && waited > 15*time.Second || o.total.Due != 3 {
			t.Errorf("%s: waited until %v, and counted %d requests", name, waited, o.total.Due)
		}
	}
}

func TestAQueueThatIsStillDrainingIsNotALostWrite(t *testing.T) {
	const source = "workloads: [{name: edit, type: write, top: 10, for: 10s}]\nassertions: [{metric: lost_writes, max: 0}]\n"
	if r := behind(15*time.Second, 0).run(t, source, withStore...).Results[0]; r.Verdict != assertions.Inconclusive || !strings.Contains(r.Reason, "still arriving") {
		t.Errorf("%s: %s", r.Verdict, r.Reason)
	}
}

func TestAReadBackFollowsItsWriteAndCountsNowhereElse(t *testing.T) {
	const source = "personas: {anna: {headers: {Cookie: a}}}\n" +
		"workloads: [{name: edit, type: write, key: k7, at: 1s, personas: [anna], read_back: product}]\nassertions: [{metric: missed_own_writes, max: 0}]\n"
	var followed []target.Request
	s := scripted{behave: func(s *scripted, request *target.Request, reply *target.Reply) bool {
		if request.Write {
			reply.Version = results.Version{Number: 8, Known: true}
		} else if request.Version != 0 {
			followed = append(followed, *request)
		}
		return false
	}}
	o := s.run(t, source, "target.writes.price.version={json: version}", `target.reads.product.path="/p/${id}?v=${version}"`)
	o.expect(t, assertions.Pass, 0, 0)
	w := o.Writes[0]
	if len(followed) != 1 || followed[0].Version != 8 || followed[0].Persona != 1 || string(followed[0].Value) != w.Value.Text || w.ReadBack.Sent != w.Ended {
		t.Errorf("%+v was followed by %+v", w, followed)
	}
	if o.total.Due != 1 || len(o.Sightings) != 1 {
		t.Errorf("%d requests and %d sightings were counted", o.total.Due, len(o.Sightings))
	}
	behind(time.Second, 0).run(t, strings.Replace(source, "read_back: product", "read_back: admin", 1), withStore...).expect(t, assertions.Fail, 1, 1)
}

// Two writes overlap, and the one that is sent and acknowledged first commits last.
func TestOverlappingWritesAreOrderedByVersionAndRestored(t *testing.T) {
	const source = `
workloads:
  - {name: reads, type: hot-key, key: k7, rate: 20/s, read: product}
  - {name: one, type: write, key: k7, at: 1s}
  - {name: two, type: write, key: k7, at: 1100ms}
assertions: [{metric: stale_window, max: 1s}, {metric: lost_writes, max: 0}]
`
	for stays, verdict := range []assertions.Verdict{assertions.Pass, assertions.Fail} {
		var sent []string
		s := scripted{behave: func(s *scripted, request *target.Request, reply *target.Reply) bool {
			if !request.Write || len(sent) == 2 {
				return false
			}
			sent = append(sent, string(request.Value))
			reply.Version = results.Version{Number: int64(10 - len(sent)), Known: true}
			s.clock.Sleep(300 * time.Millisecond)
			s.values["k7"] = sent[stays]
			return true
		}}
		o := s.run(t, source, append([]string{"target.writes.price.version={json: version}"}, withStore...)...)
		if o.Writes[1].Sent >= o.Writes[0].Ended || o.Results[0].Verdict != verdict || o.Results[1].Verdict != verdict || s.values["k7"] != "49" {
			t.Errorf("write %d stays: %+v, %+v; k7 is left at %s", stays, o.Writes, o.Results, s.values["k7"])
		}
	}
}

func TestAWriteThatTimedOutPassesOnlyIfItWasNotStored(t *testing.T) {
	const source = "workloads: [{name: edit, type: write, top: 2, at: 1s}]\nassertions: [{metric: stale_window, max: 1s}]\n"
	for landed, verdict := range map[bool]assertions.Verdict{false: assertions.Pass, true: assertions.Inconclusive} {
		s := scripted{behave: func(s *scripted, request *target.Request, reply *target.Reply) bool {
			switch {
			case string(request.ID) != "k2":
			case request.Write && string(request.Value) != "49":
				reply.Fate, reply.Cause = results.TimedOut, "timeout"
				if landed {
					s.values["k2"] = string(request.Value)
				}
				return true
			case !request.Write && request.Route == 1:
				reply.Value, reply.HasValue = append(reply.Value, "49"...), true
				return true
			}
			return false
		}}
		if r := s.run(t, source, withStore...).Results[0]; r.Verdict != verdict {
			t.Errorf("landed %v: %s: %s", landed, r.Verdict, r.Reason)
		}
	}
}

func TestACachedRouteIsNoSourceOfTruth(t *testing.T) {
	p, err := profile.Parse("p.yaml", []byte(routes+"workloads: [{name: edit, type: write, key: k7}]\nassertions: [{metric: lost_writes, max: 0}]\n"),
		profile.Options{Set: append([]string{"target.writes.price.stored_in=product"}, withStore...)})
	if err != nil {
		t.Fatal(err)
	}
	s := &scripted{clock: &pausable{Virtual: clock.NewVirtual()}, behave: func(_ *scripted, request *target.Request, reply *target.Reply) bool {
		reply.Hit = request.Route == 1
		return false
	}}
	deadlock := s.clock.Run(func() {
		_, err = preflight.Prepare(p, testEnv(p, s.clock, s), run.NewStop(s.clock))
	})
	if deadlock != nil || !strings.Contains(fmt.Sprint(err), "stored_in") {
		t.Error(deadlock, err)
	}
}

func TestAReadBackMustGetWhatItsRouteSends(t *testing.T) {
	const source = routes + "workloads: [{name: edit, type: write, key: k7, read_back: find}]\n"
	const byValue = `target.reads.find={path: "/find?price=${value}", value: {json: price}}`
	for says, set := range map[string][]string{
		"no read route":     nil,
		"extracts no value": {`target.reads.find={path: "/f/${id}"}`},
		"extracts none":     {`target.reads.find={path: "/f/${id}", headers: {At-Least: "${version}"}, value: {json: price}}`},
		"under seen_by":     {byValue},
		"<nil>":             {byValue, "target.writes.price.seen_by=[product]"},
	} {
		if _, err := profile.Parse("p.yaml", []byte(source), profile.Options{Set: set}); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}
