package live

import (
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// Second is what one flush of the recording brought, for those who follow a run from outside.
type Second struct {
	At time.Duration
	// Cells hold the requests that ended since the flush before.
	Cells []results.Cell
	// Signals has the figure of each signal that can be read.
	Signals map[string]float64
	// Faults names those in force.
	Faults []string
}

// Second returns the latest second, without its faults.
func (m *Meter) Second() Second {
	m.mu.Lock()
	defer m.mu.Unlock()
	second := Second{At: m.recent.Span.To, Cells: m.recent.Cells, Signals: map[string]float64{}}
	for name, s := range m.signals {
		if s.figure.Known && s.figure.Problem == "" {
			second.Signals[name] = s.figure.Value
		}
	}
	return second
}
