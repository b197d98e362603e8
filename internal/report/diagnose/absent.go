package diagnose

import "github.com/cachedrill/cachedrill/results"

// absentIDs: most of the excess misses are reads of ids that do not exist.
func absentIDs(b *breach) *Cause {
	misses := b.misses(absent)
	share := b.share(b.excess(misses))
	if share < mainShare {
		return nil
	}
	cause := &Cause{
		Kind:     AbsentIDs,
		Summary:  Finding{Claim: AbsentIDsPass},
		Defences: []string{validateIDs, bloomFilter, rateLimit},
		acted:    b.activeSpan(absent),
	}
	detail := Finding{Claim: AbsentShare, Percent: percent(share), Compared: b.compared()}
	if key, count := commonest(b.keyCounts(b.window, missedKeys)); count >= misses.sum(b.window)/20 && b.absentKeysRepeat() {
		cause.Summary = Finding{Claim: AbsentIDsRepeat}
		cause.Defences = []string{negativeCache, "one fill at a time for each key"}
		detail.Claim, detail.Key, detail.Rate = AbsentShareAndKey, key, rate(count/b.window.count())
	}
	cause.Evidence = evidence(b.missChange(), detail, b.databaseChange())
	return cause
}

// absentKeysRepeat is false if the absent ids are mostly enumerated, so that the most missed key is not one of them.
func (b *breach) absentKeysRepeat() bool {
	enumerated := b.misses(func(w results.Workload) bool { return w.Type == "enumeration" })
	return enumerated.sum(b.window) < b.misses(absent).sum(b.window)/2
}

// activeSpan covers the chosen workloads that began before the window's end.
func (b *breach) activeSpan(chosen filter) results.Span {
	span := b.window.span()
	end := span.To
	span.To = 0
	for _, w := range b.Plan.Workloads {
		if chosen(w) && w.Span.From < end {
			span = results.Span{From: min(span.From, w.Span.From), To: max(span.To, w.Span.To)}
		}
	}
	return span
}
