package explore

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/workloads"
)

// Faults are aimed by their effects and never by their types, so that a new one needs no edit here.

const (
	holdsReplicaBack = fault.DelaysReplica | fault.StopsReplica
	// faultLength is how long a fault lasts when nothing asks for longer.
	faultLength = 4 * time.Second
)

// effectCauses says what a diagnosis may blame on each effect, under reads alone and when a key is written.
var effectCauses = []struct {
	effect        fault.Effect
	reads, writes []diagnose.Kind
}{
	{fault.RemovesEntriesOnce, kinds(diagnose.ColdCache), kinds(diagnose.LostWrite)},
	{fault.ExpiresEntries, kinds(diagnose.ManyKeys, diagnose.Herd), nil},
	{fault.ShrinksCache, kinds(diagnose.SmallCache), kinds(diagnose.LostWrite)},
	{fault.ReplacesNode, kinds(diagnose.DeadShard, diagnose.ColdCache), kinds(diagnose.Failover, diagnose.LostWrite)},
	{fault.StallsCache | fault.DegradesNetwork, kinds(diagnose.SlowCache), nil},
	{fault.DelaysReplica | fault.StopsReplica, nil, kinds(diagnose.ReplicaLag, diagnose.RefillRace, diagnose.StaleRefill, diagnose.OwnWrite)},
	{fault.LosesReplica, kinds(diagnose.LostReplica), nil},
	{fault.FailsOrigin, kinds(diagnose.OriginDown), nil},
	{fault.ChangesSettings, kinds(diagnose.ChangedSetting), nil},
	{fault.MayOverload, kinds(diagnose.FalseAbsent), nil},
}

func (a *aimer) faultsWith(effects fault.Effect) []fault.Step {
	return slices.DeleteFunc(slices.Clone(a.Faults), func(s fault.Step) bool { return !fault.Has(s.Type, effects) })
}

func (a *aimer) faultsWithout(effects fault.Effect) []fault.Step {
	return slices.DeleteFunc(slices.Clone(a.Faults), func(s fault.Step) bool { return fault.Has(s.Type, effects) })
}

// slowingFaults make a fill take longer, and still let it end.
func (a *aimer) slowingFaults() []fault.Step {
	return slices.DeleteFunc(a.faultsWith(fault.MayOverload), func(s fault.Step) bool {
		return s.Instant() || fault.Has(s.Type, fault.DegradesNetwork) && s.Latency == 0 && s.Bandwidth == 0
	})
}

// removers returns up to count faults that make a key miss, those first that can leave other keys alone.
// Where a route is in front of another, a purge comes before all, since only it reaches that cache.
func (a *aimer) removers(count int) []fault.Step {
	rank := func(s fault.Step) int {
		switch {
		case fault.Has(s.Type, fault.PurgesCopies):
			return 0
		case fault.Has(s.Type, fault.ExpiresEntries):
			return 1
		}
		return 2
	}
	all := a.faultsWith(fault.RemovesEntriesOnce)
	slices.SortStableFunc(all, func(x, y fault.Step) int { return cmp.Compare(rank(x), rank(y)) })
	return all[:min(len(all), count)]
}

func forFaults(steps []fault.Step, aim func(fault.Step) failure) (failures []failure) {
	for _, s := range steps {
		failures = append(failures, aim(s))
	}
	return failures
}

// label tells apart two allowed steps of one type.
func (a *aimer) label(s fault.Step) string {
	alike := slices.ContainsFunc(a.Faults, func(other fault.Step) bool { return other.Type == s.Type && other.Name != s.Name })
	switch {
	case !alike:
		return s.Type
	case s.Latency > 0:
		return s.Name + " (" + units.Duration(s.Latency) + " of latency)"
	case s.Bandwidth > 0:
		return s.Name + " (a narrow link)"
	}
	return s.Name
}

// lag is well under the bound on staleness, so that only a cache which keeps the replica's old value can break that.
func (a *aimer) lag() time.Duration {
	lag := min(max(a.staleBound*3/8, 50*time.Millisecond), calm).Truncate(10 * time.Millisecond)
	if a.delaysInSeconds() {
		return max(lag.Truncate(time.Second), time.Second)
	}
	return lag
}

