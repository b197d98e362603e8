package signals

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// lookBack is how much history the scrape interval is found in.
	lookBack = 5 * time.Minute
	// maxSampleDelay is how long after its timestamp a sample may take to reach the server.
	maxSampleDelay = 3 * time.Second
)

// prometheus follows the raw samples of a signal's series on a server. A query is
// evaluated once a scrape, and only while every series that it reads gets samples.
type prometheus struct {
	api       promAPI
	config    Config
	selectors []string
	// window is how far back in time a value may reach from its timestamp.
	window      time.Duration
	accumulator *accumulator

	interval time.Duration
	// needed has the series without which there is no reading; dormant, those that had stopped before the run.
	needed, dormant map[seriesID]bool
	clock           serverClock
	// done is the server's time up to which samples have been given out.
	done time.Duration
}

func newPrometheus(c Config, env Env) (Source, error) {
	var problems problem.List
	endpoints, err := c.endpoints(env)
	problems.Add("", err)
	var reads queryOutline
	if c.Query != "" {
		reads, err = outlineOf(c.Query)
		problems.Add("query", err)
	}
	selectors, err := c.selectors()
	problems.Add("", err)
	for _, s := range selectors {
		reads.selectors = append(reads.selectors, strings.TrimSpace(s.text))
	}
	if i := slices.IndexFunc(reads.selectors, namesRule); i >= 0 && c.Resolution == 0 && c.Counter == "" {
		problems.Addf("resolution", "%s looks like a recording rule, which may be smoothed; give the rule's range, or else the scrape interval, as resolution", reads.selectors[i])
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return &prometheus{
		api: promAPI{endpoints[0]}, config: c, selectors: reads.selectors,
		window: max(reads.window, c.Resolution), accumulator: newAccumulator(c),
	}, nil
}

func (p *prometheus) Close() { p.api.client.CloseIdleConnections() }

func (p *prometheus) fetch(from, to time.Duration) (history, error) {
	h := history{}
	for term, selector := range p.selectors {
		all, err := p.api.raw(selector, from, to)
		if err != nil {
			return nil, err
		}
		for name, points := range all {
			h[seriesID{term, name}] = points
		}
	}
	return h, nil
}

// Read finds the series and their scrape interval, and gives their latest values.
func (p *prometheus) Read() (Reading, error) {
	const tries, pause = 20, 250 * time.Millisecond
	for try := 1; ; try++ {
		now, err := p.api.now()
		if err != nil {
			return Reading{}, err
		}
		h, err := p.fetch(now-lookBack, now)
		if err != nil {
			return Reading{}, err
		}
		p.needed, p.interval = h.live(now)
		// Series that are new need a second sample to show their interval.
		if p.interval > 0 || now-h.newest() > tries*pause || try == tries {
			return p.first(h, now)
		}
		time.Sleep(pause)
	}
}

func (p *prometheus) first(h history, now time.Duration) (Reading, error) {
	latest := round{to: h.newest(), values: map[seriesID]float64{}}
	found := make([]bool, len(p.selectors))
	p.dormant = map[seriesID]bool{}
	for id, points := range h {
		if p.needed[id] {
			found[id.term], latest.values[id] = true, points[len(points)-1].value
		} else {
			p.dormant[id] = true
		}
	}
	// A query may allow for series that do not exist, as long as it reads some that do.
	lacking := slices.Index(found, false)
	switch {
	case len(p.needed) == 0 && len(h) > 0:
		return Reading{}, fmt.Errorf("%s is not being scraped regularly: its last sample in Prometheus is %s old",
			strings.Join(p.selectors, " or "), units.Duration(now-h.newest()))
	case len(p.needed) == 0 || lacking >= 0 && p.config.Query == "":
		return Reading{}, fmt.Errorf("no series in Prometheus that is being scraped matches %s", p.selectors[lacking])
	}
	values, err := p.valuesOf(latest)
	if err != nil {
		return Reading{}, err
	}
	// Samples starts further back, so its totals must not have seen these values.
	reading, err := newAccumulator(p.config).add(values)
	if err != nil && p.config.Query != "" {
		// A ratio of rates has no value until there is load.
		reading, err = Reading{Value: values[0][queryName]}, nil
	}
	reading.Series, reading.Resolution = len(p.needed), max(p.interval, p.window)
	return reading, err
}

const queryName = "the query's result"

func (p *prometheus) valuesOf(r round) (snapshot, error) {
	if p.config.Query != "" {
		result, err := p.api.number(p.config.Query, r.to)
		return snapshot{{queryName: result.value}}, err
	}
	values := newSnapshot(len(p.selectors))
	for id, value := range r.values {
		values[id.term][id.name] = value
	}
	return values, nil
}

// Restart implements Archive.
func (p *prometheus) Restart() {
	p.clock, p.done, p.accumulator = serverClock{}, 0, newAccumulator(p.config)
}

// Samples implements Archive. A request that fails is no gap by itself: the next may bring what it missed.
func (p *prometheus) Samples(now func() time.Duration) (samples []results.Sample) {
	if !p.clock.known {
		p.synchronize(now)
	}
	asked := now()
	present, err := p.api.now()
	switch {
	case err == nil:
		if p.clock.observe(asked, present, now()) {
			samples, p.done = append(samples, results.Sample{At: asked, Problem: "the Prometheus server's clock jumped"}), present
		}
	case !p.clock.known:
		return []results.Sample{{At: asked, Problem: err.Error()}}
	default:
		present = p.clock.toServer(asked)
	}
	if p.done == 0 {
		p.done = present - 3*p.interval
	}
	var h history
	if err == nil {
		h, err = p.fetch(p.done, present)
	}
	for {
		// A scrape may be a little late, but one that was skipped is a gap.
		deadline := p.done + p.interval*9/5
		r, missing := h.roundAfter(p.done, deadline, p.needed)
		switch {
		case len(missing) == 0:
			p.done = r.to
			samples = append(samples, p.sampleOf(r))
		case present < deadline+maxSampleDelay:
			return samples
		default:
			p.done += p.interval
			samples = append(samples, results.Sample{At: p.clock.toLocal(p.done), Problem: cmp.Or(err, stopped(missing)).Error()})
		}
	}
}

// synchronize waits for the next second of a server that tells the time in whole ones, as VictoriaMetrics does.
// Only that shows when its seconds begin.
func (p *prometheus) synchronize(now func() time.Duration) {
	const tries, pause = 40, 30 * time.Millisecond
	var first time.Duration
	for range tries {
		asked := now()
		present, err := p.api.now()
		if err != nil {
			return
		}
		p.clock.observe(asked, present, now())
		first = cmp.Or(first, present)
		if present != first || present%time.Second != 0 {
			return
		}
		time.Sleep(pause)
	}
}

func stopped(series []string) error {
	if len(series) == 1 {
		return fmt.Errorf("no new sample in Prometheus of %s", series[0])
	}
	return fmt.Errorf("no new sample in Prometheus of %d series, such as %s", len(series), series[0])
}

func (p *prometheus) sampleOf(r round) results.Sample {
	span := r.to - r.from + p.window
	sample := results.Sample{At: p.clock.toLocal(r.to) - span/2, Took: span + p.clock.uncertainty()}
	var returned error
	for id, value := range r.values {
		p.needed[id] = true
		if !p.dormant[id] {
			continue
		}
		// What it counted while it was away belongs to no interval.
		delete(p.dormant, id)
		returned = errors.New(id.name + " was not being scraped until now")
		if p.config.Query == "" {
			p.accumulator.counters[id.term].startAt(id.name, value)
		}
	}
	var reading Reading
	values, err := p.valuesOf(r)
	if err == nil {
		reading, err = p.accumulator.add(values)
	}
	if err = cmp.Or(err, returned); err != nil {
		sample.Problem = err.Error()
	} else {
		sample.Value, sample.Of = reading.Value, reading.Of
	}
	return sample
}

// seriesID names a series within one of a signal's selectors.
type seriesID struct {
	term int
	name string
}

// history has the raw samples of each series, oldest first.
type history map[seriesID][]point

// round has one scrape of every series. Prometheus spreads its targets over the
// interval, so their sum is not of one moment but of the time from one to another.
type round struct {
	from, to time.Duration
	values   map[seriesID]float64
}

// after returns the index of the first point after a moment.
func after(points []point, at time.Duration) int {
	i, _ := slices.BinarySearchFunc(points, at+1, func(p point, at time.Duration) int { return cmp.Compare(p.at, at) })
	return i
}

// roundAfter returns the first round that follows a moment. If some of the needed
// series have no sample by the deadline, it names them instead.
func (h history) roundAfter(at, deadline time.Duration, needed map[seriesID]bool) (r round, missing []string) {
	for id := range needed {
		if points := h[id][after(h[id], at):]; len(points) == 0 || points[0].at > deadline {
			missing = append(missing, id.name)
		} else {
			r.to = max(r.to, points[0].at)
		}
	}
	if len(missing) > 0 {
		slices.Sort(missing)
		return round{}, slices.Compact(missing)
	}
	r.from, r.values = r.to, map[seriesID]float64{}
	for id, points := range h {
		if i := after(points, r.to) - 1; i >= 0 && points[i].at > at {
			r.from, r.values[id] = min(r.from, points[i].at), points[i].value
		}
	}
	return r, nil
}

// scrapeInterval is the usual time between a series' latest samples, or 0 if it has only one.
func scrapeInterval(points []point) time.Duration {
	const considered, precision = 10, 10 * time.Millisecond
	var gaps []time.Duration
	for i := max(1, len(points)-considered); i < len(points); i++ {
		gaps = append(gaps, points[i].at-points[i-1].at)
	}
	if len(gaps) == 0 {
		return 0
	}
	slices.Sort(gaps)
	usual := gaps[(len(gaps)-1)/2]
	if whole := usual.Round(time.Second); (usual - whole).Abs() < usual/10 {
		return whole
	}
	return max(precision, usual.Round(precision))
}

// live returns the series that are still being scraped, and the longest of their intervals.
func (h history) live(now time.Duration) (live map[seriesID]bool, interval time.Duration) {
	live = map[seriesID]bool{}
	isCurrent := func(points []point, every time.Duration) bool {
		return every > 0 && now-points[len(points)-1].at <= 2*every+maxSampleDelay
	}
	for id, points := range h {
		own := scrapeInterval(points)
		if isCurrent(points, own) {
			live[id], interval = true, max(interval, own)
		}
	}
	// A series with one sample so far goes by the others' interval.
	for id, points := range h {
		if len(points) == 1 && isCurrent(points, interval) {
			live[id] = true
		}
	}
	return live, interval
}

// newest is the time of the latest sample of any series.
func (h history) newest() time.Duration {
	var newest time.Duration
	for _, points := range h {
		newest = max(newest, points[len(points)-1].at)
	}
	return newest
}

// clockJump is more than drift can come to between two readings.
const clockJump = 250 * time.Millisecond

// serverClock maps a server's times onto ours. The two clocks need not agree:
// each reading of the server's was made between our asking and its answer.
type serverClock struct {
	known bool
	// Our time minus the server's is between low and high.
	low, high time.Duration
}

// observe narrows the difference, and reports whether it has jumped.
func (c *serverClock) observe(asked, server, answered time.Duration) (jumped bool) {
	low, high := asked-server-time.Millisecond, answered-server+time.Millisecond
	if server%time.Second == 0 {
		low -= time.Second // it may have left out the fraction
	}
	if apart := max(low-c.high, c.low-high); !c.known || apart > 0 {
		jumped = c.known && apart > clockJump
		*c = serverClock{true, low, high}
		return jumped
	}
	c.low, c.high = max(c.low, low), min(c.high, high)
	return false
}

func (c *serverClock) uncertainty() time.Duration { return c.high - c.low }

func (c *serverClock) toLocal(server time.Duration) time.Duration {
	return server + c.low + c.uncertainty()/2
}

func (c *serverClock) toServer(ours time.Duration) time.Duration { return ours - c.toLocal(0) }
