package engine

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

// minSampledRun spares the cache a scan after a run that is too short to calibrate from.
const minSampledRun = 5 * time.Second

// sampleEntries records what kinds of entry a real cache holds as the load ends, for calibration.
// No verdict rests on it, so a cache that will not say is passed over.
func (p *phase) sampleEntries() {
	plan, env := &p.prepared.Plan, p.prepared.Env
	if !plan.Traced || env.Simulated || plan.Workers > 1 || len(plan.Steps) > 0 || plan.Duration < minSampledRun || p.stop.Fired() {
		return
	}
	isID := func(text string) bool {
		_, listed := p.prepared.Profile.Catalog().Rank(text)
		return listed
	}
	for _, kind := range control.SampleKinds(env.System.Cache, isID) {
		p.recorder.EntryKind(kind)
	}
}
