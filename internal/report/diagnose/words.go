package diagnose

import (
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

func between(span results.Span) string {
	return "from " + units.Moment(span.From) + " to " + units.Moment(span.To)
}

// rate and percent round, since a cause rests on estimates.
func rate(perSecond float64) string { return units.Count(int64(max(perSecond, 0)+0.5)) + "/s" }
func percent(share float64) string  { return fmt.Sprintf("%.0f%%", 100*min(max(share, 0), 1)) }

// lines keeps the first three that are not empty.
func lines(all ...string) []string {
	all = slices.DeleteFunc(all, func(line string) bool { return line == "" })
	return all[:min(len(all), 3)]
}

// change sets a rate in the window beside the healthy one. It is empty for a signal that was not sampled.
func (s *scene) change(what string, f series) string {
	if f == nil {
		return ""
	}
	text := fmt.Sprintf("%s: %s %s", what, rate(f.mean(s.window)), between(s.window.span()))
	if len(s.healthy) > 0 {
		text += ", against " + rate(s.usual(f)) + " when healthy"
	}
	return text
}

func (s *scene) missLine() string {
	if s.count(s.counted, failed).sum(s.window) > 0 {
		return s.change("missed or failed reads", s.misses(anyRead))
	}
	return s.change("misses", s.misses(anyRead))
}

func (s *scene) databaseLine() string {
	load, name := s.database()
	if load == nil || !s.rose(load) {
		return ""
	}
	return s.change(name, load)
}

// ofExcess words a share of the misses that are being explained.
func (s *scene) ofExcess(share float64) string {
	if len(s.healthy) == 0 {
		return percent(share) + " of them"
	}
	return percent(share) + " of the rise"
}
