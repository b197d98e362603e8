package engine

import (
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// failingBetween answers 503 to reads in the given spans.
func failingBetween(spans ...results.Span) *scripted {
	return &scripted{behave: func(s *scripted, request *target.Request, reply *target.Reply) bool {
		for _, span := range spans {
			if now := s.clock.Now(); !request.Write && now >= span.From && now < span.To {
				reply.Fate, reply.Status, reply.Cause = results.Unexpected, 503, target.StatusCause(503)
			}
		}
		return reply.Status != 0
	}}
}

const abortRule = "abort: [{metric: error_ratio, max: 50%, for: 3s}]\n"

func TestAnAbortRuleStopsTheLoadAndRestores(t *testing.T) {
	s := failingBetween(results.Span{From: 4100 * time.Millisecond, To: time.Hour})
	o := s.run(t, priceChange+abortRule)
	if o.Verdict != assertions.Fail || o.End.At.Round(time.Second) != 7*time.Second || s.values["k7"] != "49" ||
		!strings.Contains(o.End.Stopped, "error_ratio was 100%, past the abort limit of 50% for 3s") {
		t.Errorf("%s, ended as %+v, k7 at %s", o.Verdict, o.End, s.values["k7"])
	}
}

func TestAnAbortRuleLetsShorterSpellsPass(t *testing.T) {
	s := failingBetween(results.Span{From: 3100 * time.Millisecond, To: 5100 * time.Millisecond}, results.Span{From: 6100 * time.Millisecond, To: 8100 * time.Millisecond})
	if o := s.run(t, priceChange+abortRule); o.End.Stopped != "" {
		t.Errorf("ended as %+v", o.End)
	}
}

// coldUntil misses before the given time and hits after it.
func coldUntil(warm time.Duration) *scripted {
	return &scripted{behave: func(s *scripted, _ *target.Request, reply *target.Reply) bool {
		reply.HitField, reply.Hit = true, s.clock.Now() >= warm
		return false
	}}
}

func TestBoundsIgnoreTheWarmUp(t *testing.T) {
	const profile = steadyReads + "assertions: [{metric: hit_ratio, min: 99%, every: 1s}]\n"
	for _, c := range []struct {
		warmUp  string
		verdict assertions.Verdict
		lasted  time.Duration
		due     int64
	}{
		{"30s", assertions.Pass, 30 * time.Second, 1000},
		{"15s", assertions.Fail, 15 * time.Second, 1000},
		{"{until_hit_ratio: 95%}", assertions.Pass, 23 * time.Second, 1000},
		{"{until_hit_ratio: 95%, for: 10s}", assertions.Inconclusive, 10 * time.Second, 0},
	} {
		o := coldUntil(20*time.Second).run(t, profile, "warm_up="+c.warmUp, "target.reads.product.hit={header: X-Cache, equals: HIT}")
		if o.Verdict != c.verdict || o.Plan.WarmUp.Lasted.Round(time.Second) != c.lasted || o.total.Due != c.due {
			t.Errorf("%s: %s after %v, with %d due: %s", c.warmUp, o.Verdict, o.Plan.WarmUp.Lasted, o.total.Due, o.End.Stopped)
		}
	}
}

func TestAbortRulesHoldDuringTheWarmUp(t *testing.T) {
	o := failingBetween(results.Span{From: time.Second, To: time.Hour}).run(t, steadyReads+abortRule+"warm_up: 1h\n")
	if o.Verdict != assertions.Fail || o.total.Due != 0 || !strings.Contains(o.End.Stopped, "during the warm-up") {
		t.Errorf("%s, ended as %+v", o.Verdict, o.End)
	}
}
