package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/traffic/predict"
	"github.com/cachedrill/cachedrill/workloads"
)

// describePredictions says what the arithmetic expects of the profile, or what it would need to know.
func describePredictions(p *profile.Profile, a run.Assumptions) facts.Section {
	section := facts.Section{Title: "Predictions"}
	var counted []workloads.Workload
	var leftOut []string
	routes := map[string]bool{}
	for _, w := range p.Workloads {
		if predict.Covers(w) && a.Cached(w.Read) {
			counted, routes[w.Read] = append(counted, w), true
		} else {
			leftOut = append(leftOut, w.Name)
		}
	}
	loads := predict.Loads(counted, p.Catalog(), p.Duration, p.Scale())
	limits := a.Limits()
	switch {
	case len(loads) == 0 && len(limits) == 0:
		section.Add("none", "they need a zipf workload that reads through the cache at a stated rate")
		return section
	case a.TTL == 0 && a.Shards < 2:
		section.Add("none", "add "+strings.Join(a.Missing, "; "))
		return section
	}
	for i, load := range loads {
		section.Add([]string{"opening", "peak"}[i], units.Rate(load.Rate())+" of reads")
		system := a.System
		system.TTL = cmp.Or(system.TTL, clock.Forever)
		prediction := predict.Predict(load, p.Catalog(), system)
		if a.TTL != 0 {
			section.Add("  steady", describeSteady(prediction, a.System))
			section.Add("  cold", describeCold(prediction.Cold, a.Ceiling))
		}
		for _, shard := range shardsToShow(prediction.Shards) {
			section.Add(fmt.Sprintf("  shard %d", shard), describeShard(prediction.Shards[shard], load, a.System))
		}
	}
	describeLimits(&section, limits)
	if len(routes) > 1 {
		a.Notes = append(a.Notes, fmt.Sprintf("that the reads of all %d routes reach this cache", len(routes)))
	}
	section.Add("assumes", strings.Join(a.Notes, "; "))
	if len(leftOut) > 0 {
		section.Add("left out", strings.Join(leftOut, ", "))
	}
	if len(a.Missing) > 0 {
		section.Add("for more", "add "+strings.Join(a.Missing, "; "))
	}
	return section
}

// describeLimits has a line for the healthy system, and one for each loss that brings a limit nearer.
func describeLimits(section *facts.Section, limits []predict.Limit) {
	var losses []string
	byLoss := map[string][]string{}
	for _, limit := range limits {
		loss, what := describeLoss(limit.Loss), string(limit.Resource)
		if limit.Part != "" {
			what += " (" + limit.Part + ")"
		}
		if byLoss[loss] == nil && !limit.Loss.Healthy() {
			losses = append(losses, loss)
		}
		byLoss[loss] = append(byLoss[loss], what+" at "+units.Number(limit.Scale))
	}
	if len(limits) > 0 {
		section.Add("limits", "the --scale at which each resource runs out")
	}
	if byLoss[""] != nil {
		section.Add("  healthy", strings.Join(byLoss[""], ", "))
	}
	for _, loss := range losses {
		section.Add("  with", loss+": "+strings.Join(byLoss[loss], ", "))
	}
}

func describeLoss(loss predict.Loss) string {
	var parts []string
	for _, shard := range loss.Shards {
		parts = append(parts, fmt.Sprintf("shard %d lost", shard))
	}
	if loss.Replicas > 0 {
		parts = append(parts, units.Counted(loss.Replicas, "database replica")+" lost")
	}
	if loss.Cold {
		parts = append(parts, "a cold cache")
	}
	return strings.Join(parts, " and ")
}

// shardsToShow lists all shards of a small cluster, and the busiest few and the quietest of a large one.
func shardsToShow(shards []predict.Shard) []int {
	const all, busiest = 8, 4
	if len(shards) == 1 {
		return nil
	}
	order := make([]int, len(shards))
	for i := range order {
		order[i] = i
	}
	if len(order) <= all {
		return order
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(shards[b].Reads, shards[a].Reads) })
	return append(order[:busiest], order[len(order)-1])
}

func describeSteady(p predict.Prediction, system predict.System) string {
	hits := units.Percent(p.HitRatio)
	if len(system.Entries) > 1 {
		hits += " of lookups"
	}
	text := fmt.Sprintf("hit ratio %s, database %s, %s entries", hits, describeDemand(p.Queries, p.Work, system.Ceiling), units.Count(int64(p.Entries+0.5)))
	if p.Evicts {
		text += ", evicting"
	}
	return text
}

func describeCold(c predict.Cold, poolRate float64) string {
	text := "at least " + units.Number(c.FirstSecond) + " queries in the first second"
	switch {
	case poolRate == 0:
		return text
	case c.AtCeiling == clock.Forever:
		return text + "; never within the pool"
	case c.AtCeiling < time.Millisecond:
		return text + "; never over the pool"
	}
	return fmt.Sprintf("%s; over the pool for %s at best", text, units.Duration(c.AtCeiling))
}

func describeShard(s predict.Shard, load predict.Load, system predict.System) string {
	lost := describeDemand(s.QueriesIfLost, s.WorkIfLost, system.Ceiling)
	if system.TTL == 0 {
		lost = "at least " + lost
	}
	return fmt.Sprintf("%s, %s; if lost, database %s", units.Percent(min(1, s.Reads/load.Rate()/float64(max(len(system.Entries), 1)))), units.Rate(s.Reads), lost)
}

// describeDemand compares a rate of queries with what the pool can answer, if that is known. work is the rate in the queries that poolRate counts.
func describeDemand(rate, work, poolRate float64) string {
	switch {
	case poolRate == 0:
		return units.Rate(rate)
	case work > poolRate:
		return fmt.Sprintf("%s (%s times the pool)", units.Rate(rate), units.Number(work/poolRate))
	}
	return fmt.Sprintf("%s (%s of the pool)", units.Rate(rate), units.Percent(work/poolRate))
}
