package preflight

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/target"
)

const (
	// MaxConnections reads all miss one server of four, behind a balancer that picks at random, once in 10,000 times.
	MaxConnections = 32
	// LoneChanges is how many are wanted of a service that may empty its whole cache on any write. One
	// that loses every second invalidation gets through them once in 65,000 times.
	LoneChanges = 16
	// fewestAffordable is what a round keeps under any rate_budget, so that it can still meet a second copy.
	fewestAffordable = 4
	// connectionBudget is shared among a run's writes, since a server that misses every write needs to be caught with only one.
	connectionBudget = 1024
)

// ExtraReads is the plan for the reads that look for stale copies of the written keys.
type ExtraReads struct {
	// Bounds has the stale_window bounds of each read route, tightest first. A route without any gets no extra read.
	Bounds [][]time.Duration
	// Connections is on how many of them a round reads a key.
	Connections int
	// Personas has, for each read route, those as whom the workloads read it. 0 is none.
	Personas [][]int
	// FollowsLink is set for each read route on which a read takes two requests.
	FollowsLink []bool

	writes int
}

// ExtraReads plans the run's extra reads.
func (r *PreparedRun) ExtraReads() ExtraReads {
	p := r.Profile
	var plan ExtraReads
	for _, route := range r.Plan.Reads {
		var personas []int
		for _, w := range p.Workloads {
			if w.Read == route.Name && len(w.Personas) == 0 {
				personas = append(personas, 0)
			} else if w.Read == route.Name {
				for _, name := range w.Personas {
					personas = append(personas, p.Personas.Number(name))
				}
			}
		}
		slices.Sort(personas)
		plan.Personas = append(plan.Personas, slices.Compact(personas))
		plan.FollowsLink = append(plan.FollowsLink, p.FollowsLink(route.Name))
		plan.Bounds = append(plan.Bounds, assertions.StaleBounds(p.Assertions, route.Name))
	}
	for _, w := range p.Workloads {
		if w.Writes() {
			plan.writes += int(math.Ceil(w.Expected(p.Catalog(), p.Duration, p.Scale(), 0, p.Duration)))
		}
	}
	plan.Connections = min(1+(connectionBudget-1)/max(plan.writes, 1), MaxConnections, r.affordableConnections(plan.Bounds))
	if _, hasOneCopy := r.Env.Target.(target.Cache); hasOneCopy {
		plan.Connections = 1
	}
	return plan
}

// affordableConnections is how many fit between the load's peak and the profile's rate_budget, in the second with the most writes.
func (r *PreparedRun) affordableConnections(bounds [][]time.Duration) int {
	p := r.Profile
	if p.RateBudget == nil {
		return MaxConnections
	}
	var most float64
	for from := time.Duration(0); from < p.Duration; from += time.Second / 2 {
		var reads float64
		for _, w := range p.Workloads {
			for route, read := range r.Plan.Reads {
				if w.Writes() && len(bounds[route]) > 0 && slices.Contains(r.Plan.WriteRoute(w.Write).SeenBy, read.Name) {
					// A write has a round before it, one for each bound, and perhaps a second try.
					rounds := (2 + len(bounds[route])) * len(Variants(r.Env.Target, route))
					reads += float64(rounds) * w.Expected(p.Catalog(), p.Duration, 1, from, from+time.Second)
				}
			}
		}
		most = max(most, reads)
	}
	if most == 0 {
		return MaxConnections
	}
	return int(min(max((float64(*p.RateBudget)-p.PeakRate())/most, fewestAffordable), MaxConnections))
}

func (r *PreparedRun) describeExtraReads() facts.Section {
	section, plan := facts.Section{Title: "Extra reads"}, r.ExtraReads()
	for route, bounds := range plan.Bounds {
		keys := 0
		for _, key := range r.Written.All {
			if key.Views[route] != nil {
				keys++
			}
		}
		if keys == 0 || len(bounds) == 0 {
			continue
		}
		how, variants := "on "+units.Counted(plan.Connections, "connection"), Variants(r.Env.Target, route)
		if len(variants) > 1 {
			how += ", with " + strings.Join(variants, " and with ")
		}
		rounds := plan.writes*(1+len(bounds)) + keys
		section.Add(r.Plan.Reads[route].Name, fmt.Sprintf("about %s, counted apart from the load: each written key before a write, when its stale bound runs out and before the restore, %s",
			units.Count(rounds*plan.Connections*len(variants)), how))
	}
	_, isCache := r.Env.Target.(target.Cache)
	if len(r.Written.All) > 1 && r.Profile.HasAssertionOn(metric.StaleWindow.Name) && !isCache && !r.Env.Ephemeral {
		section.Add("writes", fmt.Sprintf("up to %d more to one key after the load, if keys were written within a bound of each other and a write may have emptied the whole cache", LoneChanges))
	}
	return section
}

// Variants names the ways in which a read route is asked. A route that has only one gets one empty name.
func Variants(t target.Target, route int) []string {
	varier, varies := t.(target.Varier)
	if !varies || len(varier.Variants(route)) < 2 {
		return []string{""}
	}
	return varier.Variants(route)
}
