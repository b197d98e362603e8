package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/traffic/predict"
	"github.com/cachedrill/cachedrill/workloads"
)

// predictions says what the arithmetic expects of the profile, or what it would need to know.
func (c *PreparedRun) predictions() report.Section {
	p := c.profile
	section := report.Section{Title: "Predictions"}
	say := func(subject, text string) {
		if text != "" {
			section.Facts = append(section.Facts, report.Fact{Subject: subject, Text: text})
		}
	}
	counted, leftOut := c.predictable()
	loads := predict.Loads(counted, p.Catalog(), p.Duration, p.Scale())
	if len(loads) == 0 {
		say("none", "they need a zipf workload that reads through the cache at a stated rate")
		return section
	}
	a := c.assume()
	if a.TTL == 0 && a.Shards < 2 {
		say("none", "add "+strings.Join(a.missing, "; "))
		return section
	}
	for i, load := range loads {
		say([]string{"opening", "peak"}[i], units.Rate(load.Rate())+" of reads")
		system := a.System
		system.TTL = cmp.Or(system.TTL, clock.Forever)
		prediction := predict.Predict(load, p.Catalog(), system)
		if a.TTL != 0 {
			say("  steady", a.steady(prediction))
			say("  cold", a.cold(prediction.Cold))
		}
		for _, shard := range shardsToShow(prediction.Shards) {
			say(fmt.Sprintf("  shard %d", shard), a.shard(prediction.Shards[shard], load))
		}
	}
	if routes := routesOf(counted); routes > 1 {
		a.notes = append(a.notes, fmt.Sprintf("that the reads of all %d routes reach this cache", routes))
	}
	say("assumes", strings.Join(a.notes, "; "))
	say("left out", strings.Join(leftOut, ", "))
	if len(a.missing) > 0 {
		say("for more", "add "+strings.Join(a.missing, "; "))
	}
	return section
}

// predictable splits the workloads into those that count and the names of the rest.
func (c *PreparedRun) predictable() (counted []workloads.Workload, leftOut []string) {
	p := c.profile
	for _, w := range p.Workloads {
		// The shop's other route, which reports no hits, goes past the cache.
		if predict.Covers(w) && p.Target.Reads[w.Read].Browser == nil && (p.Shop == nil || p.Target.Reads[w.Read].Hit != nil) {
			counted = append(counted, w)
		} else {
			leftOut = append(leftOut, w.Name)
		}
	}
	return counted, leftOut
}

func routesOf(list []workloads.Workload) int {
	routes := map[string]bool{}
	for _, w := range list {
		routes[w.Read] = true
	}
	return len(routes)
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

func (a assumed) steady(p predict.Prediction) string {
	text := fmt.Sprintf("hit ratio %s, database %s, %s entries", units.Percent(p.HitRatio), a.demand(p.Queries), units.Count(int64(p.Entries+0.5)))
	if p.Evicts {
		text += ", evicting"
	}
	return text
}

func (a assumed) cold(c predict.Cold) string {
	text := "at least " + units.Number(c.FirstSecond) + " queries in the first second"
	switch {
	case a.Ceiling == 0:
		return text
	case c.AtCeiling == clock.Forever:
		return text + "; never within the pool"
	case c.AtCeiling < time.Millisecond:
		return text + "; never over the pool"
	}
	return fmt.Sprintf("%s; over the pool for %s at best", text, units.Duration(c.AtCeiling))
}

func (a assumed) shard(s predict.Shard, load predict.Load) string {
	lost := a.demand(s.QueriesIfLost)
	if a.TTL == 0 {
		lost = "at least " + lost
	}
	return fmt.Sprintf("%s, %s; if lost, database %s", units.Percent(min(1, s.Reads/load.Rate())), units.Rate(s.Reads), lost)
}

// demand sets a rate of queries against the pool.
func (a assumed) demand(rate float64) string {
	switch {
	case a.Ceiling == 0:
		return units.Rate(rate)
	case rate > a.Ceiling:
		return fmt.Sprintf("%s (%s times the pool)", units.Rate(rate), units.Number(rate/a.Ceiling))
	}
	return fmt.Sprintf("%s (%s of the pool)", units.Rate(rate), units.Percent(rate/a.Ceiling))
}
