package report

import (
	"fmt"

	"github.com/charmbracelet/lipgloss"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// figures is the part of the terminal report that describes the load and the generator.
func (p *page) figures(run Run) {
	l := run.load()
	p.gap()
	p.requests(l)
	if end, writes := run.end(), run.writes(); len(writes) > 0 || end.ClosingReads > 0 {
		outcomes := join(", ", units.Count(writes[results.Acknowledged])+" acknowledged",
			ifAny(writes[results.Refused], "refused"), ifAny(writes[results.Uncertain], "uncertain"), run.writeChecks())
		p.facts(p.label("Writes"), outcomes, sideReads(end))
	}
	switch lag, _ := l.lag.at(100); {
	case l.Sent == 0:
	case run.Recording.Plan.Simulated && lag == 0:
		p.timing("Latency", &l.latency, "each request was sent when it was due")
	default:
		p.timing("Latency", &l.latency, "from when a request was due")
		p.timing("Service", &l.service, "from when it was sent")
		p.timing("Send lag", &l.lag, "the generator's own delay")
	}
	if u, measured := run.usage(); measured {
		p.hang(p.label("Generator"), p.plain, fmt.Sprintf("%.0f%% of a core · %s MB of memory at peak", u.cores*100, units.Number(float64(u.peakMemory)/1e6)))
	}
	if facts := run.workerFacts(); facts != nil {
		p.facts(p.label("Workers"), facts...)
	}
}

func (p *page) requests(l *load) {
	dropped := units.Count(l.Dropped+l.Lost) + " dropped"
	if l.Lost > 0 {
		dropped += " (" + ifAny(l.Lost, "lost by the generator") + ")"
	}
	p.facts(p.label("Load"),
		units.Count(l.Due)+" planned", fmt.Sprintf("%s sent (%s)", units.Count(l.Sent), units.Rate(l.rate)),
		dropped, units.Counted(l.Errors(), "error"), ifAny(l.Late, "sent over 1s late"))
	for _, w := range l.byWorkload {
		if w.ClosedLoop {
			p.hang(p.label(""), p.plain, fmt.Sprintf("%s is a closed loop: it reached %s, and slows down when the target does", w.Name, units.Rate(w.rate)))
		}
	}

	if causes := l.causes(); len(causes) > 0 {
		var parts []string
		var others int64
		for i, c := range causes {
			if i < mostListed {
				parts = append(parts, units.Count(c.count)+" × "+c.name)
			} else {
				others += c.count
			}
		}
		p.facts(p.label("Causes"), append(parts, ifAny(others, "× other causes"))...)
	}
}

func (p *page) timing(label string, t *timing, meaning string) {
	figure := func(name string, percentile float64) string {
		text := "no reply"
		if d, answered := t.at(percentile); answered {
			text = units.Duration(d)
		}
		return name + " " + padRight(text, len("no reply  "))
	}
	line := p.label(label) + figure("p50", 50) + figure("p99", 99) + figure("max", 100)
	if lipgloss.Width(line+meaning) <= p.width {
		line += p.faint.Render(meaning)
	}
	p.add(line)
}
