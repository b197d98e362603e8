package explore

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/workloads"
)

// ordinary returns the profile's own read workload of which w is a copy, if there is one.
func (e *explorer) ordinary(w workloads.Workload) (workloads.Workload, bool) {
	i := slices.IndexFunc(e.allowance.Traffic, func(own workloads.Workload) bool { return own.Name == w.Name && own.Type == w.Type })
	if i < 0 {
		return workloads.Workload{}, false
	}
	return e.allowance.Traffic[i], true
}

func (e *explorer) isOrdinary(w workloads.Workload) bool {
	_, is := e.ordinary(w)
	return is
}

// ingredients names the kinds of step that a schedule has beyond the ordinary traffic.
func (e *explorer) ingredients(s profile.Schedule) (kinds []string) {
	for _, w := range s.Workloads {
		own, is := e.ordinary(w)
		if !is || topRate(w) > topRate(own) {
			kinds = append(kinds, fmt.Sprint(w.Type, w.Write, w.Absent, len(w.Query) > 0))
		}
	}
	for _, step := range s.Chaos {
		kinds = append(kinds, faultKind(step))
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

const faultPrefix = "fault "

// faultsAmong picks the faults from a list of ingredients.
func faultsAmong(kinds []string) []string {
	return slices.DeleteFunc(slices.Clone(kinds), func(kind string) bool { return !strings.HasPrefix(kind, faultPrefix) })
}

// faultKind tells faults apart by what they do, and not by when, where or for how long.
func faultKind(step fault.Step) string {
	return fmt.Sprint(faultPrefix, step.Type, step.Proxy, step.Toxic, step.Latency > 0, step.Bandwidth, step.Run)
}

func topRate(w workloads.Workload) workloads.Rate {
	top := w.Rate
	for _, stage := range w.Stages {
		top = max(top, stage.Rate)
	}
	return top
}

// atRateTimes scales all of a workload's rates, to whole requests a second or, under that, a minute.
func atRateTimes(w workloads.Workload, factor float64) workloads.Workload {
	scale := func(rate workloads.Rate) workloads.Rate {
		scaled := float64(rate) * factor
		if scaled >= 1 {
			return workloads.Rate(int64(scaled))
		}
		return workloads.Rate(int64(60*scaled)) / 60
	}
	if w.ClosedLoop() {
		w.Connections = max(int(float64(w.Connections)*factor), 1)
		return w
	}
	w.Rate, w.Stages = scale(w.Rate), slices.Clone(w.Stages)
	for i := range w.Stages {
		w.Stages[i].Rate = scale(w.Stages[i].Rate)
	}
	return w
}

// keysOf lists the ids that a workload names.
func keysOf(w workloads.Workload) []string {
	if w.Key != "" {
		return []string{w.Key}
	}
	return w.Keys
}

func onKeys(w workloads.Workload, keys ...string) workloads.Workload {
	w.Key, w.Keys, w.Top, w.Sample = "", keys, 0, 0
	if len(keys) == 1 {
		w.Key, w.Keys = keys[0], nil
	}
	return w
}

// faultEnd is when a step's last repetition is undone. One that lasts to the end of the run counts as over at once.
func faultEnd(step fault.Step) time.Duration {
	return step.At + time.Duration(max(step.Times-1, 0))*step.Every + *cmp.Or(step.For, new(time.Duration))
}

func workloadEnd(w workloads.Workload) time.Duration {
	return w.At + time.Duration(max(w.Times-1, 0))*w.Every + w.For
}

// edges lists the moments at which the steps begin and end, beyond the ordinary traffic.
func (e *explorer) edges(s profile.Schedule) (moments []time.Duration) {
	for _, w := range s.Workloads {
		if !e.isOrdinary(w) {
			moments = append(moments, w.At, workloadEnd(w))
		}
	}
	for _, step := range s.Chaos {
		moments = append(moments, step.At, faultEnd(step))
	}
	slices.Sort(moments)
	return slices.Compact(moments)
}

// watchTime is how long a run must go on after its last write or fault, for the bounds to be judged on what that did.
func (e *explorer) watchTime(s profile.Schedule) time.Duration {
	var longest time.Duration
	for _, a := range e.profile.AllAssertions() {
		longest = max(longest, a.Within)
		if a.Max != nil && severityOf(a.Metric) == StaleData && a.Max.Unit == assertions.Seconds && slices.ContainsFunc(s.Workloads, workloads.Workload.Writes) {
			longest = max(longest, time.Duration(a.Max.Value*float64(time.Second)))
		}
	}
	return longest + 2*time.Second
}

// endedAt cuts a schedule short.
func endedAt(s profile.Schedule, end time.Duration) profile.Schedule {
	s = s.Clone()
	s.Duration = end
	s.Workloads = slices.DeleteFunc(s.Workloads, func(w workloads.Workload) bool { return w.At >= end })
	s.Chaos = slices.DeleteFunc(s.Chaos, func(step fault.Step) bool { return step.At >= end })
	for i := range s.Workloads {
		w := &s.Workloads[i]
		w.For = min(w.For, end-w.At)
		w.Stages = stagesWithin(*w, cmp.Or(w.For, end-w.At))
	}
	for i, step := range s.Chaos {
		if step.For != nil {
			s.Chaos[i].For = new(min(*step.For, end-step.At))
		}
	}
	return s
}

// stagesWithin drops the ramps that would end too late.
func stagesWithin(w workloads.Workload, length time.Duration) []workloads.Stage {
	for i, stage := range w.Stages {
		length -= stage.Over
		if length < 0 {
			return w.Stages[:i:i]
		}
	}
	return w.Stages
}

func wholeSeconds(d time.Duration) time.Duration { return (d + time.Second - 1).Truncate(time.Second) }

// stepNames has the faults first. Workloads and faults share one set of names.
func stepNames(s profile.Schedule) (names []string) {
	for _, step := range s.Chaos {
		names = append(names, step.Name)
	}
	for _, w := range s.Workloads {
		names = append(names, w.Name)
	}
	return names
}

func without(s profile.Schedule, names ...string) profile.Schedule {
	s = s.Clone()
	s.Workloads = slices.DeleteFunc(s.Workloads, func(w workloads.Workload) bool { return slices.Contains(names, w.Name) })
	s.Chaos = slices.DeleteFunc(s.Chaos, func(step fault.Step) bool { return slices.Contains(names, step.Name) })
	return s
}
