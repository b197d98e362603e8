package diagnose

import (
	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/results"
)

var wrongKeyDefences = []string{"put the whole id into the cache key", "store the id in the entry, and compare it on each read"}

// wrongValue returns a value that the route gave for a key which never had it. One that tells how comes first.
func (c *staleCase) wrongValue() (wrong assertions.WrongValue, found bool) {
	for _, w := range c.wrongValues() {
		switch {
		case w.Route != c.Route:
		case w.Of != "" || w.Garbled:
			return w, true
		case !found && w.Key == c.Key:
			wrong, found = w, true
		}
	}
	return wrong, found
}

// explainByValues settles a window on a route that mixes up or garbles values. What looks old there may be no old copy at all.
func (c *staleCase) explainByValues() (cause *Cause, settled bool) {
	if stray := wrongKey(c.timeline, 1); stray != nil && stray.Summary.Route == c.Route {
		return stray, true
	}
	wrong, found := c.wrongValue()
	return explainWrongValue(wrong), found
}

// explainWrongValue is nil for a value that might be another key's as well as a garbled one.
func explainWrongValue(w assertions.WrongValue) *Cause {
	switch {
	case w.Of != "":
		return &Cause{
			Kind:     WrongKey,
			Summary:  Finding{Claim: KeysShareEntry, Route: w.Route},
			Evidence: evidence(Finding{Claim: GotOthersValue, Key: w.Key, At: w.FirstEnd, Old: w.Value, Behind: w.Of}),
			Defences: wrongKeyDefences,
		}
	case w.Garbled:
		return &Cause{
			Kind:     WrongValue,
			Summary:  Finding{Claim: ValueGarbled, Route: w.Route},
			Evidence: evidence(Finding{Claim: NobodyWroteIt, Key: w.Key, At: w.FirstEnd, Old: w.Value, New: w.Written}),
			Defences: []string{"have a write remove the entry, in place of patching it", "check that what is cached can be read back as it was"},
		}
	}
	return nil
}

// wrongKey: replies were another key's. It is nil if fewer than the given number were.
func wrongKey(run *timeline, atLeast float64) *Cause {
	var first *results.Leak
	var count int64
	for i := range run.Leaks {
		if leak := &run.Leaks[i]; leak.Rule == results.AnotherKey {
			count += leak.Count
			if first == nil || leak.First < first.First {
				first = leak
			}
		}
	}
	if first == nil || float64(count) < atLeast {
		return nil
	}
	return &Cause{
		Kind:     WrongKey,
		Summary:  Finding{Claim: KeysShareEntry, Route: run.Plan.Workloads[first.Workload].Route},
		Evidence: evidence(Finding{Claim: GotOthersReply, Count: count, Key: first.Key, At: first.First, Behind: first.Stray.Of}),
		Defences: wrongKeyDefences,
	}
}
