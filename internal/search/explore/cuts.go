package explore

import (
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/workloads"
)

// Shrinking stops at these, below which a run has too little in it to be judged.
const (
	leastRate   = 2
	leastLength = time.Second
)

// cut is one way to make a finding's schedule smaller.
type cut struct {
	// name is the same for the same cut of a later, smaller schedule.
	name      string
	schedule  profile.Schedule
	dropsStep bool
}

// cutsOf lists the cuts, those that take most away first, since the budget may end after a few.
func (e *explorer) cutsOf(f *finding) []cut {
	// The hit ratio of thinner traffic is lower in any system, so a bound on it is only fair with all of that traffic.
	keepsTraffic := slices.ContainsFunc(f.broke, func(b breach) bool { return b.metric == metric.HitRatio.Name })
	var steps, traffic []string
	for _, name := range stepNames(f.Schedule) {
		switch {
		case !slices.ContainsFunc(f.Schedule.Workloads, func(w workloads.Workload) bool { return w.Name == name && e.isOrdinary(w) }):
			steps = append(steps, name)
		case !keepsTraffic:
			traffic = append(traffic, name)
		}
	}
	all := slices.Concat(e.toOneKey(f), dropCuts(f.Schedule, steps), e.timeCuts(f), dropCuts(f.Schedule, traffic))
	for i, w := range f.Schedule.Workloads {
		if slices.Contains(steps, w.Name) || slices.Contains(traffic, w.Name) {
			all = append(all, e.workloadCuts(f, i)...)
		}
	}
	for i := range f.Schedule.Chaos {
		all = append(all, faultCuts(f.Schedule, i)...)
	}
	return all
}

// dropCuts takes away halves of a long list of steps, and then each one.
func dropCuts(s profile.Schedule, names []string) (cuts []cut) {
	for size := len(names) / 2; size >= 2; size /= 2 {
		for group := range slices.Chunk(names, size) {
			if len(group) > 1 {
				cuts = append(cuts, cut{name: fmt.Sprint("drop ", group), schedule: without(s, group...)})
			}
		}
	}
	for _, name := range names {
		cuts = append(cuts, cut{name: "drop " + name, schedule: without(s, name), dropsStep: true})
	}
	return cuts
}

// toOneKey takes away, in one trial, all that was done to other keys than the one that failed.
func (e *explorer) toOneKey(f *finding) []cut {
	if f.Result < 0 {
		return nil
	}
	var key string
	switch result := f.Trial.Judgement.Results[f.Result]; {
	case len(result.Windows) > 0:
		key = result.Windows[0].Key
	case len(result.Missing) > 0:
		key = result.Missing[0].Key
	case f.cause != "":
		key = f.Trial.Causes[f.Result].Summary.Key
	}
	s, changed := f.Schedule.Clone(), false
	for i, w := range s.Workloads {
		if keys := e.namedKeys(s, w); !e.isOrdinary(w) && len(keys) > 1 && slices.Contains(keys, key) {
			s.Workloads[i], changed = onKeys(w, key), true
			if w.Type == workloads.HotKey && float64(topRate(w)) >= float64(leastRate*len(keys)) {
				s.Workloads[i] = atRateTimes(s.Workloads[i], 1/float64(len(keys)))
			}
		}
	}
	for i, step := range s.Chaos {
		if len(step.Keys) > 1 && slices.Contains(step.Keys, key) {
			s.Chaos[i].Key, s.Chaos[i].Keys, changed = key, nil, true
		}
	}
	for _, w := range s.Workloads {
		if keys := e.namedKeys(s, w); !e.isOrdinary(w) && len(keys) > 0 && !slices.Contains(keys, key) {
			s, changed = without(s, w.Name), true
		}
	}
	if key == "" || !changed {
		return nil
	}
	return []cut{{name: "only one key", schedule: s}}
}

func (e *explorer) namedKeys(s profile.Schedule, w workloads.Workload) []string {
	if w.Writes() {
		return w.WrittenIDs(e.profile.Catalog(), s.Seed)
	}
	return keysOf(w)
}

// expiryWait is how long the traffic must last to be sure of meeting an expiry, if that is all that can have emptied the cache.
// A shorter run would fail only when a copy happens to be old enough.
func (e *explorer) expiryWait(f *finding) time.Duration {
	_, to, known := e.measured.Main().Expiry()
	if !known || f.cause != diagnose.Herd && f.cause != diagnose.ManyKeys || len(f.Schedule.Chaos) > 0 {
		return 0
	}
	return to
}

