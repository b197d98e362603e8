package runner

import (
	"runtime/debug"

	"github.com/cachedrill/cachedrill/internal/profile"
)

// limitGarbage has the collector run more often if the profile writes very many keys, until its result is called.
// What is known of those keys stays for the whole run, and Go would leave as much room again for garbage.
func (r *Runner) limitGarbage(p *profile.Profile) (restore func()) {
	// Beyond manyKeys the room for garbage stays the same, down to minPercent of what is in use.
	const manyKeys, minPercent = 15_000, 15
	keys := 0
	for _, w := range p.Workloads {
		keys += len(w.WrittenRanks(p.Catalog(), p.Seed))
	}
	if !r.OwnProcess || keys <= manyKeys {
		return func() {}
	}
	percent := max(100*manyKeys/keys, minPercent)
	before := debug.SetGCPercent(percent)
	if before < percent { // GOGC is lower still, or off
		debug.SetGCPercent(before)
	}
	return func() { debug.SetGCPercent(before) }
}
