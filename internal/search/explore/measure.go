package explore

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// Measuring gets a fifth of the budget, and on a real system no more than realMeasuring.
	measuringShare = 5
	realMeasuring  = time.Minute
	// firstWatch sees a lifetime of ten seconds, even one that is rounded up to the next second.
	firstWatch, minWatch = 13 * time.Second, 2 * time.Second
	// In virtual time a long trial costs little, so it waits out a stated lifetime of up to maxSimulatedWatch.
	simulatedWatch, maxSimulatedWatch = 100 * time.Second, 5 * time.Minute
	minRouteRate                      = 0.5
	maxMeasuredRoutes                 = 6
)

// measurer makes the trials of Measure, and keeps what they showed.
type measurer struct {
	Measured
	probes    *probePlanner
	try       func(profile.Schedule) (*Trial, error)
	simulated bool
	limit     time.Duration
	// overhead is what a real trial has cost beyond its load, for preflight, the restore and the wait for health.
	overhead time.Duration
}

// Measure makes a few short trials, within a fifth of the budget. With an error, it also returns what it had by then.
//
// The first reads unpopular keys at a steady pace, to see them filled and expire. The second writes a few keys
// while it reads them. Only if a lifetime or a cache is still in doubt does a longer one follow.
func (a *Allowance) Measure(budget time.Duration, simulated bool, try func(profile.Schedule) (*Trial, error)) (Measured, error) {
	m := &measurer{probes: newProbePlanner(a), try: try, simulated: simulated, limit: budget / measuringShare}
	if !simulated {
		m.limit, m.overhead = min(m.limit, realMeasuring), time.Second/2
	}
	for i, route := range m.probes.routes {
		m.Routes = append(m.Routes, MeasuredRoute{Name: route.name})
		switch {
		case i >= maxMeasuredRoutes:
			m.Routes[i].Problem = "only the busiest routes are measured"
		case route.rate < minRouteRate:
			m.Routes[i].Problem = "explore.max_rate leaves it too few reads"
		case !route.hasKeys():
			m.Routes[i].Problem = "its traffic names no key that exists"
		}
	}
	for _, step := range []func() error{m.watchBriefly, m.watchGently, m.watchWrites, m.countQueries, m.watchLonger} {
		err := step()
		if err != nil {
			return m.Measured, err
		}
	}
	return m.Measured, nil
}

// left is how long the next trial's load may last.
func (m *measurer) left() time.Duration {
	switch {
	case !m.simulated:
		return m.limit - m.Took - m.overhead
	case m.Trials == 0 || m.Took+SimulatedTrial <= m.limit:
		return maxSimulatedWatch
	}
	return 0
}

// run returns no recording, and no error, if the trial was refused.
func (m *measurer) run(plan *probePlan) (*results.Recording, error) {
	trial, err := m.try(plan.Schedule)
	var refused RefusedError
	if errors.As(err, &refused) {
		m.giveUp("a trial was refused: " + refused.Error())
		return nil, nil
	}
	if trial == nil {
		return nil, err
	}
	m.Trials++
	if m.simulated {
		m.Took += SimulatedTrial
	} else {
		m.Took, m.overhead = m.Took+trial.Took, max(m.overhead, trial.Took-plan.Duration)
	}
	return trial.Recording, err
}

// giveUp says why, of each route of which nothing is known yet.
func (m *measurer) giveUp(why string) {
	for i := range m.Routes {
		if m.Routes[i].Cached == Unknown {
			m.Routes[i].Problem = cmp.Or(m.Routes[i].Problem, why)
		}
	}
}

