package writes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// maxPlanned bounds the values that are known beforehand. Each key has an equal share, and at least one.
const maxPlanned = 1 << 17

// keyValues has the fingerprints of what one key may hold. Values follow from a sequence and writes from
// a schedule, so they are known before the load, and a follower need not hear of any write.
type keyValues struct {
	// Before has those from before the load.
	Before []uint64 `json:"b,omitempty"`
	// Written has those of its writes, and Due when each is sent at the earliest.
	Written []uint64        `json:"w,omitempty"`
	Due     []time.Duration `json:"d,omitempty"`
	// Partial is set if it has more writes than that.
	Partial bool `json:"p,omitempty"`
	// Null lists the read routes that showed no value for it.
	Null []int `json:"n,omitempty"`
}

// plannedValue is one fingerprint, and the first few keys to which it is written, in order of time.
type plannedValue struct {
	writes []plannedWrite
	// stray is set once the value has been found under another key.
	stray atomic.Pointer[results.Stray]
}

type plannedWrite struct {
	key *Key
	due time.Duration
}

type ownValue struct {
	key         int
	fingerprint uint64
}

// planValues comes after each route of each key has its sequence.
func (ks *Keys) planValues() {
	if len(ks.All) == 0 || ks.targetIsCache() {
		return
	}
	p, share := ks.profile, max(maxPlanned/len(ks.All), 1)
	all, due := make([]keyValues, len(ks.All)), map[*routeUse][]time.Duration{}
	for _, w := range p.Workloads {
		if !w.Writes() || ks.route(w.Write).Does() == target.Delete {
			continue
		}
		via := ks.route(w.Write)
		stream := w.Stream(workloads.Options{Catalog: p.Catalog(), Duration: p.Duration, Seed: p.Seed, Scale: p.Scale(), Workloads: p.Workloads})
		for next := new(workloads.Request); stream.Next(next); {
			k := ks.Find(next.ID)
			if u := k.use(via.index); len(due[u]) < share {
				due[u] = append(due[u], next.Due)
			} else {
				all[k.Index].Partial = true
			}
		}
		stream.Close()
	}
	canaries := map[*route]*Key{}
	for _, r := range ks.routesInUse() {
		canaries[r] = ks.canary(r)
	}
	for i, k := range ks.All {
		for _, v := range k.before {
			all[i].Before = append(all[i].Before, forms.Fingerprint(v.Text))
		}
		for v := range k.earlierValues {
			all[i].Before = append(all[i].Before, forms.Fingerprint(v.Text))
		}
		for route := range k.Views {
			if k.wasNull(route) {
				all[i].Null = append(all[i].Null, route)
			}
		}
		slices.Sort(all[i].Before)
		all[i].Before = slices.Compact(all[i].Before)
		for _, u := range k.uses {
			if canaries[u.route] == k {
				due[u] = append(due[u], beforeLoad)
			}
			slices.Sort(due[u])
			k.planWrites(&all[i], u.values, due[u])
		}
	}
	ks.usePlan(all)
}

// planWrites draws from a copy of the sequence, and passes over what draw will.
func (k *Key) planWrites(into *keyValues, values sequence, due []time.Duration) {
	for len(due) > 0 {
		next, ok := values.next()
		if !ok {
			return
		}
		if v := next.recorded(); !k.isOriginal(v) && (values.bounded || !k.earlierValues[v]) {
			into.Written, into.Due, due = append(into.Written, forms.Fingerprint(next.text)), append(into.Due, due[0]), due[1:]
		}
	}
}

func (ks *Keys) usePlan(all []keyValues) {
	const maxWrites = 3
	ks.plan = all
	f := &strayFinder{keys: all, planned: map[uint64]*plannedValue{}, own: map[ownValue]time.Duration{}, routes: make([]strayRoute, len(ks.readNames))}
	for i, values := range all {
		k := ks.All[i]
		for route := range k.Views {
			if slices.Contains(values.Null, route) {
				k.acceptNull(route)
			}
		}
		for n, fingerprint := range values.Written {
			f.own[ownValue{i, fingerprint}] = values.Due[n]
			// Each persona's own data is under one id, and whose was read cannot be told.
			if fingerprint == 0 || k.owner.PerPersona {
				continue
			}
			v := cmp.Or(f.planned[fingerprint], &plannedValue{})
			v.writes = append(v.writes, plannedWrite{k, values.Due[n]})
			slices.SortStableFunc(v.writes, func(a, b plannedWrite) int { return cmp.Compare(a.due, b.due) })
			f.planned[fingerprint], v.writes = v, v.writes[:min(len(v.writes), maxWrites)]
			for route := range k.Views {
				f.routes[route].watch(k, route, values.Due[n])
			}
		}
	}
	for i, values := range all {
		for _, fingerprint := range values.Before {
			if f.planned[fingerprint] != nil {
				f.own[ownValue{i, fingerprint}] = -clock.Forever
			}
		}
	}
	if len(f.planned) > 0 {
		f.last, ks.strays = make([]atomic.Uint64, lastSlots), f
	}
}

// PlannedValues is what a follower needs to know a written value under another key, and a null.
func (ks *Keys) PlannedValues() string {
	if ks.strays == nil && !slices.ContainsFunc(ks.plan, func(v keyValues) bool { return len(v.Null) > 0 }) {
		return ""
	}
	text, _ := json.Marshal(ks.plan) // plain data
	return string(text)
}

// UsePlannedValues takes in the leader's PlannedValues. It comes before the load.
func (ks *Keys) UsePlannedValues(text string) error {
	if text == "" {
		return nil
	}
	var all []keyValues
	err := json.Unmarshal([]byte(text), &all)
	if err != nil || len(all) != len(ks.All) || slices.ContainsFunc(all, func(v keyValues) bool { return len(v.Written) != len(v.Due) }) {
		return fmt.Errorf("the leader's values do not fit this worker's %d written keys; give all workers the same image", len(ks.All))
	}
	ks.usePlan(all)
	return nil
}
