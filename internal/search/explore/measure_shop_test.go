//go:build !race

package explore_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/runner/trials"
	"github.com/cachedrill/cachedrill/internal/search/explore"
)

const measuredTraffic = "{name: visitors, type: zipf, rate: 500/s}, {name: editor, type: write, top: 4}"

func measuredProfile(t *testing.T, shop, workloads string) *profile.Profile {
	t.Helper()
	stale := ""
	if strings.Contains(workloads, "type: write") {
		stale = ", {metric: stale_window, max: 1s}"
	}
	text := fmt.Sprintf("duration: 10s\nshop: {%s}\nkeys: {count: 2000, format: \"k${n}\"}\nworkloads: [%s]\nassertions: [{metric: error_ratio, max: 1%%}%s]\n", shop, workloads, stale)
	p, err := profile.Parse("measured.yaml", []byte(text), profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func allowanceOf(t *testing.T, p *profile.Profile) *explore.Allowance {
	t.Helper()
	allowance, err := explore.NewAllowance(p)
	if err != nil {
		t.Fatal(err)
	}
	return allowance
}

// measuringTrials simulates each schedule, which the allowance must permit. A trial takes as long as its load, as a real one would.
func measuringTrials(t *testing.T, p *profile.Profile) func(profile.Schedule) (*explore.Trial, error) {
	t.Helper()
	allowance := allowanceOf(t, p)
	return func(s profile.Schedule) (*explore.Trial, error) {
		scheduled, err := p.WithSchedule(s)
		err = errors.Join(err, allowance.Check(s))
		if err != nil {
			return nil, err
		}
		trial, err := new(trials.Simulation).Try(t.Context(), scheduled)
		if err == nil {
			trial.Took = s.Duration + time.Second/2
		}
		return trial, err
	}
}

func measureShop(t *testing.T, shop, workloads string, simulated bool) explore.Measured {
	t.Helper()
	p := measuredProfile(t, shop, workloads)
	m, err := allowanceOf(t, p).Measure(10*time.Minute, simulated, measuringTrials(t, p))
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%d trials, %s: %q", m.Trials, m.Took, m.Rows())
	if !simulated && m.Took > time.Minute {
		t.Errorf("measuring took %s", m.Took)
	}
	return m
}

func wantBetween(t *testing.T, what string, got, least, most time.Duration) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s is %s, want %s to %s", what, got, least, most)
	}
}

func TestSweepMeasuresTheShop(t *testing.T) {
	const ms, s = time.Millisecond, time.Second
	for _, test := range []struct {
		name, shop, workloads string
		simulated             bool
		check                 func(*testing.T, explore.Measured, explore.MeasuredRoute)
	}{
		{name: "plain", shop: "ttl: 3s, database: {query_time: 40ms}", check: func(t *testing.T, m explore.Measured, r explore.MeasuredRoute) {
			wantBetween(t, "the shortest life", r.Lifetime.Shortest, 2950*ms, 3050*ms)
			wantBetween(t, "the longest life", r.Lifetime.Longest, 2950*ms, 3050*ms)
			wantBetween(t, "a fill", r.FillTime, 30*ms, 55*ms)
			wantBetween(t, "a hit", r.HitTime, 1, 5*ms)
			if m.Trials != 2 || r.Copies != 1 || r.CopiesDiffer || r.CachesNotFound != explore.No || len(r.Writes) != 1 {
				t.Errorf("want two trials, one copy, one write route and no negative cache: %+v", m)
			}
		}},
		{name: "jitter", shop: "ttl: 5s, defences: [jitter]", check: func(t *testing.T, _ explore.Measured, r explore.MeasuredRoute) {
			wantBetween(t, "the shortest life", r.Lifetime.Shortest, 4500*ms, 4800*ms)
			wantBetween(t, "the longest life", r.Lifetime.Longest, 5200*ms, 5500*ms)
		}},
		{name: "slow fills overlap", shop: "ttl: 4s, database: {query_time: 450ms}, timeout: 3s", check: func(t *testing.T, _ explore.Measured, r explore.MeasuredRoute) {
			wantBetween(t, "the lifetime", r.Lifetime.Typical, 3800*ms, 4200*ms)
			wantBetween(t, "a fill", r.FillTime, 350*ms, 600*ms)
		}},
		{name: "negative cache", shop: "ttl: 3s, defences: [negative-cache]", check: func(t *testing.T, _ explore.Measured, r explore.MeasuredRoute) {
			if r.CachesNotFound != explore.Yes {
				t.Errorf("not found is cached: %q", r.CachesNotFound)
			}
		}},
		{name: "a write that shows at once", shop: "ttl: 3s, defences: [versioned-fill]", check: func(t *testing.T, _ explore.Measured, r explore.MeasuredRoute) {
			if len(r.Writes) != 1 || r.Writes[0].AtLeast || r.Writes[0].Delay > 100*ms {
				t.Errorf("writes: %+v", r.Writes)
			}
		}},
		{name: "local copies", shop: "defences: [versioned-fill, local-cache], local_cache: {ttl: 2s}", check: func(t *testing.T, _ explore.Measured, r explore.MeasuredRoute) {
			if len(r.Writes) != 1 || r.Writes[0].AtLeast {
				t.Fatalf("want a write that shows: %+v", r)
			}
			wantBetween(t, "the write's delay", r.Writes[0].Delay, s, 2*s)
		}},
		{name: "lost invalidations", shop: "lose_invalidations: 1", check: func(t *testing.T, _ explore.Measured, r explore.MeasuredRoute) {
			if len(r.Writes) != 1 || !r.Writes[0].AtLeast {
				t.Errorf("writes: %+v", r.Writes)
			}
		}},
		{name: "a second trial waits longer", shop: "ttl: 25s", check: func(t *testing.T, _ explore.Measured, r explore.MeasuredRoute) {
			wantBetween(t, "the lifetime", r.Lifetime.Typical, 24900*ms, 25100*ms)
		}},
		{name: "too long to wait for", shop: "ttl: 600s", check: func(t *testing.T, m explore.Measured, r explore.MeasuredRoute) {
			if l := r.Lifetime; l.Typical != 0 || l.LongerThan < 10*s || l.Best() != 600*s || m.Trials != 2 {
				t.Errorf("want only a stated lifetime, after two trials: %+v", m)
			}
		}},
		{name: "virtual time waits", shop: "ttl: 70s", simulated: true, check: func(t *testing.T, _ explore.Measured, r explore.MeasuredRoute) {
			wantBetween(t, "the lifetime", r.Lifetime.Typical, 69*s, 71*s)
		}},
		{name: "every key is cached", shop: "ttl: 4s, warm: all", workloads: "{name: sale, type: hot-key, key: k7, rate: 100/s}",
			check: func(t *testing.T, _ explore.Measured, r explore.MeasuredRoute) {
				wantBetween(t, "the lifetime", r.Lifetime.Typical, 3900*ms, 4100*ms)
			}},
		{name: "refreshed out of sight", shop: "ttl: 3s, defences: [refresh-ahead]", check: func(t *testing.T, _ explore.Measured, r explore.MeasuredRoute) {
			if r.Lifetime.Typical != 0 || r.Lifetime.LongerThan < 10*s {
				t.Errorf("want no expiry: %+v", r.Lifetime)
			}
		}},
		{name: "the edge", shop: `database: {query_time: 40ms}, pages: {cache_control: "public, s-maxage=2"}`,
			workloads: "{name: visitors, type: zipf, read: edge, rate: 300/s}, {name: api, type: zipf, read: product, rate: 100/s}, {name: editor, type: write, top: 4}",
			check: func(t *testing.T, m explore.Measured, r explore.MeasuredRoute) {
				wantBetween(t, "the lifetime", r.Lifetime.Typical, 1900*ms, 2100*ms)
				wantBetween(t, "a refill", r.RefillTime, 1, r.FillTime/3)
				if r.Name != "edge" || !slices.Contains(r.InFrontOf, "product") || !slices.Equal(m.Route("product").SharesWith, []string{"page"}) {
					t.Errorf("want an edge of 2s in front of the product's cache: %+v", m)
				}
			}},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			workloads := test.workloads
			if workloads == "" {
				workloads = measuredTraffic
			}
			m := measureShop(t, test.shop, workloads, test.simulated)
			test.check(t, m, m.Main())
		})
	}
}

