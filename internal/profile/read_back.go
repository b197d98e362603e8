package profile

import (
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/workloads"
)

// OnlyReadsBack reports whether a read route sends ${value}, and so can only follow a write.
func (p *Profile) OnlyReadsBack(read string) bool {
	return p.Target.NeedsOf(read, p.TargetInputs()).Value
}

// checkReadBacks makes sure that each read can be given what it takes from a write.
func (p *Profile) checkReadBacks() error {
	var problems problem.List
	for i, w := range p.Workloads {
		if w.ReadBack != "" {
			problems.Add(fmt.Sprintf("workloads.%d.read_back", i), p.checkReadBack(w))
		}
	}
	for _, read := range p.Target.ReadNames() {
		if p.OnlyReadsBack(read) {
			problems.Add("", p.checkOnlyReadBack(read))
		}
	}
	return problems.Err()
}

func (p *Profile) checkReadBack(w workloads.Workload) error {
	read, known := p.Target.Reads[w.ReadBack]
	if !known {
		return fmt.Errorf("there is no read route %q; %s", w.ReadBack, problem.Suggest(w.ReadBack, p.Target.ReadNames()))
	}
	switch write, needs := p.Target.Writes[w.Write], p.Target.NeedsOf(w.ReadBack, p.TargetInputs()); {
	case read.Value == nil:
		return fmt.Errorf("the read route %q extracts no value; give it one, such as value: {json: price}", w.ReadBack)
	case needs.Version && write.Version == nil:
		return fmt.Errorf("the route %q sends ${version}, and the write route %q extracts none; add one there, such as version: {json: version}", w.ReadBack, w.Write)
	case needs.Value && write.Does() == target.Delete:
		return fmt.Errorf("the route %q sends ${value}, and a delete has none; name another route", w.ReadBack)
	}
	return nil
}

func (p *Profile) checkOnlyReadBack(read string) error {
	var problems problem.List
	why := fmt.Sprintf("the route %q sends ${value}, which only a read that follows a write has", read)
	for i, w := range p.Workloads {
		if w.Read == read {
			problems.Addf(fmt.Sprintf("workloads.%d.read", i), "%s; remove ${value}, or name the route in a write workload's read_back", why)
		}
	}
	for _, name := range p.Target.WriteNames() {
		switch key, write := "target.writes."+name, p.Target.Writes[name]; {
		case write.RestoreFrom == read, write.StoredIn == read:
			problems.Addf(key, "%s; name another route for restore_from and stored_in", why)
		case slices.Contains(p.Target.SeenBy(name), read):
			problems.Addf(key+".seen_by", "%s; list only the other routes under seen_by", why)
		}
	}
	return problems.Err()
}
