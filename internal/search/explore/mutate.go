package explore

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/workloads"
)

// maxDrawnSteps bounds a drawn schedule, which would otherwise grow with each generation.
const maxDrawnSteps = 24

// draft is a schedule that is being varied.
type draft struct {
	*explorer
	profile.Schedule
	from *parent
}

// mutations each change a draft a little, and report whether they found anything to change.
var mutations = []func(*draft) bool{
	(*draft).moveStep, (*draft).moveStep, (*draft).changeRate, (*draft).changeLength, (*draft).changeKey, (*draft).repeatStep,
	(*draft).addFault, (*draft).addFault, (*draft).addWorkload, (*draft).addWorkload, (*draft).addBurst, (*draft).addBurst, (*draft).dropStep,
}

func oneOf[T any](random *rand.Rand, list []T) T { return list[random.IntN(len(list))] }

// mutated draws a schedule near the parent's. It reports false if the draw is not worth a trial.
func (e *explorer) mutated(from *parent) (profile.Schedule, bool) {
	d := &draft{explorer: e, Schedule: from.schedule.Clone(), from: from}
	changed := false
	for range 1 + e.random.IntN(3) {
		changed = oneOf(e.random, mutations)(d) || changed
	}
	return d.finished(changed)
}

// crowdNextKey is the ordinary traffic with a crowd on a popular key that has not had one. The aims take one key for all,
// but keys differ: one page may be far slower to build than the rest, or be cached in another way.
func (e *explorer) crowdNextKey() (profile.Schedule, bool) {
	const popular = 8
	first := e.pool.parents[0]
	keys := slices.Clone(first.suspects)
	for rank := range min(popular, e.profile.Catalog().Len()) {
		keys = append(keys, e.profile.Catalog().ID(rank+1))
	}
	for _, p := range e.pool.parents {
		for _, w := range p.schedule.Workloads {
			keys = slices.DeleteFunc(keys, func(key string) bool { return w.Type == workloads.HotKey && w.Key == key && len(p.schedule.Chaos) == 0 })
		}
	}
	if len(keys) == 0 {
		return profile.Schedule{}, false
	}
	d := &draft{explorer: e, Schedule: profile.Schedule{Duration: first.schedule.Duration, Workloads: slices.Clone(e.allowance.Traffic)}, from: first}
	return d.finished(d.burst(keys[0], time.Second, 0))
}

// finished gives a draft its seed and its length, and fits it under max_rate.
func (d *draft) finished(changed bool) (profile.Schedule, bool) {
	e, from := d.explorer, d.from
	edges := e.edges(d.Schedule)
	if !changed || len(edges) == 0 || len(d.Workloads)+len(d.Chaos) > max(maxDrawnSteps, len(from.schedule.Workloads)+len(from.schedule.Chaos)) {
		return d.Schedule, false
	}
	d.Seed = e.newSeed()
	if !slices.Equal(edges, e.edges(from.schedule)) {
		d.Duration = max(d.Duration, wholeSeconds(slices.Max(edges)+e.watchTime(d.Schedule)))
	}
	if d.Duration > 2*e.longestAim() || e.foregone(d.Schedule) {
		return d.Schedule, false
	}
	// Under max_rate the ordinary traffic makes room for a burst, unless a hit ratio would fall just for that. Then the burst is made smaller.
	if !slices.ContainsFunc(e.profile.AllAssertions(), func(a assertions.Assertion) bool { return a.Metric == metric.HitRatio.Name }) {
		d.Schedule = e.allowance.Fit(d.Schedule)
	}
	for range 4 {
		if e.allowance.Check(d.Schedule) == nil {
			break
		}
		for i, w := range d.Workloads {
			if !e.isOrdinary(w) && !w.Writes() {
				d.Workloads[i] = atRateTimes(w, 0.6)
			}
		}
	}
	return d.Schedule, !slices.ContainsFunc(d.Workloads, func(w workloads.Workload) bool {
		own, is := e.ordinary(w)
		return is && topRate(w) < topRate(own)/12 // it has made so much room that it is no longer there
	})
}

func (e *explorer) longestAim() (longest time.Duration) {
	for _, a := range e.aims {
		for _, s := range a.Schedules {
			longest = max(longest, s.Duration)
		}
	}
	return longest
}

