package engine

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

const (
	// maxReadings bounds what a long run adds to its recording.
	maxReadings = 3600
	// readingLead keeps readings off the moments at which signals are sampled, over the same connections.
	readingLead = 60 * time.Millisecond
)

// recordReadings records the system's own account of its use, each second of the load.
func (p *phase) recordReadings(finished clock.Event) {
	env, end := p.prepared.Env, p.prepared.Plan.Duration
	if env.Readings == nil {
		return
	}
	period, lead := ((end-1)/maxReadings).Truncate(time.Second)+time.Second, readingLead
	if env.Ephemeral {
		lead = 0
	}
	for due := time.Duration(0); clock.Until(p.clock, due-lead, finished) && !p.stop.Fired(); {
		at := p.clock.Now()
		readings := env.Readings()
		readings.At = at
		if len(readings.Caches)+len(readings.Databases) > 0 {
			p.recorder.Readings(readings)
		}
		if due == end {
			return
		}
		due = min(max(due, (p.clock.Now()+lead).Truncate(period))+period, end)
	}
}