// place fits to the keys and to the system whatever the profile left open of a step.
func (a *aimer) place(template fault.Step, ids []string, at, length time.Duration) fault.Step {
	filled := a.Place(template, ids[0], at, length)
	chosen := template
	if filled.Lag != template.Lag {
		chosen.Lag = a.lag()
	}
	if filled.QueryTime != template.QueryTime {
		chosen.QueryTime = min(max(10*a.fillTime(), slowFill), 2*time.Second).Round(10 * time.Millisecond)
	}
	if filled.Key != template.Key && len(ids) > 1 || a.purgesByKey(template) {
		chosen.Keys = ids
	}
	chosen = a.Place(chosen, ids[0], at, length)
	if chosen.Exceeds(template) != nil {
		return filled // the user's own command leaves no choice
	}
	return chosen
}

// purgesByKey reports whether a step leaves open what it purges, and can spare the other keys.
func (a *aimer) purgesByKey(s fault.Step) bool {
	if !fault.Has(s.Type, fault.PurgesCopies) || s.Key != "" || len(s.Keys) > 0 || s.Top > 0 {
		return false
	}
	return slices.ContainsFunc(a.p.Target.ReadNames(), func(name string) bool {
		purge := a.p.Target.Reads[name].Purge
		if purge == nil || s.Read != "" && s.Read != name {
			return false
		}
		texts := slices.AppendSeq([]string{purge.Path, purge.Body}, maps.Values(purge.Headers))
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, "${id}") })
	})
}

// delayOf is how much longer a fault makes something take, if the step says.
func (a *aimer) delayOf(template fault.Step) time.Duration {
	s := a.place(template, a.popular(1), calm, faultLength)
	return s.Lag + s.QueryTime + s.Latency + s.Jitter
}

// timeToConfirm is how long after its start a fault is surely in force. A replica needs as long as its lag to fall that far behind.
func (a *aimer) timeToConfirm(template fault.Step) time.Duration {
	wait := template.Confirm + a.delayOf(template) + 1500*time.Millisecond
	if fault.Has(template.Type, holdsReplicaBack) && a.delaysInSeconds() {
		wait += 1500 * time.Millisecond
	}
	return wait
}

// inject adds a fault that acts on the keys, or on the first one's shard. The trial lasts until it is over.
func (k *sketch) inject(template fault.Step, ids []string, at, length time.Duration) *sketch {
	s := k.place(template, ids, at.Round(time.Millisecond), length.Round(time.Millisecond))
	s.Name = k.freeName(s.Name, nil, nil)
	k.chaos = append(k.chaos, s)
	return k.until(endOf(s) + s.Confirm + time.Second)
}

func endOf(s fault.Step) time.Duration {
	if s.For == nil {
		return s.At
	}
	return s.At + *s.For
}

// faultEnd is when the fault that was added last is undone.
func (k *sketch) faultEnd() time.Duration { return endOf(k.chaos[len(k.chaos)-1]) }

func (a *aimer) writeDuring(s fault.Step) failure {
	f := failure{name: "a write during " + a.label(s), causes: kinds(diagnose.LostInFault), shows: badWrites, needs: []need{a.needWrites()}}
	for _, row := range effectCauses {
		if fault.Has(s.Type, row.effect) {
			f.causes = append(f.causes, row.writes...)
		}
	}
	if s.Instant() {
		f.name = "a write just before " + a.label(s)
	}
	f.sketches = a.forUpdates(func(all writable) []*sketch {
		w := a.few(all)
		if s.Instant() {
			return []*sketch{a.writeBeforeFault(s, w)}
		}
		return []*sketch{a.writeInFault(s, w), a.writeBeforeFault(s, w), a.writeAsFaultEnds(s, w)}
	})
	return f
}

// writeInFault ends the fault soon after the write, so that what is stale at the bound has outlived the fault.
// A lag that is under the bound cannot break it by itself. It stays to the end, and so meets even a write that is slow.
func (a *aimer) writeInFault(s fault.Step, w writable) *sketch {
	const begins = time.Second
	k, lead := a.sketch().watch(w, 0), max(a.timeToConfirm(s), calm-begins)
	if fault.Has(s.Type, fault.DelaysReplica) && a.delayOf(s) < a.staleBound && s.For == nil {
		k.write(w, begins+lead, 0)
		return k.inject(s, w.ids, begins, k.end-begins-time.Second)
	}
	left := a.timeToWrite(w) + max(a.lag(), a.delayOf(s))
	k.inject(s, w.ids, begins, lead+left)
	return k.write(w, max(k.faultEnd()-left, (begins+k.faultEnd())/2), 0)
}

