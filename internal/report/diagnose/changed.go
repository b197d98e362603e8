package diagnose

import (
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/results"
)

// changedSetting: the trouble came with a change of the shop's settings.
func changedSetting(b *breach) *Cause {
	f, found := b.troubledBy(fault.ChangesSettings)
	if !found {
		f, found = b.lifetimeCut()
	}
	if !found {
		return nil
	}
	planned, _ := b.Plan.Step(f.Name)
	summary := Finding{Claim: SettingWasChanged, Fault: f, Name: strings.ReplaceAll(planned.Settings, " ", ", ")}
	return b.blame(ChangedSetting, summary, "roll the change out to a few servers first", capFills)
}

// lifetimeCut finds a change of a lifetime after which the share of misses at least doubled, with no other
// fault since. Such trouble need not rise at once, because the entries in the cache first live out the old lifetime.
func (b *breach) lifetimeCut() (Fault, bool) {
	misses, reads := b.count(ordinary, b.missed), b.count(ordinary, due)
	for _, f := range b.faults(anyEffect) {
		began := secondOf(f.Acted.From)
		if began > b.peak {
			continue
		}
		planned, _ := b.Plan.Step(f.Name)
		ofLifetime := slices.ContainsFunc(strings.Fields(planned.Settings), func(path string) bool { return strings.HasSuffix(path, "ttl") })
		before := seconds{max(began-5, 0), began}
		expected := reads(b.peak) * misses.sum(before) / max(reads.sum(before), 1)
		return f, ofLifetime && began > 0 && secondOf(f.Acted.To) >= b.peak && beyondChance(misses(b.peak), 2*expected)
	}
	return Fault{}, false
}

// lostReplica: the trouble came when the database lost a replica.
func lostReplica(b *breach) *Cause {
	f, found := b.troubledBy(fault.LosesReplica)
	if !found {
		return nil
	}
	return b.blame(LostReplica, Finding{Claim: ReplicaWasLost, Fault: f}, "enough replicas to bear the load with one lost", capFills)
}

// troubledBy finds a fault that was still at work at the peak, and with which the symptom or the failures rose.
func (b *breach) troubledBy(effects fault.Effect) (Fault, bool) {
	for _, trouble := range []series{b.symptom, b.count(ordinary, failed), b.lostHits()} {
		f, found := b.trigger(trouble, effects)
		if found && secondOf(f.Acted.To) >= b.peak-1 {
			return f, true
		}
	}
	return Fault{}, false
}

func (b *breach) blame(kind Kind, summary Finding, defences ...string) *Cause {
	var misses Finding
	if b.hitsWereLost() {
		misses = b.missChange()
	}
	return &Cause{Kind: kind, Summary: summary, Evidence: evidence(misses, b.databaseChange()), Defences: defences, acted: summary.Fault.Acted}
}

// settingsEnd is when the last of the settings that a step changed for good was changed again, or else the end of the run.
func (t *timeline) settingsEnd(step results.Step) time.Duration {
	planned, _ := t.Plan.Step(step.Name)
	var end time.Duration
	for _, path := range strings.Fields(planned.Settings) {
		changed := t.Plan.Duration
		for _, later := range t.Steps {
			other, _ := t.Plan.Step(later.Name)
			if later.Confirmed && later.Began > step.Began && slices.Contains(strings.Fields(other.Settings), path) {
				changed = min(changed, later.Began)
			}
		}
		end = max(end, changed)
	}
	return end
}
