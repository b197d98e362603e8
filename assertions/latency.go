package assertions

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

func validateLatency(a Assertion, _ results.Plan, problems *problem.List) {
	switch {
	case a.Percentile == 0:
		problems.Addf("percentile", "latency needs a percentile above 0; add one such as 99, or 100 for the slowest request")
	case !(a.Percentile > 0 && a.Percentile <= 100):
		problems.Addf("percentile", "%v is not a percentile; write one above 0 and up to 100, such as 99.9", a.Percentile)
	case a.Percentile < 1:
		problems.Addf("percentile", "%v would bound only the fastest requests; percentiles run to 100, so write 99 for the slowest in a hundred", a.Percentile)
	}
	if a.Max != nil && a.Max.Value == 0 {
		problems.Addf("max", "no request takes no time, so this cannot pass; raise it")
	}
}

// The percentile is the nearest rank among all requests due. One that timed out, was dropped or
// was lost exceeds every bound, so with 2 timeouts in 100 requests no bound on p99 can pass.
//
// It fails only if the target's share alone breaks the bound: service time, with its timeouts and
// drops, and with every lost request taken to be instant. If replies take 10ms and the generator
// sent them 200ms late, max: 100ms is inconclusive.
//
// A histogram knows a percentile only to its bucket, so a bound inside that
// bucket is neither kept nor broken. And a refused connection is quick, so
// nothing passes unless some request got an expected reply.
func judgeLatency(t *evaluation) {
	bound := toDuration(t.Max.Value)
	var latency, service, lag results.Distribution
	t.judgeRequests(func(f finding, interval scope, c results.Counts) finding {
		latency.Reset()
		service.Reset()
		lag.Reset()
		for cell := range t.cells(interval) {
			latency.Add(cell.Latency)
			service.Add(cell.Service)
			lag.Add(cell.Lag)
		}
		rank, unanswered := results.NearestRank(t.Percentile, c.Due), metric.Unanswered(c)
		seen := rankIn(&latency, rank)
		// A request that is neither timed nor unanswered was lost, and ranks as the fastest.
		targetOnly := rankIn(&service, rank-max(0, c.Due-unanswered-service.Count())-t.displaced(interval))

		f.value, f.atLeast = new(seen.most.Seconds()), seen.endless
		figure := t.percentileName() + " " + between(f.when)
		if seen.endless {
			f.value = new(max(latency.Max(), bound).Seconds())
		}
		f.evidence = []string{describeCounts(c), fmt.Sprintf("%s of service time %s, of the generator's lag %s", t.percentileName(),
			units.Duration(service.Percentile(t.Percentile)), units.Duration(lag.Percentile(t.Percentile)))}

		switch {
		case targetOnly.endless:
			f.verdict = Fail
			f.reason = fmt.Sprintf("%s exceeds every bound: %s timed out or were dropped", figure, outOf(unanswered, c.Due))
		case seen.over(bound) && targetOnly.over(bound):
			f.verdict, f.reason = Fail, figure+" was "+t.against(*f.value)
			if seen.endless {
				f.reason = fmt.Sprintf("%s was at least %s, over the bound of %s", figure, units.Duration(targetOnly.least), t.Max)
			}
		case seen.over(bound) && targetOnly.within(bound):
			f.reason = fmt.Sprintf("%s was over the bound of %s only through the generator's own lag or losses", figure, t.Max)
		case !seen.within(bound):
			f.reason = fmt.Sprintf("%s was too close to the bound of %s to tell: times are kept to within 1%%", figure, t.Max)
		case metric.Answered(c) == 0:
			f.reason = "no request got an expected reply " + between(f.when)
			f.evidence[1] = topCauses(c.Causes)
		default:
			f.verdict, f.reason = Pass, figure+" was "+t.against(*f.value)
		}
		return f
	})
}

// ranked is what is known of the duration at one rank.
type ranked struct {
	least, most time.Duration
	// endless is set if the rank falls on a request that never ended.
	endless bool
}

func rankIn(d *results.Distribution, rank int64) ranked {
	switch {
	case rank <= 0:
		return ranked{}
	case rank > d.Count():
		return ranked{endless: true}
	}
	least, most := d.Rank(rank)
	return ranked{least: least, most: most}
}

func (r ranked) over(bound time.Duration) bool   { return r.endless || r.least > bound }
func (r ranked) within(bound time.Duration) bool { return !r.endless && r.most <= bound }