func TestSweepMeasuringKeepsToItsShareOfTheBudget(t *testing.T) {
	p := measuredProfile(t, "ttl: 2s", measuredTraffic)
	for _, budget := range []time.Duration{time.Second, 25 * time.Second, 70 * time.Second} {
		m, err := allowanceOf(t, p).Measure(budget, false, measuringTrials(t, p))
		if err != nil || m.Took > budget/5 {
			t.Errorf("of %s it took %s: %v", budget, m.Took, err)
		}
		if main := m.Main(); (main.Lifetime.Typical > 0) != (budget > time.Second) || (main.Problem == "") != (budget > time.Second) {
			t.Errorf("with %s: %+v", budget, main)
		}
	}
}

func TestSweepMeasuringSlowsDownForASystemThatFails(t *testing.T) {
	// Eight queries a second are all that this database can answer, and no read is a hit.
	m := measureShop(t, "ttl: 1ms, retries: 0, database: {connections: 1, query_time: 125ms}", "{name: visitors, type: zipf, rate: 12/s}", false)
	if r := m.Main(); m.Trials != 2 || r.Cached != explore.No || r.Problem != "" {
		t.Errorf("got %+v", m)
	}
}

func TestMeasuringSaysWhatItCouldNotLearn(t *testing.T) {
	idle, err := allowanceOf(t, measuredProfile(t, "", "{name: visitors, type: zipf, rate: 2/m}")).Measure(time.Hour, false, nil)
	if err != nil || !strings.Contains(idle.Main().Problem, "max_rate") {
		t.Errorf("got %+v, %v", idle, err)
	}
	p := measuredProfile(t, "", measuredTraffic)
	m, err := allowanceOf(t, p).Measure(time.Hour, false, func(profile.Schedule) (*explore.Trial, error) {
		return nil, explore.RefusedError{Err: errors.New("no such page")}
	})
	if err != nil || !strings.Contains(fmt.Sprint(m.Rows()), "no such page") {
		t.Errorf("got %v, %v", m.Rows(), err)
	}
	text, err := json.Marshal(m)
	if err != nil || !strings.HasPrefix(string(text), `{"route":"product","ttl":null,"fill_time":null,`) {
		t.Errorf("got %s, %v", text, err)
	}
	_, err = allowanceOf(t, p).Measure(time.Hour, false, func(profile.Schedule) (*explore.Trial, error) { return nil, explore.ErrBudget })
	if !errors.Is(err, explore.ErrBudget) {
		t.Errorf("got %v", err)
	}
}