// routesThat lists the indexes of the routes that can be measured, and meet a condition.
func (m *measurer) routesThat(holds func(MeasuredRoute) bool) (indexes []int) {
	for i, route := range m.Routes {
		if route.Problem == "" && holds(route) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (m *measurer) watchBriefly() error {
	routes := m.routesThat(func(MeasuredRoute) bool { return true })
	available := m.left()
	if available < minWatch+absentWatch {
		m.giveUp("the budget is too short")
		return nil
	}
	if len(routes) == 0 {
		return nil
	}
	// In a tight budget the lifetime comes before the writes.
	rest := available - minWriteTrial - m.overhead
	if len(m.probes.writes) > 0 && rest > firstWatch/2 {
		available = rest
	}
	plan := m.probes.newPlan()
	plan.watch(routes, probesPerRoute, max(min(firstWatch, available-absentWatch-plan.Duration), minWatch))
	plan.askForAbsent(routes)
	plan.crossRoutes(routes, available)
	return m.learnFrom(plan, routes)
}

// watchGently tries once more at a third of the rate, if the main route's reads failed and there is time.
func (m *measurer) watchGently() error {
	length := min(firstWatch, m.left()-probeLead)
	if m.Trials == 0 || m.Main().Problem == "" || !m.probes.routes[0].hasKeys() || m.probes.routes[0].rate < 3*minRouteRate || length < minWatch {
		return nil
	}
	m.probes.slowDown()
	m.Routes[0].Problem = ""
	plan := m.probes.newPlan()
	plan.watch([]int{0}, probesPerRoute, length)
	return m.learnFrom(plan, []int{0})
}

func (m *measurer) learnFrom(plan *probePlan, routes []int) error {
	recording, err := m.run(plan)
	if recording == nil {
		return err
	}
	reads := plan.readsIn(recording)
	for _, i := range routes {
		m.Routes[i].learn(reads, recording, plan.countsQueries)
	}
	learnLayers(m.Routes, reads, recording.Plan)
	return err
}

func (m *measurer) watchWrites() error {
	length := usualWriteTrial
	// Where only the expiry shows a write, that is worth waiting for if it comes soon.
	if main := m.Main().Lifetime; main.Typical > 0 && main.Longest < firstWatch/2 {
		length = max(length, writeAt+main.Longest+main.Within+time.Second)
	}
	length = min(length, m.left())
	if length < minWriteTrial || m.Trials == 0 {
		return nil
	}
	plan := m.probes.newPlan()
	if !plan.write(m.routesThat(func(MeasuredRoute) bool { return true }), length) {
		return nil
	}
	recording, err := m.run(plan)
	if recording == nil {
		return err
	}
	reads := plan.readsIn(recording)
	for i := range m.Routes {
		m.Routes[i].learnWrites(reads, recording)
	}
	return err
}

// countQueries turns to the database's counter where the replies told nothing. It counts the queries of all routes and
// keys together, so each route gets a trial of its own, with one key.
func (m *measurer) countQueries() error {
	if m.probes.counter == "" {
		return nil
	}
	for _, i := range m.routesThat(func(r MeasuredRoute) bool { return r.By == "" }) {
		length := min(m.left()-quietLead-absentWatch-quietLead, 2*firstWatch)
		if length < minWatch {
			return nil
		}
		plan := m.probes.newPlan()
		plan.Duration, plan.countsQueries = quietLead, true
		plan.watch([]int{i}, 1, length)
		plan.Duration += quietLead
		plan.askForAbsent([]int{i})
		err := m.learnFrom(plan, []int{i})
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *measurer) watchLonger() error {
	available := m.left() - probeLead
	// A copy from before the trial must expire twice to show its lifetime.
	wanted := func(r MeasuredRoute) time.Duration {
		if r.Lifetime.Best() > 0 {
			return r.Lifetime.Best() * 23 / 10
		}
		return simulatedWatch
	}
	routes := m.routesThat(func(r MeasuredRoute) bool {
		l := r.Lifetime
		unseen := r.Cached == Yes && r.By != ByCounter && l.Typical == 0
		return unseen && max(l.Best(), l.LongerThan)*5/4 < available && available > firstWatch
	})
	// Real time is too dear to spend on a lesser route alone.
	if len(routes) == 0 || !m.simulated && routes[0] != 0 {
		return nil
	}
	length := wanted(m.Routes[slices.MaxFunc(routes, func(a, b int) int { return cmp.Compare(wanted(m.Routes[a]), wanted(m.Routes[b])) })])
	plan := m.probes.newPlan()
	plan.watch(routes, probesPerRoute, min(max(length, firstWatch), available))
	return m.learnFrom(plan, routes)
}
