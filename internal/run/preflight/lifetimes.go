package preflight

import "github.com/cachedrill/cachedrill/results"

// statedLifetimes has what each route's reply said of its own lifetime, if it said anything.
func (r *PreparedRun) statedLifetimes() (all []results.StatedLifetime) {
	for _, probes := range r.routes {
		probe := probes[0]
		stated := results.StatedLifetime{Route: probe.Route, Age: probe.Policy.Age}
		if probe.Policy.Explicit && probe.Policy.Storable {
			stated.Lifetime = probe.Policy.Lifetime
		}
		if probe.Reply.Fate == results.Answered && stated.Lifetime+stated.Age > 0 {
			all = append(all, stated)
		}
	}
	return all
}
