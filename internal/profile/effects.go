package profile

import (
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/workloads"
)

// likelyWrites are the routes that a write workload can mean if it names none.
func (p *Profile) likelyWrites(w *workloads.Workload) []string {
	if w.Absent {
		return p.Target.WritesThat(target.Create)
	}
	return p.Target.WritesThat(target.Update)
}

// checkEffects refuses writes that the state of their keys would defeat.
func (p *Profile) checkEffects() error {
	effect := func(w workloads.Workload) target.Effect { return p.Target.Writes[w.Write].Does() }
	first := map[target.Effect]map[string]int{target.Create: {}, target.Delete: {}}
	for i, w := range p.Workloads {
		if earliest := first[effect(w)]; earliest != nil {
			for _, id := range w.WrittenIDs(p.catalog, p.Seed) {
				if other, seen := earliest[id]; !seen || w.At < p.Workloads[other].At {
					earliest[id] = i
				}
			}
		}
	}
	// unprepared finds a key of w that no earlier workload creates or deletes.
	unprepared := func(w workloads.Workload, by target.Effect) (string, bool) {
		ids := w.WrittenIDs(p.catalog, p.Seed)
		at := slices.IndexFunc(ids, func(id string) bool {
			other, found := first[by][id]
			return !found || p.Workloads[other].At >= w.At
		})
		if at < 0 {
			return "", false
		}
		return ids[at], true
	}
	var problems problem.List
	for i, w := range p.Workloads {
		switch key, does := fmt.Sprintf("workloads.%d", i), effect(w); {
		case !w.Writes():
		case does != target.Update && (w.Rate != 0 || len(w.Stages) > 0):
			problems.Addf(key+".rate", "a rate would %s the same keys again and again; remove it, and spread the writes with for", does)
		case does == target.Create && !w.Absent:
			if id, found := unprepared(w, target.Delete); found {
				problems.Addf(key, "%q exists, so it cannot be created; name new ids and add absent: true, or delete it in an earlier workload", id)
			}
		case does != target.Create && w.Absent:
			if id, found := unprepared(w, target.Create); found {
				problems.Addf(key+".absent", "%q does not exist, so there is nothing to %s; use a route with effect: create, here or in an earlier workload", id, does)
			}
		}
	}
	return problems.Err()
}
