package diagnose

import (
	"fmt"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// A counter counts some of a cell's requests. Those with the same name count the same.
type counter struct {
	name string
	of   func(*results.Cell) int64
}

// sumID is a counter's name, and a byte for each workload that says whether it is chosen.
type sumID struct{ counter, chosen string }

// maxKeptSums bounds the seconds of all the series that count keeps. The rules ask for the same few again and again.
const maxKeptSums = 1 << 18

// count sums a counter over the chosen workloads' cells.
func (t *timeline) count(chosen filter, c counter) series {
	var lists []metric.Cells
	flags := make([]byte, len(t.Plan.Workloads))
	for i, w := range t.Plan.Workloads {
		if chosen(w) {
			lists, flags[i] = append(lists, t.byWorkload[i]), 1
		}
	}
	id := sumID{c.name, string(flags)}
	sums, known := t.sums[id]
	if known {
		return seriesOf(sums)
	}
	sums = make([]float64, t.length)
	for _, cells := range lists {
		for cell := range cells.All() {
			sums[secondOf(cell.At)] += float64(c.of(cell))
		}
	}
	// One workload is quick to count again, and a run with hundreds would crowd out the rest.
	if len(lists) > 1 {
		if len(t.sums)*t.length > maxKeptSums {
			clear(t.sums)
		}
		t.sums[id] = sums
	}
	return seriesOf(sums)
}

var (
	due      = counter{"due", func(c *results.Cell) int64 { return c.Due - c.Lost }}
	hits     = counter{"hits", func(c *results.Cell) int64 { return c.Hits }}
	answered = counter{"answered", func(c *results.Cell) int64 { return c.Sent - c.Errors() }}
	failed   = counter{"failed", func(c *results.Cell) int64 { return metric.ErrorRatio.Count(c.Counts) - rejected.of(c) }}
	// reportedMisses counts the replies that called themselves a miss.
	reportedMisses = counter{"reported misses", func(c *results.Cell) int64 { return c.HitField - c.Hits - c.NoValue }}
)

// rejected counts the 4xx replies, as from a rate limit, a lapsed login or a key that is not there. No cache could have spared them.
var rejected = counter{"rejected", func(c *results.Cell) (n int64) {
	for cause, count := range c.Causes {
		if strings.HasPrefix(cause, "status 4") && cause != "status 408" {
			n += count
		}
	}
	return n
}}

func counterOf(m *metric.Metric) counter {
	return counter{"metric " + m.Name, func(c *results.Cell) int64 { return m.Count(c.Counts) }}
}

// missedGiven counts the reads that the cache did not answer. Those that failed are
// among them, since under overload a miss ends as a timeout.
func missedGiven(reportsHits []bool) counter {
	return counter{"missed", func(c *results.Cell) int64 {
		if !reportsHits[c.Workload] {
			return failed.of(c)
		}
		return due.of(c) - c.Hits - rejected.of(c)
	}}
}

// slowerThan counts the requests that the target took longer than limit to answer, or never did.
func slowerThan(limit time.Duration) counter {
	return counter{fmt.Sprint("slower than ", limit), func(c *results.Cell) int64 { return c.Service.Over(limit) + metric.Unanswered(c.Counts) }}
}
