package fault

import (
	"slices"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

// UseJournal has the plan note each undo in j, which need not exist until preflight has passed.
func (p *Plan) UseJournal(j control.Journal) { p.system.Journal = j }

// Asked says what the step with this index in the profile will do, with its shard resolved.
func (p *Plan) Asked(index int) string { return p.faultAt(index).asked() }

// Scope says what the step with this index in the profile would touch.
func (p *Plan) Scope(index int) control.Scope {
	if scoped, ok := p.faultAt(index).(scopedFault); ok {
		return scoped.scope()
	}
	return control.Scope{}
}

func (p *Plan) faultAt(index int) fault {
	return p.steps[slices.IndexFunc(p.steps, func(s preparedStep) bool { return s.index == index })].fault
}