// writeBeforeFault sweeps the writes up to the fault's start: they are acknowledged, and perhaps not yet stored or passed on.
func (a *aimer) writeBeforeFault(s fault.Step, w writable) *sketch {
	// All the rounds of these writes fall into one second, and those that come after the fault are no evidence.
	w = w.spread(max(int(a.MaxRate*mostRoom*2/3/requestsPerWrite), 1))
	span := max(2*a.writeTime(w), slowFill)
	k := a.sketch().watch(w, 0).write(w, calm, span).inject(s, w.ids, calm+span, faultLength)
	return k.outlast(w, k.faultEnd())
}

// writeAsFaultEnds sweeps the writes across the undo, when some parts of the system have noticed it and others have not.
func (a *aimer) writeAsFaultEnds(s fault.Step, w writable) *sketch {
	span := max(2*a.writeTime(w), slowFill)
	k := a.sketch().watch(w, 0).inject(s, w.ids, time.Second, a.timeToConfirm(s)+span)
	return k.write(w, k.faultEnd()-span/2, span)
}

func (a *aimer) underLoad(s fault.Step) failure {
	f := failure{name: a.label(s) + " under load", causes: kinds(diagnose.SustainedOverload), shows: strain}
	for _, row := range effectCauses {
		if fault.Has(s.Type, row.effect) {
			f.causes = append(f.causes, row.reads...)
		}
	}
	f.sketches = func() []*sketch {
		begin := func() *sketch { return a.sketch().inject(s, a.hottest(), calm, faultLength).recover() }
		if !a.needHeadroom().met {
			return []*sketch{begin()}
		}
		return []*sketch{begin(), begin().add(a.routes[0].reads("peak", workloads.Zipf, a.MaxRate-a.usual, 0))}
	}
	return f
}

// recover goes on after the faults for as long as the bounds give the system to come back.
func (k *sketch) recover() *sketch {
	for _, s := range k.chaos {
		k.until(endOf(s) + k.recovery())
	}
	return k
}

// pairs are the faults that do more harm together: the first sets up a state, and the second exposes it.
func (a *aimer) pairs() (failures []failure) {
	each := func(first, second []fault.Step, aim func(first, second fault.Step) failure) {
		for _, x := range first {
			failures = append(failures, forFaults(second, func(y fault.Step) failure { return aim(x, y) })...)
		}
	}
	each(a.faultsWith(fault.StopsCacheReplica), a.faultsWith(fault.ReplacesNode), a.writeBetween(diagnose.Failover))
	each(a.faultsWith(holdsReplicaBack), a.removers(1), a.writeBetween(diagnose.RefillRace))
	// The cache hides a slow or failing source until it is emptied.
	removers := a.removers(len(a.Faults))
	each(a.faultsWith(fault.MayOverload|fault.FailsOrigin), removers[max(len(removers)-1, 0):], func(first, second fault.Step) failure {
		sketches := func() []*sketch {
			lead, ids := a.timeToConfirm(first), a.popular(maxAimedKeys)
			return []*sketch{a.sketch().inject(first, ids, calm, lead+calm).inject(second, ids, calm+lead, 0).recover()}
		}
		return failure{a.label(second) + " during " + a.label(first), kinds(diagnose.SustainedOverload, diagnose.FalseAbsent), strain, nil, sketches}
	})
	return failures
}

// writeBetween writes while the first fault keeps a replica behind. The second then has the old value read from there.
func (a *aimer) writeBetween(cause diagnose.Kind) func(first, second fault.Step) failure {
	return func(first, second fault.Step) failure {
		sketches := func(all writable) []*sketch {
			w := all.spread(1)
			written := max(time.Second+a.timeToConfirm(first), calm)
			exposed := written + a.timeToWrite(w) + a.lag()/4
			k := a.sketch().watch(w, 0).write(w, written, 0)
			// A node that takes over needs time to be found, and then the bound must run out before the other returns.
			held := a.lag()
			if !second.Instant() {
				held = faultLength + a.staleBound
			}
			k.inject(first, w.ids, time.Second, exposed+held-time.Second).inject(second, w.ids, exposed, held)
			return []*sketch{k.outlast(w, exposed)}
		}
		name := "a write during " + a.label(first) + ", and then " + a.label(second)
		return failure{name, kinds(cause), staleness, []need{a.needWrites()}, a.forUpdates(sketches)}
	}
}
