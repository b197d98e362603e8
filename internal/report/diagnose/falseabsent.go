package diagnose

import (
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// falseAbsent: keys that exist were called absent, though not all the time.
func falseAbsent(whole *breach) *Cause {
	b := whole.withoutBaseline()
	deniedExisting := counterOf(metric.FalseAbsent)
	denied := b.count(b.selects, deniedExisting)
	if b.metric != metric.FalseAbsent && b.metric != metric.ErrorRatio || denied.sum(b.window) < max(mainShare*b.symptom.sum(b.window), 1) {
		return nil
	}
	reads := b.count(b.selects, due)
	for second := range b.length {
		if reads(second) > 0 && denied(second) == 0 {
			b.healthy = append(b.healthy, second)
		}
	}
	// A created key is known to exist, since the target itself acknowledged it.
	created := b.count(func(w results.Workload) bool { return w.Absent && b.selects(w) }, deniedExisting).sum(b.window)
	if len(b.healthy) == 0 && created == 0 {
		return nil
	}
	cause := &Cause{
		Kind:     FalseAbsent,
		Summary:  Finding{Claim: CalledAbsent},
		Defences: []string{`never turn an error into "not found"`, bypassFilter, `replace a cached "not found" on a create`},
		acted:    b.window.span(),
	}
	var trigger Finding
	if f, found := b.trigger(denied, anyEffect); found {
		trigger = Finding{Claim: RoseWithFault, Fault: f}
	}
	if created >= mainShare*denied.sum(b.window) {
		trigger = Finding{Claim: CreatedShare, Percent: percent(created / denied.sum(b.window))}
	}
	cause.Evidence = evidence(b.change(NotFoundRate, denied), trigger,
		Finding{Claim: RequestShare, Percent: percent(denied.sum(b.window) / max(reads.sum(b.window), 1))})
	return cause
}
