package explore

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/workloads"
)

const (
	// calm is how long a trial runs before anything happens, as a diagnosis needs healthy seconds to compare with.
	calm = 3 * time.Second
	// maxWait is the longest lifetime that a trial waits out, and shortWait the longest that it does not try to cut short first.
	maxWait, shortWait = 2 * time.Minute, 15 * time.Second
	// These stand in for figures that could not be measured.
	guessedFill, guessedWrite = 50 * time.Millisecond, 20 * time.Millisecond
	// guessedSlowWrite is for a system other than the shop, whose writes may be forms in an admin page.
	guessedSlowWrite = 500 * time.Millisecond
)

// aimer has what the aims are fitted to.
type aimer struct {
	*Allowance
	p       *profile.Profile
	m       Measured
	bounds  []assertions.Assertion
	catalog *workloads.Catalog
	// usual is the peak rate of the ordinary traffic.
	usual float64
	// routes are those of the traffic, the busiest first.
	routes []routeShare
	// updates and lifecycle have the keys that may be changed, and those that may be created or deleted.
	updates, lifecycle []writable
	// staleBound is the longest time for which a bound lets an old value be served, or a second if none does.
	staleBound time.Duration
}

// routeShare is a read route, with a workload that reads it and its share of the ordinary traffic.
type routeShare struct {
	name  string
	like  workloads.Workload
	share float64
}

// writable is some keys, and a workload of the profile that says how and by whom they are written.
type writable struct {
	like workloads.Workload
	ids  []string
}

func newAimer(allowance *Allowance, m Measured) *aimer {
	p := allowance.Profile
	a := &aimer{Allowance: allowance, p: p, m: m, bounds: p.AllAssertions(), catalog: p.Catalog()}
	a.usual = workloads.PeakRate(p.WithLinks(a.Traffic), a.catalog, p.Duration, 1)
	for _, w := range a.Writes {
		a.addWritable(w)
	}
	for _, w := range a.Traffic {
		a.addRoute(w)
	}
	slices.SortStableFunc(a.routes, func(x, y routeShare) int { return cmp.Compare(y.share, x.share) })
	for _, bound := range a.bounds {
		if bound.Metric == metric.StaleWindow.Name && bound.Max != nil {
			a.staleBound = max(a.staleBound, time.Duration(bound.Max.Value*float64(time.Second)))
		}
	}
	a.staleBound = cmp.Or(a.staleBound, time.Second)
	return a
}

func (a *aimer) addRoute(w workloads.Workload) {
	i := slices.IndexFunc(a.routes, func(r routeShare) bool { return r.name == w.Read })
	if i < 0 {
		i, a.routes = len(a.routes), append(a.routes, routeShare{name: w.Read, like: w})
	}
	a.routes[i].share += max(w.Expected(a.catalog, a.p.Duration, 1, 0, a.p.Duration), 1)
}

// addWritable joins the keys of workloads that write in the same way.
func (a *aimer) addWritable(w workloads.Workload) {
	list := &a.lifecycle
	if a.Effect(w) == target.Update {
		list = &a.updates
		if w.Absent {
			return // its keys exist only after a create
		}
	}
	i := slices.IndexFunc(*list, func(other writable) bool {
		like := other.like
		return like.Write == w.Write && like.Absent == w.Absent && like.ReadBack == w.ReadBack && slices.Equal(like.Personas, w.Personas)
	})
	if i < 0 {
		i, *list = len(*list), append(*list, writable{like: w})
	}
	known := map[string]bool{}
	for _, id := range (*list)[i].ids {
		known[id] = true
	}
	(*list)[i].ids = append((*list)[i].ids, slices.DeleteFunc(slices.Clone(w.Keys), func(id string) bool { return known[id] })...)
}

// rateFor is the rate that the ordinary traffic leaves free, or the given share of max_rate if that is more.
// The ordinary traffic then makes room.
func (a *aimer) rateFor(share float64) float64 { return max(a.MaxRate-a.usual, share*a.MaxRate) }

// fillTime is that of the slowest route that the traffic reads.
func (a *aimer) fillTime() time.Duration {
	var slowest time.Duration
	for _, r := range a.routes {
		slowest = max(slowest, a.m.Route(r.name).FillTime)
	}
	return max(cmp.Or(slowest, guessedFill), 2*time.Millisecond)
}

// sustained is how long steady pressure must last for each bound on it to have a whole interval.
func (a *aimer) sustained() time.Duration {
	length := 2 * calm
	for _, bound := range a.bounds {
		if strain.judges(bound) {
			length = max(length, min(bound.From+2*bound.Every+calm, a.p.Duration))
		}
	}
	return length
}

// recovery is how long a trial goes on after a fault or a surge, to see whether the system comes back in the time that a bound gives it.
func (a *aimer) recovery() time.Duration {
	length := calm + time.Second
	for _, bound := range a.bounds {
		if bound.After != "" {
			length = max(length, bound.Within+max(2*bound.Every, calm))
		}
	}
	return length
}

