//go:build !race

package engine_test

import (
	"math"
	"slices"
	"time"
)

// The oracle works each metric out from the log of a whole run, in the slowest and plainest
// way. It must import nothing from this module, or it would share the verdict's mistakes.

const (
	ms      = time.Millisecond
	endless = time.Duration(math.MaxInt64)
	// absent is the value of a key that is not there.
	absent = "absent"
)

// exchange is a request and its reply. Times count from the start of the load.
type exchange struct {
	// workload is empty for preflight and final reads.
	workload, route, key string
	write, dropped       bool
	// arrived is when the shop got a write, or endless.
	due, sent, arrived, ended time.Duration
	// status is 0 if no reply came.
	status                            int
	timedOut, hit, hitField, degraded bool
	// value is what was written or returned. It is empty, and version 0, if there was none.
	value   string
	version int64
}

func (e *exchange) succeeded() bool { return e.status/100 == 2 || e.status == 304 }

// period is the time of a workload or a chaos step. "after" counts from over.
type period struct{ from, to, over time.Duration }

// state is a value that a key truly had, and from when.
type state struct {
	value string
	since time.Duration
}

// chronicle is everything that happened in a run.
type chronicle struct {
	duration, tick time.Duration
	// exchanges are in order of sending, followed by the drops.
	exchanges []*exchange
	periods   map[string]period
	// asksForAbsent is by workload, definesHit by route, and the others by key.
	asksForAbsent, definesHit map[string]bool
	comesAndGoes, stocked     map[string]bool
	truth                     map[string][]state
	// seenBy are the read routes that show writes.
	seenBy []string
}

// claim is an assertion. Its bound is a max, unless isMin is set.
type claim struct {
	metric                string
	isMin                 bool
	bound                 int64 // nanoseconds, or millionths
	perMille              int64 // the percentile
	workload, read        string
	from, to              time.Duration
	during, except, after string
	within, every         time.Duration
}

// covers reports whether a claim's time scopes take in the grain of time that starts at the given moment.
func (c *chronicle) covers(a claim, at, grain time.Duration) bool {
	tick := at - at%c.tick
	touches := func(name string) bool {
		p, began := c.periods[name]
		return began && tick < p.to && tick+c.tick > p.from
	}
	p, began := c.periods[a.after]
	return at >= a.from && (a.to == 0 || at+grain <= a.to) &&
		(a.during == "" || touches(a.during)) && !touches(a.except) &&
		(a.after == "" || began && at >= p.over+a.within)
}

// intervals returns the requests of each interval in which the claim must hold.
func (c *chronicle) intervals(a claim) [][]*exchange {
	width := a.every
	if width == 0 && a.after != "" {
		width = time.Second
	}
	intervalOf, count := map[time.Duration]int{}, 0
	for at := time.Duration(0); at < c.duration; at += c.tick {
		var piece []time.Duration
		for ; at < c.duration && c.covers(a, at, c.tick); at += c.tick {
			piece = append(piece, at)
		}
		for i, tick := range piece {
			left := time.Duration(len(piece)-i) * c.tick
			if count == 0 || width > 0 && (i == 0 || (tick-piece[0])%width == 0 && left >= width) {
				count++
			}
			intervalOf[tick] = count
		}
	}
	all := make([][]*exchange, count+1)
	for _, e := range c.exchanges {
		if c.counts(a, e) {
			i := intervalOf[e.due-e.due%c.tick]
			all[i] = append(all[i], e)
		}
	}
	return slices.DeleteFunc(all[1:], func(requests []*exchange) bool { return len(requests) == 0 })
}

func (c *chronicle) counts(a claim, e *exchange) bool {
	switch {
	case e.workload == "", a.workload != "" && a.workload != e.workload, a.read != "" && a.read != e.route:
		return false
	case a.metric == "hit_ratio":
		return !e.write && c.definesHit[e.route] && (a.workload != "" || !c.asksForAbsent[e.workload])
	}
	return !e.write || a.metric != "degraded_ratio"
}

// failed is the definition of an error. Every workload names its client, so one that asks for absent keys has earned a 429.
func (c *chronicle) failed(e *exchange) bool {
	switch {
	case e.write:
	case e.status == 404 && c.comesAndGoes[e.key]:
		return c.stocked[e.key] && !slices.ContainsFunc(c.exchanges, func(w *exchange) bool {
			return w.write && w.key == e.key && w.value == absent && w.sent <= e.ended && (w.status/100 != 4 || w.ended >= e.ended)
		})
	case e.status == 404, e.status == 429:
		return !c.asksForAbsent[e.workload]
	}
	return !e.succeeded()
}

// figure is a fraction, so that no rounding comes between it and a bound.
type figure struct{ part, of int64 }

// beyond reports whether f is worse than other.
func (f figure) beyond(other figure, isMin bool) bool {
	if isMin {
		f, other = other, f
	}
	return f.part*other.of > other.part*f.of
}

// worst returns the figure of a claim's worst interval, in the unit of its bound, unless no request is in scope.
func (c *chronicle) worst(a claim) (worst figure, found bool) {
	for _, requests := range c.intervals(a) {
		if f := c.measure(a, requests); !found || f.beyond(worst, a.isMin) {
			worst, found = f, true
		}
	}
	return worst, found
}

func (c *chronicle) measure(a claim, requests []*exchange) figure {
	var times []time.Duration
	var count int64
	for _, e := range requests {
		switch {
		case a.metric == "latency" && (e.dropped || e.timedOut):
			times = append(times, endless)
		case a.metric == "latency":
			times = append(times, e.ended-e.due)
		case a.metric == "error_ratio" && c.failed(e),
			a.metric == "hit_ratio" && e.hit && !e.degraded && !c.failed(e),
			a.metric == "degraded_ratio" && e.degraded && !c.failed(e):
			count++
		}
	}
	slices.Sort(times)
	for i, took := range times {
		if int64(i+1)*1000 >= a.perMille*int64(len(times)) {
			return figure{int64(took), 1}
		}
	}
	return figure{count * 1e6, int64(len(requests))}
}

// blind reports whether a claim counts reads on a route where no reply ever said whether it was a hit.
func (c *chronicle) blind(a claim) bool {
	told := map[string]bool{}
	for _, e := range c.exchanges {
		told[e.route] = told[e.route] || e.workload != "" && e.hitField && !c.failed(e)
	}
	return a.metric == "hit_ratio" && slices.ContainsFunc(c.exchanges, func(e *exchange) bool { return c.counts(a, e) && !told[e.route] })
}
