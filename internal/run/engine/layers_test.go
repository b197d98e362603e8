package engine

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/system/layers"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const repriced = `
workloads:
  - {name: reads, type: hot-key, key: k1, rate: 100/s}
  - {name: reprice, type: write, top: 1, at: 1s}
assertions: [{metric: stale_window, max: 1s}]
`

// staleUntil is a store whose reads return the original value up to a moment.
func staleUntil(until time.Duration, cache layers.Source) *scripted {
	s := &scripted{behave: func(s *scripted, request *target.Request, reply *target.Reply) bool {
		if request.Write || s.clock.Now() > until {
			return false
		}
		reply.Value, reply.HasValue = append(reply.Value, "49"...), true
		return true
	}}
	s.layers = layers.Sources{Cache: cache, Primary: func(id string) (layers.Content, error) {
		if value, written := s.values[id]; written {
			return layers.Content{Found: true, Texts: []string{value}}, nil
		}
		return layers.Content{Found: true, Texts: []string{"49"}}, nil
	}}
	return s
}

func oldEntry(string) (layers.Content, error) {
	return layers.Content{Found: true, Texts: []string{`{"price": 49, "owner": "anna"}`}, TTL: time.Minute}, nil
}

func afterStaleReads(o outcome) []results.Look {
	return slices.DeleteFunc(slices.Clone(o.Looks), func(l results.Look) bool { return l.Route == "" })
}

func TestProbesFollowStaleReadsEverMoreRarely(t *testing.T) {
	o := staleUntil(time.Hour, oldEntry).run(t, repriced)
	var at []time.Duration
	for _, l := range afterStaleReads(o) {
		at = append(at, l.At.Truncate(time.Second)/time.Second)
		if l.Cache != (results.Layer{Holds: results.HoldsOld, TTL: time.Minute}) || l.Primary.Holds != results.HoldsNew || l.Stale.Text != "49" {
			t.Errorf("%+v", l)
		}
	}
	if !slices.Equal(at, []time.Duration{2, 3, 5, 9}) || o.Looks[0].At >= 0 {
		t.Errorf("probed in seconds %d, and first at %v", at, o.Looks[0].At)
	}
	if bytes.Contains(o.file, []byte("anna")) {
		t.Error("the entry's content is in the recording")
	}
}

func TestNoProbeWithinTheBound(t *testing.T) {
	o := staleUntil(1900*time.Millisecond, oldEntry).run(t, repriced)
	o.expect(t, assertions.Pass, 0.5, 1)
	if len(afterStaleReads(o)) > 0 {
		t.Errorf("%+v", o.Looks)
	}
}

func TestAnExtraReadBringsAProbe(t *testing.T) {
	o := staleUntil(time.Hour, oldEntry).run(t, repriced, "workloads.reads.key=k2")
	if len(afterStaleReads(o)) == 0 {
		t.Errorf("%+v", o.Looks)
	}
}

func TestProbesAreThrottled(t *testing.T) {
	const probedInPreflight = 20
	o := staleUntil(time.Hour, oldEntry).run(t, repriced, "workloads.reprice.top=500")
	probes := afterStaleReads(o)
	for i := 1; i < len(probes); i++ {
		if gap := probes[i].At - probes[i-1].At; gap < probeGap {
			t.Fatalf("two probes came %v apart", gap)
		}
	}
	if len(probes) < 20 || len(o.Looks)-len(probes) != probedInPreflight {
		t.Errorf("%d probes, %d of them after stale reads", len(o.Looks), len(probes))
	}
}

func TestAFailedProbeIsOnlyANote(t *testing.T) {
	down := func(string) (layers.Content, error) { return layers.Content{}, errors.New("it is down") }
	staleUntil(0, down).run(t, repriced).expect(t, assertions.Pass, 0, 0)
	o := staleUntil(5*time.Second, down).run(t, repriced)
	o.expect(t, assertions.Fail, 3.8, 4)
	if strings.Count(strings.Join(o.Notes, "\n"), "it is down") != 2 {
		t.Errorf("want one note from preflight and one from the run: %q", o.Notes)
	}
}