// extra picks a workload that is not ordinary traffic, or returns nil.
func (d *draft) extra(fits func(workloads.Workload) bool) *workloads.Workload {
	for _, i := range d.random.Perm(len(d.Workloads)) {
		if !d.isOrdinary(d.Workloads[i]) && fits(d.Workloads[i]) {
			return &d.Workloads[i]
		}
	}
	return nil
}

func anyWorkload(workloads.Workload) bool { return true }

// faultOrNil picks a fault half of the time.
func (d *draft) faultOrNil() *fault.Step {
	if len(d.Chaos) == 0 || d.random.IntN(2) == 0 {
		return nil
	}
	return &d.Chaos[d.random.IntN(len(d.Chaos))]
}

// offset is a short time, before or after. Races are won by about a fill's time, so half of the draws are of that size.
func (d *draft) offset() time.Duration {
	size := max(d.measured.Main().FillTime, 5*time.Millisecond)
	if d.random.IntN(2) == 0 {
		size = oneOf(d.random, []time.Duration{100 * time.Millisecond, 500 * time.Millisecond, 2 * time.Second})
	}
	return time.Duration((2*d.random.Float64() - 1) * float64(size)).Round(time.Millisecond)
}

// moment is a time near the edge of a step, or else any time. It is never in the first second, in which the traffic settles.
func (d *draft) moment() time.Duration {
	at := time.Duration(d.random.Int64N(int64(d.Duration*2/3) + 1)).Round(time.Millisecond)
	if edges := d.edges(d.Schedule); len(edges) > 0 && d.random.IntN(4) > 0 {
		at = oneOf(d.random, edges) + d.offset()
	}
	return max(at, time.Second)
}

func (d *draft) factor() float64 { return oneOf(d.random, []float64{0.5, 1.5, 2, 4}) }

func (d *draft) moveStep() bool {
	var at *time.Duration
	switch step, w := d.faultOrNil(), d.extra(anyWorkload); {
	case step != nil:
		at = &step.At
	case w != nil:
		at = &w.At
	default:
		return false
	}
	*at = oneOf(d.random, []time.Duration{max(*at+d.offset(), min(*at, time.Second)), d.moment()})
	return true
}

func (d *draft) changeRate() bool {
	w := d.extra(func(w workloads.Workload) bool { return topRate(w) > 0 })
	if w != nil {
		*w = atRateTimes(*w, d.factor())
	}
	return w != nil
}

func (d *draft) changeLength() bool {
	scaled := func(length time.Duration) time.Duration {
		return time.Duration(float64(length) * d.factor()).Round(time.Millisecond)
	}
	switch step, w := d.faultOrNil(), d.extra(func(w workloads.Workload) bool { return w.For > 0 }); {
	case step != nil && step.Lag > 0 && d.random.IntN(2) == 0:
		step.Lag = scaled(step.Lag)
	case step != nil && step.For != nil:
		step.For = new(scaled(*step.For))
	case w != nil:
		w.For = scaled(w.For)
	default:
		return false
	}
	return true
}

// key picks a key to read: one that the parent's trial points to, one that the draft uses, or a popular one.
func (d *draft) key() string {
	w := d.extra(func(w workloads.Workload) bool { return len(keysOf(w)) > 0 && !w.Absent })
	catalog := d.profile.Catalog()
	switch draw := d.random.IntN(4); {
	case draw < 2 && len(d.from.suspects) > 0:
		return oneOf(d.random, d.from.suspects)
	case draw < 3 && w != nil:
		return oneOf(d.random, keysOf(*w))
	}
	// Each tenfold of ranks is about as likely as the next.
	return catalog.ID(1 + d.random.Int64N(min(catalog.Len(), oneOf(d.random, []int64{4, 4, 30, 300, catalog.Len()}))))
}

// changeKey moves all the steps that act on one key to another, so that they still meet.
func (d *draft) changeKey() bool {
	w := d.extra(func(w workloads.Workload) bool { return len(keysOf(w)) > 0 && !w.Absent })
	if w == nil {
		return false
	}
	old, fresh := oneOf(d.random, keysOf(*w)), d.key()
	for _, written := range d.Workloads {
		if ids := d.writableIDs(written); slices.Contains(keysOf(written), old) && len(ids) > 0 && !slices.Contains(ids, fresh) {
			fresh = oneOf(d.random, ids)
		}
	}
	swap := func(ids ...string) []string {
		ids = slices.Clone(ids)
		if i := slices.Index(ids, old); i >= 0 && !slices.Contains(ids, fresh) {
			ids[i] = fresh
		}
		return ids
	}
	for i := range d.Workloads {
		if w := &d.Workloads[i]; !d.isOrdinary(*w) {
			w.Key, w.Keys = swap(w.Key)[0], swap(w.Keys...)
		}
	}
	for i := range d.Chaos {
		step := &d.Chaos[i]
		step.Key, step.ShardOf, step.Keys = swap(step.Key)[0], swap(step.ShardOf)[0], swap(step.Keys...)
	}
	return old != fresh
}

