package explore

import (
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
)

// Aim is a known way to make a cache fail, fitted to one system.
type Aim struct {
	Name string
	// Causes are what a diagnosis may call the failure.
	Causes []diagnose.Kind
	// Schedules are in order of promise. The allowance has accepted each.
	Schedules []profile.Schedule
	// blind says why the schedules may hold on a system that has the failure. The aim can then fail, but not hold.
	blind string
}

// Aims returns what can be tried on the system, in order of promise, and what the profile gives no means to try.
func Aims(allowance *Allowance, m Measured) (aims []Aim, untried []NotTried) {
	a := newAimer(allowance, m)
	for _, f := range a.failures() {
		schedules, lack := a.aimAt(f)
		if len(schedules) == 0 {
			untried = append(untried, NotTried{Name: f.name, Reason: lack.reason, Key: lack.key})
			continue
		}
		aim := Aim{Name: f.name, Causes: f.causes, Schedules: schedules}
		if f.name == herdAim {
			aim.blind = a.whyNoHerdShows()
		}
		aims = append(aims, aim)
	}
	return aims, append(untried, a.otherFaults()...)
}

// failure is an Aim before it is fitted to a system.
type failure struct {
	name   string
	causes []diagnose.Kind
	shows  symptom
	// needs are checked first. sketches may rely on them.
	needs    []need
	sketches func() []*sketch
}

// need is something without which a failure cannot be tried, with the profile key that would supply it.
type need struct {
	met         bool
	reason, key string
}

// symptom says which bounds could see a failure.
type symptom struct {
	// words names them for a profile that has none.
	words  string
	seenBy func(*metric.Metric) bool
}

func onMetrics(metrics ...*metric.Metric) symptom {
	var names []string
	for _, m := range metrics {
		names = append(names, m.Name)
	}
	return symptom{strings.Join(names, " or "), func(m *metric.Metric) bool { return slices.Contains(metrics, m) }}
}

var (
	staleness = onMetrics(metric.StaleWindow)
	badWrites = onMetrics(metric.StaleWindow, metric.LostWrites, metric.MissedOwnWrites)
	strain    = symptom{"latency, errors, hits or a signal", func(m *metric.Metric) bool { return m.Source != metric.Writes && m != metric.Leaks }}
	anything  = symptom{"any metric", func(*metric.Metric) bool { return true }}
)

func (s symptom) judges(bound assertions.Assertion) bool { return s.seenBy(metric.Named(bound.Metric)) }

// failures lists all that are known. A real system has time for only a few dozen trials, so
// those come first that are common, and that ordinary tests and monitoring would not show.
func (a *aimer) failures() []failure {
	writes := []need{a.needWrites()}
	lagging, others := a.faultsWith(holdsReplicaBack), a.faultsWithout(holdsReplicaBack)
	return slices.Concat(
		[]failure{
			{"a write", plainWriteCauses, badWrites, writes, a.forUpdates(a.plainWrite)},
			{herdAim, kinds(diagnose.Herd), strain, nil, a.herds},
		},
		forFaults(lagging, a.writeDuring),
		forFaults(a.slowingFaults(), a.writeInsideSlowFill),
		[]failure{
			{"a write inside a fill", kinds(diagnose.RefillRace, diagnose.StaleRefill), staleness, writes, a.forUpdates(a.writeInsideFill)},
			{"two visitors on one page", kinds(diagnose.WrongPersona), onMetrics(metric.Leaks), []need{a.needPersonas()}, a.twoVisitors},
			{"reading one's own write", kinds(diagnose.OwnWrite), onMetrics(metric.MissedOwnWrites), writes, a.forUpdates(a.ownWrite)},
			{"two writes close together", kinds(diagnose.CrossedWrites), badWrites, writes, a.forUpdates(a.twoWrites)},
			{"a key that is created or deleted", kinds(diagnose.FalseAbsent, diagnose.NeverInvalidated),
				onMetrics(metric.StaleWindow, metric.FalseAbsent), []need{a.needCreates(), a.needNotFound()}, a.createsAndDeletes},
			{"unknown ids", kinds(diagnose.AbsentIDs), strain, []need{a.needNotFound()}, a.unknownIDs},
			{"a hot key", kinds(diagnose.HotShard, diagnose.SaturatedShard), strain, nil, a.hotKey},
		},
		forFaults(others, a.writeDuring),
		forFaults(a.Faults, a.underLoad),
		[]failure{
			{"a surge that ends", kinds(diagnose.SustainedOverload, diagnose.RisingLoad, diagnose.SmallCache, diagnose.SaturatedLink, diagnose.OutOfWorkers), strain, []need{a.needHeadroom()}, a.surges},
			{"a burst of writes", kinds(diagnose.InvalidatorLag, diagnose.ManyKeys), anything, []need{a.needManyWrites()}, a.forUpdates(a.writeBurst)},
			{"a scan", kinds(diagnose.Scan, diagnose.SmallCache), strain, nil, a.scans},
			{"junk query parameters", kinds(diagnose.SplitKey), strain, []need{a.needHTTP()}, a.junkQueries},
			{"malformed ids", kinds(diagnose.AbsentIDs), strain, []need{a.needNotFound()}, a.malformedIDs},
		},
		a.pairs(),
		[]failure{{"many keys filled together", kinds(diagnose.ManyKeys), strain, []need{a.needExpiry()}, a.filledTogether}},
	)
}

// plainWriteCauses need no timing: any write to a key that is being read shows them.
var plainWriteCauses = kinds(
	diagnose.NeverInvalidated, diagnose.NoInvalidation, diagnose.TTL, diagnose.StaleEdge, diagnose.StaleServer,
	diagnose.StaleVariant, diagnose.WrongKey, diagnose.WrongValue, diagnose.LostWrite,
)

func kinds(all ...diagnose.Kind) []diagnose.Kind { return all }

// aimAt returns the failure's schedules, or what it lacks if there are none.
func (a *aimer) aimAt(f failure) (schedules []profile.Schedule, lack need) {
	judged := need{slices.ContainsFunc(a.bounds, f.shows.judges), "no bound could see it; add one on " + f.shows.words, "assertions"}
	for _, n := range append(slices.Clone(f.needs), judged) {
		if !n.met {
			return nil, n
		}
	}
	lack = need{reason: "the profile's keys and routes give no way to send it", key: "workloads"}
	for _, k := range f.sketches() {
		s, refusal := k.schedule(f.shows)
		if refusal.reason != "" {
			lack = refusal
			continue
		}
		schedules = append(schedules, s)
	}
	return schedules, lack
}

// otherFaults names the faults that cannot be used, so that nobody takes them for harmless.
func (a *aimer) otherFaults() (untried []NotTried) {
	var unlisted []string
	for _, lacking := range a.Lacking {
		switch {
		case lacking.Possible:
			unlisted = append(unlisted, lacking.Type)
		case a.p.Shop != nil || !(fault.Step{Type: lacking.Type}).Needs().Shop:
			untried = append(untried, NotTried{Name: "the fault " + lacking.Type, Reason: lacking.Reason, Key: lacking.Key})
		}
	}
	if len(unlisted) == 0 {
		return untried
	}
	return slices.Insert(untried, 0, NotTried{Name: "faults that are not allowed", Reason: "the system could also take " + strings.Join(unlisted, ", "), Key: "explore.faults"})
}
