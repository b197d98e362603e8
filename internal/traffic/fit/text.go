package fit

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	chartWidth, chartHeight = 60, 6
	maxListed               = 10
)

// page is a description being written.
type page struct {
	strings.Builder
	*Traffic
}

func (p *page) row(label, format string, args ...any) {
	fmt.Fprintf(p, "%-10s %s\n", label, fmt.Sprintf(format, args...))
}

// Text describes the traffic for a terminal.
func (t *Traffic) Text() string {
	p := &page{Traffic: t}
	p.reads()
	p.keys()
	p.events()
	p.cache()
	p.skips()
	return p.String()
}

func (p *page) reads() {
	if !p.Timed {
		p.row("Reads", "%s, without times; %s is assumed", units.Count(p.Requests), units.Rate(1/untimedGap.Seconds()))
		return
	}
	p.row("Reads", "%s in %s from %s", units.Count(p.Requests), p.timeline.length, p.began.UTC().Format("2006-01-02 15:04:05 MST"))
	p.row("Rate", "%s on average, %s in the busiest %s", units.Rate(float64(p.Requests)/p.Duration), units.Rate(slices.Max(p.Rates)), p.timeline.width)
	if len(p.Rates) > 1 {
		p.chart(p.Rates, p.timeline.length)
	}
}

func (p *page) chart(rates []float64, length time.Duration) {
	// A column shows its busiest interval, so that a short spike is not averaged away.
	columns := make([]float64, chartWidth)
	for i := range columns {
		from := i * len(rates) / chartWidth
		columns[i] = slices.Max(rates[from:max(from+1, (i+1)*len(rates)/chartWidth)])
	}
	peak, blocks := slices.Max(columns), []rune(" ▁▂▃▄▅▆▇█")
	label := units.Rate(peak)
	for level := chartHeight - 1; level >= 0; level-- {
		var bars []rune
		for _, rate := range columns {
			bars = append(bars, blocks[min(max(int(math.Ceil(rate/peak*chartHeight*8))-8*level, 0), 8)])
		}
		fmt.Fprintf(p, "%10s │%s\n", label, strings.TrimRight(string(bars), " "))
		label = ""
	}
	p.row("", " 0s%*s\n", chartWidth-2, length)
}

func (p *page) keys() {
	if p.Sampling > 1 {
		p.row("Keys", "about %s. One in %d was followed, so counts of keys, the exponent,", units.Count(p.Keys), p.Sampling)
		p.row("", "once-only bursts, repeated 404s and hit ratios are estimates")
	} else {
		p.row("Keys", "%s distinct", units.Count(p.Keys))
	}
	if p.Unmatched > 0 {
		p.row("", "%s reads do not match the pattern, and are left out from here on", units.Count(p.Unmatched))
	}
	if p.Pattern != "" {
		p.row("", "%s of the reads share a shape; try --pattern '%s'", units.Percent(p.patternShare), strings.ReplaceAll(p.Pattern, "'", `'\''`))
	}
	p.row("Exponent", "%s", p.zipfInWords())
	if p.Zipf.Quality != TooThin {
		p.row("", "counts of keys are off by %s; the top ten have %s of ordinary reads, the law gives %s",
			units.Percent(p.Zipf.Misfit), units.Percent(p.Zipf.TopShare), units.Percent(p.Zipf.FittedTopShare))
	}
	label := "Hottest"
	for _, k := range p.Hottest {
		p.row(label, "%6s  %s", units.Percent(float64(k.Requests)/float64(p.Requests-p.Unmatched)), k.Key)
		label = ""
	}
}

func (t *Traffic) zipfInWords() string {
	switch t.Zipf.Quality {
	case TooThin:
		return fmt.Sprintf("too thin to tell; that takes %s ordinary reads, and %d keys read %d times or more", units.Count(minReads), minKeys, several)
	case NotZipf:
		return fmt.Sprintf("this traffic is not Zipf; the nearest is %.2f", t.Exponent)
	}
	return fmt.Sprintf("%.2f, a %s fit", t.Exponent, t.Zipf.Quality)
}

// list writes the first few rows under one label.
func (p *page) list(label string, rows []string) {
	if len(rows) == 0 {
		rows = []string{"none found"}
	}
	if len(rows) > maxListed {
		rows = append(rows[:maxListed], fmt.Sprintf("and %d more; --json has them all", len(rows)-maxListed))
	}
	for _, row := range rows {
		p.row(label, "%s", row)
		label = ""
	}
}

func between(from, to float64) string {
	const precision = 100 * time.Millisecond
	return fmt.Sprintf("from %s to %s", milliseconds(from).Round(precision), milliseconds(to).Round(precision))
}

func (p *page) events() {
	var surges, scans []string
	for _, s := range p.Surges {
		surges = append(surges, fmt.Sprintf("%s %s: %s extra reads, up to %s", s.Key, between(s.From, s.To), units.Count(s.Requests), units.Rate(s.Peak)))
	}
	for _, s := range p.Scans {
		kind := "read only once"
		if s.InOrder {
			kind = "in order"
		}
		scans = append(scans, fmt.Sprintf("%s keys %s, %s", units.Count(s.Requests), kind, between(s.From, s.To)))
	}
	p.list("Surges", surges)
	p.list("Scans", scans)

	n := p.NotFound
	kind := "some repeat and some do not"
	switch {
	case n.Unknown:
		p.row("404s", "unknown: no status was found; in a JSON log, name its key with --field status=KEY")
		return
	case n.Requests == 0:
		p.row("404s", "none logged")
		return
	case n.Requests < 20:
		kind = "too few to tell whether they repeat"
	case n.Repeated >= 0.8:
		kind = `they repeat, so caching "not found" would help`
	case n.Repeated <= 0.2:
		kind = `they enumerate, so caching "not found" would not help`
	}
	p.row("404s", "%s of reads, %s on %s keys: %s", units.Percent(n.Share), units.Count(n.Requests), units.Count(n.Keys), kind)
}

func (p *page) cache() {
	if len(p.HitRatios) > 0 {
		p.row("Hit ratio", "of an LRU cache that starts empty, without expiry or 404s")
	}
	for _, h := range p.HitRatios {
		p.row("", "%11s entries  %s", units.Count(h.Entries), units.Percent(h.Ratio))
	}
}

func (p *page) skips() {
	p.row("Skipped", "%s of the lines", units.Count(p.Skipped))
	for _, s := range p.Skips {
		p.row("", "%s: %s, first on line %d of %q", units.Count(s.Count), s.Reason, s.FirstLine, s.File)
	}
	if p.Late > 0 {
		p.row("Late", "%s lines were further out of order than --reorder allows", units.Count(p.Late))
	}
}
