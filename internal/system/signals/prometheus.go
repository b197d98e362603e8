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
	// lateness is how long after its timestamp a sample may take to reach the server.
	lateness = 3 * time.Second
)

// prometheus follows the raw samples of a signal's series on a server. A query is
// evaluated once a scrape, and only while every series that it reads gets samples.
type prometheus struct {
	api       promAPI
	config    Config
	selectors []string
	// window is how far back in time a value may reach from its timestamp.
	window time.Duration
	tally  *tally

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
	var reads outline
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
		window: max(reads.window, c.Resolution), tally: newTally(c),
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
	reading, err := newTally(p.config).add(values)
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
func (p *prometheus) Restart() { p.clock, p.done, p.tally = serverClock{}, 0, newTally(p.config) }

// Samples implements Archive. A request that fails is no gap by itself: the next may bring what it missed.
func (p *prometheus) Samples(now func() time.Duration) (samples []results.Sample) {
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
		present = p.clock.theirs(asked)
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
		case present < deadline+lateness:
			return samples
		default:
			p.done += p.interval
			samples = append(samples, results.Sample{At: p.clock.ours(p.done), Problem: cmp.Or(err, stopped(missing)).Error()})
		}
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
	sample := results.Sample{At: p.clock.ours(r.to) - span/2, Took: span + p.clock.unsure()}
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
			p.tally.counters[id.term].startAt(id.name, value)
		}
	}
	var reading Reading
	values, err := p.valuesOf(r)
	if err == nil {
		reading, err = p.tally.add(values)
	}
	if err = cmp.Or(err, returned); err != nil {
		sample.Problem = err.Error()
	} else {
		sample.Value, sample.Of = reading.Value, reading.Of
	}
	return sample
}
