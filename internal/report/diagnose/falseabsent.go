package diagnose

import (
	"github.com/cachedrill/cachedrill/results"
)

func deniedExisting(c *results.Cell) int64 { return c.FalseAbsent }

// falseAbsent: keys that exist were called absent. A target that does so all
// the time more likely lacks some of the profile's keys, so that gives no cause.
func falseAbsent(whole *scene) *Cause {
	s := whole.againstNothing()
	metric := s.result.Assertion.Metric
	denied := s.count(s.selects, deniedExisting)
	if metric != falseAbsentMetric && metric != errorRatio || denied.sum(s.window) < max(most*s.symptom.sum(s.window), 1) {
		return nil
	}
	reads := s.count(s.selects, due)
	for second := range s.cells {
		if reads(second) > 0 && denied(second) == 0 {
			s.healthy = append(s.healthy, second)
		}
	}
	// A created key is known to exist, since the target itself acknowledged it.
	created := s.count(func(w results.Workload) bool { return w.Absent && s.selects(w) }, deniedExisting).sum(s.window)
	if len(s.healthy) == 0 && created == 0 {
		return nil
	}
	cause := &Cause{
		Kind:     FalseAbsent,
		Summary:  `keys that exist were answered "not found", as when an error or an outdated filter is taken for absence`,
		Defences: []string{`never turn an error into "not found"`, "bypass a filter that may be out of date", `replace a cached "not found" on a create`},
		acted:    s.window.span(),
	}
	var trigger string
	if f, found := s.culprit(denied); found {
		trigger = "they rose with " + f.String()
	}
	if created >= most*denied.sum(s.window) {
		trigger = percent(created/denied.sum(s.window)) + " of them were for keys that the run had just created"
	}
	cause.Evidence = lines(s.change(`"not found" for keys that exist`, denied), trigger,
		"that is "+percent(denied.sum(s.window)/max(reads.sum(s.window), 1))+" of the requests then")
	return cause
}