// writableIDs lists the keys that may be written as w writes. It is empty if w reads.
func (e *explorer) writableIDs(w workloads.Workload) (ids []string) {
	for _, allowed := range e.allowance.Writes {
		if w.Writes() && allowed.Write == w.Write && allowed.Absent == w.Absent {
			ids = append(ids, keysOf(allowed)...)
		}
	}
	return ids
}

// repeatStep makes a fault flap, or a write come again.
func (d *draft) repeatStep() bool {
	gap, times := max(d.offset().Abs(), time.Millisecond), 2+d.random.IntN(3)
	switch step, w := d.faultOrNil(), d.extra(workloads.Workload.Writes); {
	case step != nil && step.Times == 0:
		step.Every, step.Times = faultEnd(*step)-step.At+time.Second+gap, times
	case w != nil && w.Times == 0:
		w.Every, w.Times = w.For+gap, times
	default:
		return false
	}
	return true
}

// addFault and addWorkload take their steps from other trials: the aims have made one of every kind that the profile allows.
func (d *draft) addFault() bool {
	var steps []fault.Step
	for _, p := range d.pool.parents {
		steps = append(steps, p.schedule.Chaos...)
	}
	if len(steps) == 0 || len(d.Chaos) >= 2 {
		return false
	}
	// By kind first, so that a fault which many trials had is no likelier than another.
	var kinds []string
	for _, step := range steps {
		kinds = append(kinds, faultKind(step))
	}
	slices.Sort(kinds)
	kind := oneOf(d.random, slices.Compact(kinds))
	step := oneOf(d.random, slices.DeleteFunc(steps, func(s fault.Step) bool { return faultKind(s) != kind }))
	step.Name, step.At = d.unusedName(step.Name), d.moment()
	d.Chaos = append(d.Chaos, step)
	return true
}

func (d *draft) addWorkload() bool {
	donor := draft{explorer: d.explorer, Schedule: oneOf(d.random, d.pool.parents).schedule}
	found := donor.extra(anyWorkload)
	if found == nil {
		return false
	}
	w := *found
	w.Name, w.At = d.unusedName(w.Name), d.moment()
	d.Workloads = append(d.Workloads, w)
	return true
}

// addBurst crowds one key: for a moment, or for most of the trial.
func (d *draft) addBurst() bool {
	if d.random.IntN(2) == 0 {
		return d.burst(d.key(), time.Second, 0)
	}
	return d.burst(d.key(), d.moment(), oneOf(d.random, []time.Duration{time.Second, 3 * time.Second}))
}

// burst gives a key all the rate that the rest leaves, or else half of max_rate.
func (d *draft) burst(key string, at, length time.Duration) bool {
	like := oneOf(d.random, d.allowance.Traffic)
	w := workloads.Workload{Name: d.unusedName("burst"), Type: workloads.HotKey, Read: like.Read, Personas: like.Personas, Client: like.Client, Key: key}
	w.SetDefaults()
	w.At, w.For = at, length
	room := max(d.allowance.MaxRate-workloads.PeakRate(d.Workloads, d.profile.Catalog(), d.Duration, 1), d.allowance.MaxRate/2)
	if room < 1 {
		return false
	}
	w.Rate = workloads.Rate(int64(room))
	d.Workloads = append(d.Workloads, w)
	return true
}

func (d *draft) dropStep() bool {
	switch step, w := d.faultOrNil(), d.extra(anyWorkload); {
	case step != nil:
		d.Schedule = without(d.Schedule, step.Name)
	case w != nil:
		d.Schedule = without(d.Schedule, w.Name)
	default:
		return false
	}
	return true
}

func (d *draft) unusedName(name string) string {
	taken, unused := stepNames(d.Schedule), name
	for n := 2; slices.Contains(taken, unused); n++ {
		unused = fmt.Sprintf("%s-%d", name, n)
	}
	return unused
}
