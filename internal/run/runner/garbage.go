package runner

import (
	"runtime/debug"

	"github.com/cachedrill/cachedrill/internal/profile"
)

// The room for garbage, in per cent of the memory in use: Go's own, and ours while a recording is judged.
const defaultGarbage, judgingGarbage = 100, 30

// garbagePercent is less than the default if the profile writes very many keys.
// What is known of those keys stays for the whole run, and Go would leave as much room again for garbage.
func garbagePercent(p *profile.Profile) int {
	// Beyond manyKeys the room for garbage stays the same, down to minPercent of what is in use.
	const manyKeys, minPercent = 15_000, 15
	keys := 0
	for _, w := range p.Workloads {
		keys += len(w.WrittenRanks(p.Catalog(), p.Seed))
	}
	return max(defaultGarbage*manyKeys/max(keys, manyKeys), minPercent)
}

// limitGarbage has the collector run more often, until its result is called.
func (r *Runner) limitGarbage(percent int) (restore func()) {
	if !r.OwnProcess || percent >= defaultGarbage {
		return func() {}
	}
	before := debug.SetGCPercent(percent)
	if before < percent { // GOGC is lower still, or off
		debug.SetGCPercent(before)
	}
	return func() { debug.SetGCPercent(before) }
}
