package metric

import (
	"slices"

	"github.com/cachedrill/cachedrill/results"
)

// StaleWindow is the greatest age of a stale read, over every written key and every read
// route that shows it. assertions/stale.go computes it from the keys' histories.
var StaleWindow = &Metric{
	Name: "stale_window", Source: Writes, Units: []Unit{Seconds}, MaxOnly: true,
	Selects: func(plan results.Plan, f Filter, w results.Workload) bool {
		return slices.ContainsFunc(SeenBy(plan, w), func(route string) bool { return f.Read == "" || f.Read == route })
	},
	Chart: "Stale data", Line: "age of the stale value",
	NotLive: "a stale window is known only after the run; move this to assertions",
}

// SeenBy lists the read routes with a value that show a workload's writes.
func SeenBy(plan results.Plan, w results.Workload) (routes []string) {
	for _, read := range plan.Reads {
		if w.Writes && read.Value && slices.Contains(plan.WriteRoute(w.Route).SeenBy, read.Name) {
			routes = append(routes, read.Name)
		}
	}
	return routes
}
