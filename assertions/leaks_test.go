package assertions

import (
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

func TestLeaksByScope(t *testing.T) {
	both, first := results.RuleSet{3}, results.RuleSet{1}
	searched := func(p results.Privacy) batch {
		p.Searched, p.Chances, p.Confirmed = 100, 50, both
		return replies(100, ms, 0, results.Counts{Privacy: p})
	}
	personal := func(onProducts, onListings results.Privacy) run {
		r := newRun(2*sec).cell(0, catalog, searched(onProducts)).cell(sec, search, searched(onListings))
		r.Plan.Rules = []results.Rule{{Persona: "anna", Kind: results.Private}, {Persona: "anna", Kind: results.Private, Index: 1}}
		r.Plan.Workloads[catalog].Personas, r.Plan.Workloads[search].Personas = []string{"anna", "ben"}, []string{"anna", "ben"}
		if onListings.Leaks > 0 {
			r.Leaks = []results.Leak{{Workload: search, Viewer: "ben", Owner: "anna", Count: onListings.Leaks, First: sec, Last: sec}}
		}
		return r
	}
	leaky := personal(results.Privacy{Tested: both}, results.Privacy{Tested: both, Leaks: 2})
	written := personal(results.Privacy{Tested: both}, results.Privacy{})
	written.Plan.Workloads[search].Writes = true
	halfTested := personal(results.Privacy{Tested: first}, results.Privacy{})
	for name, c := range map[string]struct {
		run     run
		bound   Assertion
		verdict Verdict
		says    string
	}{
		"a count":               {leaky, Assertion{Max: limit("1")}, Fail, "ben saw anna's private text on the route listing"},
		"the limit itself":      {leaky, Assertion{Max: limit("2")}, Pass, "2 of 200"},
		"a share":               {leaky, Assertion{Max: limit("1%")}, Pass, "2 of 200"},
		"a share of one route":  {leaky, Assertion{Max: limit("1%"), Read: "listing"}, Fail, "2 of 100"},
		"another route":         {leaky, Assertion{Max: limit("0"), Read: "product"}, Pass, "0 of 100"},
		"another time":          {leaky, Assertion{Max: limit("0"), To: new(sec)}, Pass, "0 of 100"},
		"every rule counts":     {halfTested, Assertion{Max: limit("0")}, Inconclusive, "private.1 was never put to the test"},
		"one does for a route":  {halfTested, Assertion{Max: limit("0"), Read: "product"}, Pass, "0 of 100"},
		"but not from another":  {halfTested, Assertion{Max: limit("0"), Read: "listing"}, Inconclusive, "never put to the test"},
		"an untested route":     {personal(results.Privacy{Tested: both}, results.Privacy{}), Assertion{Max: limit("0")}, Inconclusive, "the route listing, but no rule"},
		"unless it is not read": {personal(results.Privacy{Tested: both}, results.Privacy{}), Assertion{Max: limit("0"), To: new(sec)}, Pass, "0 of 100"},
		"a write tests none":    {written, Assertion{Max: limit("0"), To: new(2 * sec)}, Pass, "0 of"},
		"an unreadable body":    {personal(results.Privacy{Tested: both}, results.Privacy{Tested: both, Unreadable: 1}), Assertion{Max: limit("0")}, Inconclusive, "uncompressed"},
		"a bound that is none":  {leaky, Assertion{Max: limit("100%")}, Inconclusive, "cannot fail"},
		"a scope with no rules": {leaky, Assertion{Max: limit("0"), Workload: "reprice"}, Inconclusive, "no persona's rule bears"},
	} {
		c.bound.Metric = metric.Leaks.Name
		got := Judge(c.run.Recording, []Assertion{c.bound}).Results[0]
		if words := got.Reason + strings.Join(got.Evidence, "\n"); got.Verdict != c.verdict || !strings.Contains(words, c.says) {
			t.Errorf("%s: %s, %s", name, got.Verdict, words)
		}
	}
}