func (a *aimer) needWrites() need {
	return need{len(a.updates) > 0, "no key may be written; name some in a workload of type write", "workloads"}
}

func (a *aimer) needCreates() need {
	return need{len(a.lifecycle) > 0, "no key may be created or deleted; name some in a write workload whose route has that effect", "workloads"}
}

func (a *aimer) needPersonas() need {
	return need{len(a.p.Personas) > 0, "there is only one kind of visitor; describe one who is logged in", "personas"}
}

func (a *aimer) needHeadroom() need {
	return need{a.MaxRate >= 1.5*a.usual, "the ordinary traffic leaves no room for one; allow at least half as much again", "explore.max_rate"}
}

// sketch is a schedule without its ordinary traffic, in which the first thing happens at calm or later.
type sketch struct {
	*aimer
	workloads []workloads.Workload
	chaos     []fault.Step
	end       time.Duration
}

func (a *aimer) sketch() *sketch { return &sketch{aimer: a} }

// until makes the trial last at least so long.
func (k *sketch) until(end time.Duration) *sketch {
	k.end = max(k.end, wholeSeconds(end))
	return k
}

// add gives the workload a name that nothing else has, since a bound may name the profile's own.
func (k *sketch) add(w workloads.Workload) *sketch {
	w.Name = k.freeName(w.Name, k.p.Workloads, k.Faults)
	w.At, w.For = w.At.Round(time.Millisecond), w.For.Round(time.Millisecond)
	k.workloads = append(k.workloads, w)
	return k
}

func (k *sketch) freeName(wanted string, reserved []workloads.Workload, steps []fault.Step) string {
	name := wanted
	taken := func() bool {
		return slices.ContainsFunc(slices.Concat(k.workloads, reserved), func(w workloads.Workload) bool { return w.Name == name }) ||
			slices.ContainsFunc(slices.Concat(k.chaos, steps), func(s fault.Step) bool { return s.Name == name })
	}
	for n := 2; taken(); n++ {
		name = fmt.Sprint(wanted, "-", n)
	}
	return name
}

// reads is a workload that reads a route as the ordinary traffic does, from at to the end.
func (r routeShare) reads(name string, kind workloads.Type, rate float64, at time.Duration) workloads.Workload {
	w := workloads.Workload{Name: name, Type: kind, Read: r.name, Rate: roundRate(rate), At: at, Personas: r.like.Personas}
	w.SetDefaults()
	return w
}

func (r routeShare) readsKeys(name string, ids []string, rate float64, at time.Duration) workloads.Workload {
	return withKeys(r.reads(name, workloads.HotKey, rate, at), ids)
}

func withKeys(w workloads.Workload, ids []string) workloads.Workload {
	if len(ids) == 1 {
		w.Key = ids[0]
	} else {
		w.Keys = ids
	}
	return w
}

// roundRate rounds down to what a person would write: whole requests a second, or a minute.
func roundRate(perSecond float64) workloads.Rate {
	if perSecond >= 5 {
		return workloads.Rate(math.Floor(perSecond))
	}
	return workloads.Rate(max(math.Floor(perSecond*60), 1) / 60)
}

// schedule adds as much of the ordinary traffic as max_rate has room for. Its need is zero unless the schedule cannot be run.
func (k *sketch) schedule(shows symptom) (profile.Schedule, need) {
	s := k.delayed(k.firstJudged(shows))
	traffic := slices.DeleteFunc(slices.Clone(k.Traffic), func(w workloads.Workload) bool { return w.At >= s.Duration })
	s.Workloads = append(traffic, s.Workloads...)
	s = k.Fit(s)
	lack := need{key: "workloads"}
	if len(s.Chaos) > 0 {
		lack.key = "explore.faults"
	}
	_, err := k.p.WithSchedule(s)
	if err == nil {
		lack.key, err = "explore.max_rate", k.Check(s)
	}
	if err == nil {
		return s, need{}
	}
	lack.reason = problem.All(err)[0].Message
	return s, lack
}

// firstJudged is the earliest time at which a bound would see the symptom.
func (k *sketch) firstJudged(shows symptom) time.Duration {
	first := k.p.Duration
	for _, bound := range k.bounds {
		if shows.judges(bound) {
			first = min(first, bound.From)
		}
	}
	return first
}

// delayed moves everything so that calm comes no sooner than the given time.
func (k *sketch) delayed(until time.Duration) profile.Schedule {
	delay := max(until-calm, 0)
	s := profile.Schedule{Duration: k.end + delay, Seed: k.p.Seed, Workloads: slices.Clone(k.workloads), Chaos: slices.Clone(k.chaos)}
	for i := range s.Workloads {
		s.Workloads[i].At += delay
	}
	for i := range s.Chaos {
		s.Chaos[i].At += delay
	}
	return s
}
