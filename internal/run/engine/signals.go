package engine

import (
	"fmt"
	"math"
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/results"
)

// trySignals refuses a signal that the profile declares or a bound depends on,
// and leaves out any other that cannot be read. It learns each one's resolution.
func (c *PreparedRun) trySignals() error {
	var problems problem.List
	var readable []results.Signal
	for _, signal := range c.Plan.Signals {
		reading, err := c.env.Signals[signal.Name].Read()
		_, declared := c.profile.Signals[signal.Name]
		switch {
		case err == nil:
			signal.Resolution = reading.Resolution
			readable = append(readable, signal)
			c.SignalReadings = append(c.SignalReadings, c.profile.Secrets().Redact(describeReading(signal, reading)))
		case declared:
			problems.Addf("signals."+signal.Name, "it cannot be read: %v; check the source, and what the signal asks of it", err)
		case signal.Name == signals.ShardShare.Name:
			problems.Addf("cache", "%s cannot be read: %v; allow INFO on every node, or add a signal of that name with share_by", signal.Name, err)
		case c.profile.Bounds(signal.Name):
			problems.Addf("database", "%s cannot be read: %v", signal.Name, err)
		default:
			c.warnf("%s is not recorded: %v", signal.Name, err)
		}
	}
	c.Plan.Signals = readable
	// Thin intervals were warned of with the profile.
	plenty := func(int, results.Span) float64 { return math.Inf(1) }
	for _, a := range c.profile.Assertions {
		if slices.ContainsFunc(readable, func(s results.Signal) bool { return s.Name == a.Metric && s.Resolution > 0 }) {
			c.Warnings = append(c.Warnings, assertions.Advise(a, c.Plan, plenty)...)
		}
	}
	return problems.Err()
}

func describeReading(signal results.Signal, reading signals.Reading) string {
	value, resolution := units.Number(reading.Value), "always current"
	if signal.Kind == results.Ratio {
		value += " of " + units.Number(reading.Of)
	}
	if reading.Series > 1 {
		value += fmt.Sprintf(" from %s series", units.Count(reading.Series))
	}
	if signal.Resolution > 0 {
		resolution = "resolution " + units.Duration(signal.Resolution)
	}
	return fmt.Sprintf("%s: a %s at %s, %s (%s)", signal.Name, signal.Kind, value, resolution, signal.Source)
}
