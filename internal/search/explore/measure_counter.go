package explore

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// queryCount is the database's counter during a trial that read one key at a time.
type queryCount struct {
	samples []results.Sample
	// idle is its rate before the first probe.
	idle float64
	// delay is how long a query may take to be counted.
	delay time.Duration
}

func newQueryCount(recording *results.Recording, name string) (c queryCount, usable bool) {
	signal, _ := recording.Plan.Signal(name)
	c.delay = signal.Resolution
	for s := range recording.SampleLists()[name].All() {
		if s.Problem == "" && s.At >= 0 && (len(c.samples) == 0 || s.At-c.samples[len(c.samples)-1].At >= c.delay) {
			c.samples = append(c.samples, *s)
		}
	}
	quiet := slices.IndexFunc(c.samples, func(s results.Sample) bool { return s.At >= quietLead }) - 1
	if quiet < 1 {
		return c, false
	}
	// The trickle's one read is at the very start.
	first, last := c.samples[min(quiet-1, 1)], c.samples[quiet]
	c.idle = (last.Value - first.Value) / (last.At - first.At).Seconds()
	return c, true
}

// between is the queries between two samples beyond the idle rate, and how many chance could add to that.
func (c queryCount) between(from, to results.Sample) (queries, noise float64) {
	span := (to.At - from.At).Seconds()
	idle := c.idle * span
	// The idle rate is itself known only from a second or so.
	return to.Value - from.Value - idle, 3 * math.Sqrt(idle*(1+span))
}

// cached says whether a probe's reads after its first sent no queries, or one each.
func (c queryCount) cached(p probeReads) Known {
	first, last := p.reads[0], p.reads[len(p.reads)-1]
	from := slices.IndexFunc(c.samples, func(s results.Sample) bool { return s.At >= first.sent }) - 1
	to := slices.IndexFunc(c.samples, func(s results.Sample) bool { return s.At > last.sent+last.took+c.delay })
	if to < 0 {
		to = len(c.samples) - 1
	}
	if from < 0 || to <= from {
		return Unknown
	}
	queries, noise := c.between(c.samples[from], c.samples[to])
	switch reads := float64(len(p.reads)); {
	case queries-noise >= 0.75*reads:
		return No
	// A counter that did not move at all may be another database's.
	case queries-noise >= 1 && queries+noise <= reads/2:
		return Yes
	}
	return Unknown
}

// watch treats each interval between two samples as a read, which was a fill if the counter rose.
func (c queryCount) watch(p probeReads) keyWatch {
	var intervals []probeRead
	for i := 1; i < len(c.samples); i++ {
		if c.samples[i].At > p.reads[0].sent && c.samples[i].At <= p.reads[len(p.reads)-1].sent {
			queries, noise := c.between(c.samples[i-1], c.samples[i])
			intervals = append(intervals, probeRead{sent: c.samples[i].At, hit: queries <= noise})
		}
	}
	if len(intervals) == 0 {
		return keyWatch{}
	}
	return watchOf(intervals, isMiss)
}

// learnFromCounter can tell a lifetime only if the database is otherwise idle: one query is lost among others.
func (r *MeasuredRoute) learnFromCounter(p probeReads, absent []probeReads, recording *results.Recording) {
	count, usable := newQueryCount(recording, p.counter)
	if !usable {
		return
	}
	r.Cached = count.cached(p)
	if r.Cached == Unknown {
		return
	}
	_, later := timesOf([]probeReads{p}, isRead)
	r.By = ByCounter
	if len(absent) > 0 {
		r.CachesNotFound = cmp.Or(r.CachesNotFound, count.cached(absent[0]))
	}
	if r.Cached == No {
		r.FillTime = median(later)
		return
	}
	key := count.watch(p)
	r.HitTime = median(later)
	if key.beganCold() {
		r.FillTime = p.reads[0].took
	}
	if count.idle == 0 {
		r.learnLifetime([]keyWatch{key}, true)
		// The counter dates both ends of a life only to its samples, and sees no copy that another cache fills.
		if r.Lifetime.Typical > 0 {
			r.Lifetime.Within = max(r.Lifetime.Within, key.period)
		}
		r.Lifetime.LongerThan, r.Copies = max(r.Lifetime.LongerThan-key.period, 0), 0
	}
}
