package engine

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

const (
	// readyFor is the hiccup that a load rides out without having to connect.
	readyFor  = 4 * time.Millisecond
	mostReady = 256
)

// ready opens, during the lead-in, the connections that the first moment of load will need.
func (r *execution) ready(tasks *clock.Group) {
	client, connects := r.env.Target.(interface{ Ready(route, connections int) })
	if !connects {
		return
	}
	p := r.profile
	for _, l := range r.lanes {
		due := int(p.Workloads[l.workload].Expected(p.Catalog(), p.Duration, p.Scale(), 0, readyFor))
		if count := min(due/max(r.Plan.Workers, 1), mostReady, p.Target.MaxInFlight); count > 1 && !l.template.Write {
			tasks.Go(func() { client.Ready(l.template.Route, count) })
		}
	}
}