// timeCuts end the run sooner and begin its steps earlier. They leave the time that a mended system needs to pass.
func (e *explorer) timeCuts(f *finding) (cuts []cut) {
	s, edges := f.Schedule, e.edges(f.Schedule)
	earliest := max(e.watchTime(s), e.expiryWait(f)+time.Second)
	if len(edges) > 0 {
		earliest = max(slices.Max(edges)+e.watchTime(s), edges[0]+earliest)
	}
	ends := []time.Duration{earliest, max(earliest, s.Duration/2)}
	if f.Result >= 0 && f.Trial.Judgement.Results[f.Result].When != nil {
		ends[1] = max(earliest, min(ends[1], f.Trial.Judgement.Results[f.Result].When.To+time.Second))
	}
	for i, end := range ends {
		// A second or two less is not worth a trial.
		end = wholeSeconds(end)
		if end <= s.Duration*4/5 && (i == 0 || end > wholeSeconds(earliest)) {
			cuts = append(cuts, cut{name: fmt.Sprint("end at ", end), schedule: endedAt(s, end)})
		}
	}

	// Ramps of the ordinary traffic make room for steps, which must not move out of it.
	ramps := slices.ContainsFunc(s.Workloads, func(w workloads.Workload) bool { return e.isOrdinary(w) && len(w.Stages) > 0 })
	if len(edges) == 0 || edges[0] < 4*time.Second || ramps {
		return cuts
	}
	by, earlier := (edges[0] - 2*time.Second).Truncate(time.Second), s.Clone()
	for i, w := range earlier.Workloads {
		if !e.isOrdinary(w) {
			earlier.Workloads[i].At -= by
		}
	}
	for i := range earlier.Chaos {
		earlier.Chaos[i].At -= by
	}
	return append(cuts, cut{name: "begin earlier", schedule: endedAt(earlier, s.Duration-by)})
}

func (e *explorer) workloadCuts(f *finding, i int) (cuts []cut) {
	s, w := f.Schedule, f.Schedule.Workloads[i]
	add := func(what string, smaller workloads.Workload) {
		c := cut{name: w.Name + ": " + what, schedule: s.Clone()}
		c.schedule.Workloads[i] = smaller
		cuts = append(cuts, c)
	}
	if w.Every > 0 {
		once, fewer := w, w
		once.Every, once.Times, fewer.Times = 0, 0, w.Times/2
		add("once", once)
		if fewer.Times > 1 {
			add("fewer times", fewer)
		}
	}
	if keys := e.namedKeys(s, w); len(keys) > 1 && len(keys) <= 1000 && !e.isOrdinary(w) {
		add(fmt.Sprint("first keys of ", len(keys)), onKeys(w, keys[:len(keys)/2]...))
		add(fmt.Sprint("last keys of ", len(keys)), onKeys(w, keys[len(keys)/2:]...))
	}
	for _, part := range []float64{8, 2} {
		if w.ClosedLoop() && float64(w.Connections) >= part || !w.ClosedLoop() && float64(topRate(w)) >= part*leastRate {
			add(fmt.Sprint("rate over ", part), atRateTimes(w, 1/part))
		}
	}
	if w.For >= 2*max(leastLength, e.expiryWait(f)) && len(w.Stages) == 0 && !e.isOrdinary(w) {
		shorter := w
		shorter.For = (w.For / 2).Round(time.Millisecond)
		add("shorter", shorter)
	}
	return cuts
}

func faultCuts(s profile.Schedule, i int) (cuts []cut) {
	step := s.Chaos[i]
	add := func(what string, change func(*fault.Step)) {
		c := cut{name: step.Name + ": " + what, schedule: s.Clone()}
		change(&c.schedule.Chaos[i])
		cuts = append(cuts, c)
	}
	if step.Every > 0 {
		add("once", func(s *fault.Step) { s.Every, s.Times = 0, 0 })
	}
	if step.Times > 2 {
		add("fewer times", func(s *fault.Step) { s.Times = (s.Times + 1) / 2 })
	}
	if step.Top > 1 {
		add("fewer keys", func(s *fault.Step) { s.Top /= 2 })
	}
	if len(step.Keys) > 1 {
		add(fmt.Sprint("first keys of ", len(step.Keys)), func(s *fault.Step) { s.Keys = s.Keys[:len(s.Keys)/2] })
		add(fmt.Sprint("last keys of ", len(step.Keys)), func(s *fault.Step) { s.Keys = s.Keys[len(s.Keys)/2:] })
	}
	if step.For != nil && *step.For >= 2*leastLength {
		add("shorter", func(s *fault.Step) { s.For = new((*s.For / 2).Round(time.Millisecond)) })
	}
	return cuts
}
