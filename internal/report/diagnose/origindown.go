package diagnose

import (
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/metric"
)

// originDown: reads failed while the origin behind an edge was made to, so the edge did not cover for it.
func originDown(b *breach) *Cause {
	if b.metric != metric.ErrorRatio {
		return nil
	}
	f, _ := b.originFault()
	return &Cause{
		Kind:     OriginDown,
		Summary:  Finding{Claim: OriginWasDown, Fault: f},
		Evidence: evidence(b.change(FailureRate, b.count(ordinary, failed)), b.change(HitRate, b.count(ordinary, hits))),
		Defences: []string{"let the edge serve old copies on errors (stale-if-error), for as long as an outage may last"},
		acted:    f.Acted,
	}
}

// originFailed reports whether reads failed while the origin behind an edge was made to.
func (b *breach) originFailed() bool {
	_, found := b.originFault()
	return found && b.rose(b.count(ordinary, failed))
}

func (b *breach) originFault() (Fault, bool) {
	for _, f := range b.faults(fault.FailsOrigin) {
		if overlap(f.Acted, b.window.span()) {
			return f, true
		}
	}
	return Fault{}, false
}
