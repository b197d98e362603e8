package assertions

import (
	"fmt"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// Leak is one kind of leak. Its counts and times are those of the whole run.
type Leak struct {
	results.Leak
	Route string
	Broke results.Rule
	// Text says all of it in one line.
	Text string
}

// describeLeak says who saw whose, and where.
func describeLeak(l results.Leak, plan results.Plan) string {
	viewer, rule := l.Viewer, plan.Rules[l.Rule]
	if viewer == "" {
		viewer = "a visitor without a persona"
	}
	what := l.Owner + "'s private text"
	switch {
	case rule.Kind == results.MustSee && l.Owner != "":
		what = fmt.Sprintf("%s's value at %s", l.Owner, rule.Field)
	case rule.Kind == results.MustSee:
		what = "a wrong value at " + rule.Field
	case rule.Kind == results.NeverSees && l.Owner != "":
		what = "a forbidden text that " + l.Owner + " sends"
	case rule.Kind == results.NeverSees:
		what = "a forbidden text"
	}
	if l.InHeaders == l.Count {
		what += " in a header"
	}
	return fmt.Sprintf("%s saw %s on the route %s", viewer, what, plan.Workloads[l.Workload].Route)
}

// detailLeak gives the rule, the counts, the times and an example.
func detailLeak(l results.Leak, plan results.Plan) string {
	parts := []string{fmt.Sprintf("%s broken %s times from %s to %s", plan.Rules[l.Rule], units.Count(l.Count), units.Moment(l.First), units.Moment(l.Last))}
	if l.Count == 1 {
		parts[0] = fmt.Sprintf("%s broken once, at %s", plan.Rules[l.Rule], units.Moment(l.First))
	}
	if l.Hits+l.Misses > 0 {
		parts = append(parts, units.Count(l.Hits)+" from the cache")
	}
	return fmt.Sprintf("%s, first for %.80q with status %d", strings.Join(parts, ", "), l.Key, l.Status)
}
