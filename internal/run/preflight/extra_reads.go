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
	"github.com/cachedrill/cachedrill/internal/target"
)

const (
	// MaxConnections reads all miss one server of four, behind a balancer that picks at random, once in 10,000 times.
	MaxConnections = 32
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
		plan.Bounds = append(plan.Bounds, assertions.StaleBounds(p.Assertions, route.Name))
	}
	for _, w := range p.Workloads {
		if w.Writes() {
			plan.writes += int(math.Ceil(w.Expected(p.Catalog(), p.Duration, p.Scale(), 0, p.Duration)))
		}
	}
	plan.Connections = min(1+(connectionBudget-1)/max(plan.writes, 1), MaxConnections)
	if _, hasOneCopy := r.Env.Target.(target.Cache); hasOneCopy {
		plan.Connections = 1
	}
	return plan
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
