package calibrate

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/paged"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/results"
)

// figures are what a run and its simulation are compared by.
type figures struct {
	rate, hitRatio, queries float64
	hit, miss               times
}

func figuresOf(r *run) figures {
	visits := visitsOf([]*run{r}, len(r.reads))
	f := figures{rate: r.rate(), queries: queryRate(r.rec, metric.DBQPS.Name, r.span), hit: timesOf(visits, false), miss: timesOf(visits, true)}
	hits, misses := r.counts()
	f.hitRatio = ratio(hits, hits+misses)
	return f
}

// start is what the cache may have held as a run began, which no recording says.
type start struct {
	warm   string
	warmUp time.Duration
}

var steady = start{warm: "steady"}

func (s start) String() string {
	switch {
	case s.warm == "all":
		return "a cache that holds every key"
	case s.warm == "none" && s.warmUp > 0:
		return "a cache that had been filling for " + units.Duration(s.warmUp)
	case s.warm == "none":
		return "an empty cache"
	}
	return "a cache in its steady state"
}

// comparison is a run beside its simulation.
type comparison struct {
	run              *run
	start            start
	actual, modelled figures
	// sliced is set if the real servers share cores among their reads, where the model's take turns.
	sliced bool
}

// missesAlike allows for chance, and for twice the difference where the misses were told by their time.
func (c comparison) missesAlike() bool {
	misses, allowed := 1-c.actual.hitRatio, 0.15
	if c.run.guessed {
		allowed *= 2
	}
	return math.Abs(c.actual.hitRatio-c.modelled.hitRatio) <= max(allowed*misses, 0.005)+3*math.Sqrt(misses/float64(len(c.run.reads)))
}

// compare simulates the run from each start in turn, until one gives its hit ratio. Otherwise it returns the closest.
func (m *model) compare(ctx context.Context, r *run) (closest comparison, _ error) {
	warmUp := func(r *run) time.Duration { return cmp.Or(r.rec.Plan.WarmUp, &results.WarmUp{}).Lasted }
	// The earlier runs have left their entries too. They count for as long as this run would need to send their reads.
	history := warmUp(r)
	for _, other := range m.runs {
		if other.rec.Plan.Started.Before(r.rec.Plan.Started) {
			history += duration((other.rec.End.At + warmUp(other)).Seconds() * other.rate() / r.rate())
		}
	}
	// Longer than this, a warm-up is costly to simulate and not far from the steady state.
	longest := duration(2 * results.MaxTraced / r.rate())
	actual := figuresOf(r)
	starts := []start{steady, {"none", min(warmUp(r), longest).Round(time.Second)}, {"none", min(history, longest).Round(time.Second)}, {warm: "all"}}
	for i, s := range slices.Compact(starts) {
		modelled, err := m.simulate(ctx, r, s)
		if err != nil {
			return closest, err
		}
		c := comparison{r, s, actual, modelled, m.timing.workers.discipline == sliced}
		if c.missesAlike() {
			return c, nil
		}
		if i == 0 || math.Abs(actual.hitRatio-modelled.hitRatio) < math.Abs(actual.hitRatio-closest.modelled.hitRatio) {
			closest = c
		}
	}
	return closest, nil
}

func (m *model) simulate(ctx context.Context, r *run, s start) (figures, error) {
	t := r.traffic
	t.WarmUp, t.Assertions = nil, nil
	if s.warmUp > 0 && m.demand.load != nil {
		t.WarmUp = &profile.WarmUp{For: s.warmUp}
	}
	p, err := r.onShop(t, m.shopYAML(), "shop.warm="+s.warm)
	if err != nil {
		return figures{}, err
	}
	// Only the part of the run that was used needs simulating.
	within, stop := context.WithCancel(ctx)
	defer stop()
	simulator := runner.Runner{Simulated: true, Watch: runner.Watch{Progress: func(now live.Progress) {
		if !now.WarmingUp && now.Elapsed > r.span {
			stop()
		}
	}}}
	var text paged.Store
	outcome, err := simulator.Record(within, runner.Job{Profile: p, Admit: func(prepared *preflight.PreparedRun) error {
		prepared.Plan.Traced = true
		return nil
	}}, &text, nil)
	err = cmp.Or(ctx.Err(), err, outcome.SaveErr)
	if err != nil {
		return figures{}, err
	}
	rec, err := results.Stream(text.Reader())
	if err != nil {
		return figures{}, err
	}
	reads := slices.DeleteFunc(tracedReads(rec), func(read results.TracedRead) bool { return read.Sent > r.span })
	for i := range reads {
		reads[i].Disturbed = false // nothing holds up a simulated generator
	}
	return figuresOf(&run{rec: rec, span: r.span, reads: reads}), nil
}

// queriesEachFill is how many queries the real database counts for one of the model's, or 0 if it counted none.
func queriesEachFill(all []comparison) float64 {
	var actual, modelled float64
	for _, c := range all {
		if c.actual.queries > 0 {
			actual, modelled = actual+c.actual.queries, modelled+c.modelled.queries
		}
	}
	return ratio(actual, modelled)
}

// row is one figure of a comparison.
type row struct {
	name, actual, modelled string
	fits                   bool
}

// rows judges each figure. eachFill scales the model's queries.
func (c comparison) rows(eachFill float64) []row {
	actual, modelled := c.actual, c.modelled
	rows := []row{
		{"reads", units.Rate(actual.rate), units.Rate(modelled.rate), near(actual.rate, modelled.rate, 1.15)},
		{"hit ratio", units.Percent(actual.hitRatio), units.Percent(modelled.hitRatio), c.missesAlike()},
	}
	if actual.queries > 0 {
		// A database's counters lag, and count some work of its own.
		const few = 5
		rows = append(rows, row{"queries", units.Rate(actual.queries), units.Rate(modelled.queries * eachFill), near(actual.queries+few, modelled.queries*eachFill+few, 1.3)})
	}
	// A difference matters by what it adds to a page, so a quick hit may be off by a little of a miss's time.
	slack, factor := 0.001+0.1*actual.miss.mean, 1.35
	if c.sliced {
		// At the same rate, sharing a core slows a long read more than taking turns does, and a short one less.
		factor = 1.75
	}
	for _, kind := range []struct {
		name             string
		actual, modelled times
	}{{"hit", actual.hit, modelled.hit}, {"miss", actual.miss, modelled.miss}} {
		const fewest = 30
		if kind.actual.count < fewest || kind.modelled.count < fewest {
			continue
		}
		rows = append(rows,
			row{kind.name + ", mean", spoken(kind.actual.mean), spoken(kind.modelled.mean), near(kind.actual.mean+slack, kind.modelled.mean+slack, factor)},
			row{kind.name + ", p95", spoken(kind.actual.p95), spoken(kind.modelled.p95), near(kind.actual.p95+3*slack, kind.modelled.p95+3*slack, 2)})
	}
	return rows
}
