package diagnose

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/resource"
)

var moreWorkers = []string{"more servers, or more workers or cores on each", "less work for each page", "shed the load that cannot be served"}

// outOfLinkOrWorkers goes before the rules that infer from the replies, to which reads that a full queue refused look like misses.
func outOfLinkOrWorkers(b *breach) *Cause { return ranOut(b, resource.Network, resource.Servers) }

// outOfProcessor is for a saturated shard that no rise in its share gives away, as when all are equally busy.
func outOfProcessor(b *breach) *Cause { return ranOut(b, resource.Cache) }

// ranOut: with no fault, the system's own readings show one of these resources used up when the trouble began.
func ranOut(b *breach, among ...resource.Resource) *Cause {
	if b.ReadingList().Len() == 0 || !b.readsWaited() {
		return nil
	}
	start := b.atStart()
	began := start.window.from
	if b.disturbed(seconds{began - 1, b.peak + 1}, 0) {
		return nil
	}
	meters := resource.NewMeters(b.Recording)
	during := func(second int) resource.Activity {
		return meters.During(seconds{second, second + 1}.span())
	}
	// The trouble may have begun late in its first second.
	full := began
	if during(full).Exhausted() == resource.Unknown {
		full++
	}
	activity := during(full)
	r := activity.Exhausted()
	if !slices.Contains(among, r) || r == resource.Servers && start.missesTiedUpWorkers(full) {
		return nil
	}
	end := full + 1
	for during(end).Shares[r].Used >= resource.Saturated {
		end++
	}
	share := activity.Shares[r]
	use := Finding{Name: share.Part, At: seconds{full, end}.span().From, Percent: percent(share.Used)}
	cause := &Cause{acted: seconds{began, end}.span()}
	switch r {
	case resource.Network:
		cause.Kind, cause.Summary.Claim, use.Claim = SaturatedLink, LinkSaturated, LinkUse
		cause.Defences = []string{"smaller entries, or compress them", "more shards, or faster links", localCopies, replicaReads}
	case resource.Servers:
		cause.Kind, cause.Summary.Claim, use.Claim = OutOfWorkers, WorkersAllBusy, WorkerUse
		cause.Defences = moreWorkers
	default:
		cause.Kind, cause.Summary.Claim, use.Claim = SaturatedShard, ShardSaturated, ProcessorUse
		cause.Defences = []string{"more shards, or faster ones", localCopies, replicaReads}
	}
	var spare, load Finding
	database, known := activity.Shares[resource.Database]
	if known && database.Used < resource.Saturated {
		spare = Finding{Claim: DatabaseHadRoom, Percent: percent(database.Used)}
	}
	reads := b.count(anyRead, due)
	if start.compared() && start.rose(reads) {
		load = start.change(ReadRate, reads)
	}
	cause.Evidence = evidence(use, spare, load)
	return cause
}

// readsWaited reports whether the bound was broken by reads that were slow or failed, as a queue makes them.
func (b *breach) readsWaited() bool {
	return b.metric == metric.Latency ||
		b.metric.Source == metric.Requests && b.count(anyRead, failed).sum(b.window) >= min(minExcess, mainShare*b.symptom.sum(b.window))
}

// serversQueued: a real system does not say how busy its workers are, but hits were slow while its servers' cores were nearly full.
func serversQueued(b *breach) *Cause {
	if b.ReadingList().Len() == 0 || !b.readsWaited() {
		return nil
	}
	run := resource.Summarize(b.Recording)
	worst := run.Worst
	if run.Exact || run.Proxied || !overlap(worst.Span, seconds{b.peak, b.peak + 1}.span()) ||
		resource.Name([]resource.Trial{{Scale: 1, Failed: true, Summary: run}}).Resource != resource.Servers {
		return nil
	}
	duration := func(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
	spare := func(claim Claim, r resource.Resource) Finding {
		share, known := worst.Shares[r]
		if !known || share.Used >= resource.Saturated {
			return Finding{}
		}
		return Finding{Claim: claim, Percent: percent(share.Used)}
	}
	return &Cause{
		Kind:    OutOfWorkers,
		Summary: Finding{Claim: ServersQueued},
		Evidence: evidence(Finding{Claim: HitsSlowed, Span: worst.Span, Length: duration(worst.Hit), Usual: duration(run.Best.Hit)},
			spare(DatabaseHadRoom, resource.Database), spare(CacheHadRoom, resource.Cache)),
		Defences: moreWorkers,
		acted:    worst.Span,
	}
}

// missesTiedUpWorkers reports whether a greater share of the replies were misses than before, each of which holds its worker for longer.
func (b *breach) missesTiedUpWorkers(second int) bool {
	misses, replies := b.count(anyRead, reportedMisses), b.count(anyRead, answered)
	usual := b.usual(misses) / max(b.usual(replies), 1)
	return b.compared() && beyondChance(misses(second), usual*replies(second))
}
