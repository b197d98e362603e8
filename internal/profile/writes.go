package profile

import (
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/workloads"
)

// likelyWrites lists the routes that fit a write workload which names none.
func (l *loader) likelyWrites(w *workloads.Workload) []string {
	if w.Absent {
		return l.Target.WritesThat(target.Create)
	}
	return l.Target.WritesThat(target.Update)
}

// checkEffects refuses writes that cannot succeed, such as creating a key that exists.
func (l *loader) checkEffects() error {
	effect := func(w workloads.Workload) target.Effect { return l.Target.Writes[w.Write].Does() }
	first := map[target.Effect]map[string]int{target.Create: {}, target.Delete: {}}
	for i, w := range l.Workloads {
		if earliest := first[effect(w)]; earliest != nil {
			for _, id := range w.WrittenIDs(l.catalog, l.Seed) {
				if other, seen := earliest[id]; !seen || w.At < l.Workloads[other].At {
					earliest[id] = i
				}
			}
		}
	}
	// unprepared finds a key of w that no earlier workload creates or deletes.
	unprepared := func(w workloads.Workload, by target.Effect) (string, bool) {
		ids := w.WrittenIDs(l.catalog, l.Seed)
		at := slices.IndexFunc(ids, func(id string) bool {
			other, found := first[by][id]
			return !found || l.Workloads[other].At >= w.At
		})
		if at < 0 {
			return "", false
		}
		return ids[at], true
	}
	var problems problem.List
	for i, w := range l.Workloads {
		switch key, does := fmt.Sprintf("workloads.%d", i), effect(w); {
		case !w.Writes():
		case does != target.Update && (w.Rate != 0 || len(w.Stages) > 0):
			problems.Addf(key+".rate", "a rate would %s the same keys again and again; remove it, and spread the writes with for", does)
		case does != target.Update && w.Repetitions(l.Duration) > 1:
			problems.Addf(key+".every", "it would %s the same keys again and again; remove every and times, and write a workload for each time", does)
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

// OnlyReadsBack reports whether a read route sends ${value}, and so can only follow a write.
func (p *Profile) OnlyReadsBack(read string) bool {
	return p.Target.NeedsOf(read, p.TargetInputs()).Value
}

// checkReadBacks makes sure that each read can be given what it takes from a write.
func (l *loader) checkReadBacks() error {
	var problems problem.List
	for i, w := range l.Workloads {
		if w.ReadBack != "" {
			problems.Add(fmt.Sprintf("workloads.%d.read_back", i), l.checkReadBack(w))
		}
	}
	for _, read := range l.Target.ReadNames() {
		if l.OnlyReadsBack(read) {
			problems.Add("", l.checkOnlyReadBack(read))
		}
	}
	return problems.Err()
}

func (l *loader) checkReadBack(w workloads.Workload) error {
	read, known := l.Target.Reads[w.ReadBack]
	if !known {
		return fmt.Errorf("there is no read route %q; %s", w.ReadBack, problem.Suggest(w.ReadBack, l.Target.ReadNames()))
	}
	switch write, needs := l.Target.Writes[w.Write], l.Target.NeedsOf(w.ReadBack, l.TargetInputs()); {
	case read.Value == nil:
		return fmt.Errorf("the read route %q extracts no value; give it one, such as value: {json: price}", w.ReadBack)
	case needs.Version && write.Version == nil:
		return fmt.Errorf("the route %q sends ${version}, and the write route %q extracts none; add one there, such as version: {json: version}", w.ReadBack, w.Write)
	case needs.Value && write.Does() == target.Delete:
		return fmt.Errorf("the route %q sends ${value}, and a delete has none; name another route", w.ReadBack)
	}
	return nil
}

func (l *loader) checkOnlyReadBack(read string) error {
	var problems problem.List
	why := fmt.Sprintf("the route %q sends ${value}, which only a read that follows a write has", read)
	for i, w := range l.Workloads {
		if w.Read == read {
			problems.Addf(fmt.Sprintf("workloads.%d.read", i), "%s; remove ${value}, or name the route in a write workload's read_back", why)
		}
	}
	for _, name := range l.Target.WriteNames() {
		switch key, write := "target.writes."+name, l.Target.Writes[name]; {
		case write.RestoreFrom == read, write.StoredIn == read:
			problems.Addf(key, "%s; name another route for restore_from and stored_in", why)
		case slices.Contains(l.Target.SeenBy(name), read):
			problems.Addf(key+".seen_by", "%s; list only the other routes under seen_by", why)
		}
	}
	return problems.Err()
}

// Owner is the persona whose login reads a written key's original, checks it and restores it.
type Owner struct {
	// Persona is empty for the target's own headers.
	Persona string
	// PerPersona is set if nobody else is shown the key's writes.
	PerPersona bool
}

// OwnersOf lists the owners that a write workload asks for. In a checked profile, they are all the same.
func (p *Profile) OwnersOf(w workloads.Workload) []Owner {
	stated := p.Target.Writes[w.Write].PerPersona
	apart := stated != nil && *stated
	if len(w.Personas) == 0 || stated != nil && !apart {
		return []Owner{{PerPersona: apart}}
	}
	var owners []Owner
	for _, name := range w.Personas {
		owners = append(owners, Owner{name, apart})
	}
	return owners
}

// checkOwners gives each key one owner. Only one original is kept for a key, so a second writer's own data would stay changed.
func (l *loader) checkOwners() error {
	ownerOf := map[string]Owner{}
	for i, w := range l.Workloads {
		if !w.Writes() {
			continue
		}
		place, owners := fmt.Sprintf("workloads.%d", i), slices.Compact(l.OwnersOf(w))
		for _, route := range l.Target.SeenBy(w.Write) {
			if owners[0].PerPersona && l.Target.Reads[route].Browser != nil {
				return problem.At("target.writes."+w.Write+".per_persona", "the browsers of the route %s cannot be checked for one persona alone; leave it out of seen_by", route)
			}
		}
		for _, id := range w.WrittenIDs(l.catalog, l.Seed) {
			for _, owner := range owners {
				switch first, seen := ownerOf[id]; {
				case !seen:
					ownerOf[id] = owner
				case first.PerPersona != owner.PerPersona:
					return problem.At(place, "%q is written through routes with and without per_persona: true; give them different keys", id)
				case first != owner && owner.PerPersona:
					return problem.At(place, "%q has several writers on a per_persona route, and only one's data could be restored; give each persona a workload with keys of its own", id)
				case first != owner:
					return problem.At(place, "%q has several writers, and is restored only once; if they share the data, give its write routes per_persona: false, or else give each persona a workload with keys of its own", id)
				}
			}
		}
	}
	return nil
}

func (p *Profile) restoresAsPersona() bool {
	return slices.ContainsFunc(p.Workloads, func(w workloads.Workload) bool { return w.Writes() && p.OwnersOf(w)[0].Persona != "" })
}
