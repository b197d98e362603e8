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

// keyPlan is a key's keyValues in less room, sorted by fingerprint. Of equal ones the last counts.
type keyPlan struct {
	values  []ownValue
	partial bool
}

// ownValue is a value that a key may hold, and when that is due. It is heldBefore for one from before the load.
type ownValue struct {
	fingerprint uint64
	due         time.Duration
}

const heldBefore = -clock.Forever

func newKeyPlan(v keyValues) keyPlan {
	p := keyPlan{values: make([]ownValue, 0, len(v.Written)+len(v.Before)), partial: v.Partial}
	for n, fingerprint := range v.Written {
		p.values = append(p.values, ownValue{fingerprint, v.Due[n]})
	}
	for _, fingerprint := range v.Before {
		p.values = append(p.values, ownValue{fingerprint, heldBefore})
	}
	slices.SortStableFunc(p.values, func(a, b ownValue) int { return cmp.Compare(a.fingerprint, b.fingerprint) })
	return p
}

func (p keyPlan) spelledOut() keyValues {
	v := keyValues{Partial: p.partial}
	for _, own := range p.values {
		if own.due == heldBefore {
			v.Before = append(v.Before, own.fingerprint)
		} else {
			v.Written, v.Due = append(v.Written, own.fingerprint), append(v.Due, own.due)
		}
	}
	return v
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
		all[i].Null = k.nullRoutes()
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

func (k *Key) nullRoutes() (routes []int) {
	for route := range k.Views {
		if k.wasNull(route) {
			routes = append(routes, route)
		}
	}
	return routes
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
	ks.plan = make([]keyPlan, len(all))
	f := &strayFinder{keys: ks.plan, planned: map[uint64]*plannedValue{}, routes: make([]strayRoute, len(ks.readNames))}
	for i, values := range all {
		k := ks.All[i]
		ks.plan[i] = newKeyPlan(values)
		for route := range k.Views {
			if slices.Contains(values.Null, route) {
				k.acceptNull(route)
			}
		}
		for n, fingerprint := range values.Written {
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
	if len(f.planned) > 0 {
		f.last, ks.strays = make([]atomic.Uint64, lastSlots), f
	}
}

// PlannedValues is what a follower needs to know a written value under another key, and a null.
func (ks *Keys) PlannedValues() string {
	all := make([]keyValues, len(ks.plan))
	for i, p := range ks.plan {
		all[i] = p.spelledOut()
		all[i].Null = ks.All[i].nullRoutes()
	}
	if ks.strays == nil && !slices.ContainsFunc(all, func(v keyValues) bool { return len(v.Null) > 0 }) {
		return ""
	}
	text, _ := json.Marshal(all) // plain data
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
