package fault_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

// edge is an HTTP cache in virtual time, whose copies were all filled a minute before the run.
type edge struct {
	clock *clock.Virtual
	reach control.PurgeReach
	// takes is how long a purge takes to act.
	takes time.Duration
	// ttl is 0 for copies that stay. It is stated in replies if statesTTL is set.
	ttl                 time.Duration
	statesTTL, givesAge bool
	uncached            bool
	// refilled has another client fetch each copy again at once: the load, if onMiss is set.
	refilled bool
	onMiss   func(route string, id []byte, took time.Duration)

	filled map[string]time.Duration
	purged []string
}

func (e *edge) Route(string) (control.PageRoute, error) { return e, nil }
func (e *edge) Name() string                            { return "page" }
func (e *edge) Clock() clock.Clock                      { return e.clock }
func (e *edge) Keys() int64                             { return 50 }
func (e *edge) PurgeReach() control.PurgeReach          { return e.reach }

func keyID(rank int64) string { return fmt.Sprint("k", rank) }

func (e *edge) Purge(ids []string) error {
	e.purged = append(e.purged, ids...)
	if e.reach == control.PurgesAll && len(ids) > 0 {
		ids = nil
		for rank := range e.Keys() {
			ids = append(ids, keyID(rank+1))
		}
	}
	drop := func() {
		for _, id := range ids {
			e.filled[id] = never
			if e.refilled {
				e.filled[id] = e.clock.Now()
			}
			if e.onMiss != nil {
				e.clock.Go(func() { e.clock.Sleep(30 * ms); e.onMiss("page", []byte(id), 30*ms) })
			}
		}
	}
	switch e.takes {
	case 0:
		drop()
	case never:
	default:
		e.clock.Go(func() { e.clock.Sleep(e.takes); drop() })
	}
	return nil
}

func (e *edge) Read(ids []string) (pages []control.Page) {
	now := e.clock.Now()
	for _, id := range ids {
		filled, known := e.filled[id]
		if !known {
			filled = -time.Minute
		}
		page := control.Page{Sent: now, Ended: now, Hit: !e.uncached && filled != never && (e.ttl == 0 || now-filled < e.ttl), HasAge: e.givesAge}
		if !page.Hit {
			filled, e.filled[id] = now, now
		}
		if e.givesAge {
			page.Age = (now - filled).Truncate(second)
		}
		if e.statesTTL {
			page.Lifetime = e.ttl
		}
		pages = append(pages, page)
	}
	return pages
}

func (e *edge) purge(s fault.Step, byTheLoad bool) (results.Step, []string, error) {
	f := newFake()
	e.clock, e.filled = f.clock, map[string]time.Duration{}
	plan, err := fault.Prepare([]fault.Step{s}, control.System{Pages: e, KeyID: keyID})
	if err != nil {
		return results.Step{}, nil, err
	}
	if byTheLoad {
		e.onMiss = plan.FollowMisses()
	}
	states, err := f.runPlan(plan, never)
	return states[s.Name], plan.Warnings(), err
}

func TestAPurgeIsConfirmedOnlyByEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		edge      edge
		byTheLoad bool
		confirm   time.Duration
		problem   string
	}{
		"a miss":                       {},
		"a younger Age":                {edge: edge{refilled: true, givesAge: true}},
		"a miss of the load's":         {edge: edge{refilled: true}, byTheLoad: true},
		"a refill that leaves no sign": {edge: edge{refilled: true}, problem: "neither a miss nor its Age"},
		"no effect":                    {edge: edge{takes: never, givesAge: true}, problem: "still served from the copy of before"},
		"no effect, and a hidden TTL":  {edge: edge{takes: never, ttl: 2 * second}, problem: "add confirm"},
		"no effect, and a stated TTL":  {edge: edge{takes: never, ttl: 3 * second, statesTTL: true, givesAge: true}, problem: "due to expire anyway"},
		"slow, within the stated TTL":  {edge: edge{takes: 2 * second, ttl: time.Hour, statesTTL: true, givesAge: true}},
		"slow, as the step says":       {edge: edge{takes: 20 * second}, confirm: 30 * second},
		"slower than the step says":    {edge: edge{takes: 20 * second}, confirm: 10 * second, problem: "not confirmed"},
		"a route that is never a hit":  {edge: edge{uncached: true}, problem: "no read before the purge was a hit"},
	} {
		s := step("x", "purge", 5*second, 0)
		s.Key, s.Confirm, c.edge.reach = "k3", c.confirm, control.PurgesOneKey
		got, warnings, err := c.edge.purge(s, c.byTheLoad)
		if err != nil || got.Confirmed != (c.problem == "") || !strings.Contains(got.Problem, c.problem) || (len(warnings) > 0) != c.edge.uncached {
			t.Errorf("%s: got %+v, %q, %v", name, got, warnings, err)
		}
	}
}

func TestAPurgeTakesWhatTheStepNames(t *testing.T) {
	for _, c := range []struct {
		reach    control.PurgeReach
		top      int64
		requests int
		says     string
	}{
		{control.PurgesOneKey, 25, 25, "25 keys purged from page"},
		{control.PurgesOneKey, 0, 50, "all keys purged from page"},
		{control.PurgesAll, 0, 1, "all keys purged from page"},
		{control.PurgesAll, 25, 0, "would take more than the step names"},
		{control.NoPurge, 0, 0, "0.read: the route page has no purge request"},
	} {
		s, e := step("x", "purge", 5*second, 0), edge{reach: c.reach}
		s.Top = c.top
		got, _, err := e.purge(s, false)
		if len(e.purged) != c.requests || got.Confirmed != (c.requests > 0) || !strings.Contains(fmt.Sprint(got.Asked, err), c.says) {
			t.Errorf("%+v: got %+v, %v after purging %q", c, got, err, e.purged)
		}
	}
}

func TestAnEmptyListOfKeysDoesNotPurgeAll(t *testing.T) {
	s := step("x", "purge", 5*second, 0)
	if err := s.Validate(time.Minute); err != nil {
		t.Error(err)
	}
	s.Keys = []string{}
	if err := s.Validate(time.Minute); !strings.Contains(fmt.Sprint(err), "keys: the list is empty") {
		t.Errorf("got %v", err)
	}
}
