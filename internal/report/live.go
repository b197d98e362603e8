package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/run/live"
)

// Live shows progress. It is safe for concurrent use, and ignores
// errors in writing, which are no reason to disturb a run.
type Live struct {
	w        io.Writer
	terminal bool
	width    int
	palette  palette

	mu     sync.Mutex
	closed bool
	// view is what a terminal shows below the messages.
	view []string
	// Elsewhere, a line is written at nextLine or when faults change.
	nextLine time.Duration
	elapsed  time.Duration
	faults   []string
}

// NewLive returns a view that redraws itself on a terminal, and writes plain lines elsewhere.
func NewLive(w io.Writer, terminal bool, style Style) *Live {
	return &Live{w: w, terminal: terminal, width: style.width(), palette: style.palette()}
}

// Update shows the latest progress.
func (l *Live) Update(p live.Progress) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.Elapsed < l.elapsed {
		l.nextLine = 0 // the warm-up is over
	}
	l.elapsed = p.Elapsed
	switch {
	case l.closed:
	case l.terminal:
		l.redraw("", l.draw(p))
	case p.Elapsed.Round(time.Second) >= l.nextLine || !slices.Equal(p.Faults, l.faults):
		every := lineInterval(p.Duration)
		l.nextLine, l.faults = p.Elapsed.Round(time.Second).Truncate(every)+every, slices.Clone(p.Faults)
		l.redraw(plainLine(p)+"\n", nil)
	}
}

// Say writes a message that stays above the view.
func (l *Live) Say(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.redraw(Sanitize(strings.TrimRight(line, "\n"))+"\n", l.view)
}

// Close removes the view. Messages can still be said.
func (l *Live) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.redraw("", nil)
}

// redraw replaces the view in one write, so that it does not flicker. It sets
// no terminal mode, not even a hidden cursor: a killed process would leave it set.
func (l *Live) redraw(above string, view []string) {
	var out strings.Builder
	if len(l.view) > 0 {
		out.WriteString("\r" + ansi.CursorUp(len(l.view)) + ansi.EraseScreenBelow)
	}
	out.WriteString(above)
	for _, line := range view {
		out.WriteString(line + "\n")
	}
	l.view = view
	if out.Len() > 0 {
		_, _ = io.WriteString(l.w, out.String())
	}
}

func (l *Live) draw(p live.Progress) []string {
	const maxBarWidth = 40
	left := "finishing"
	if p.Elapsed.Round(time.Second) < p.Duration {
		left = wholeSeconds(p.Duration-p.Elapsed) + " left"
	}
	bar := min(maxBarWidth, l.width/3)
	done := int(float64(bar) * min(1, max(0, p.Elapsed.Seconds()/max(p.Duration, 1).Seconds())))
	head := l.palette.good.Render(strings.Repeat("█", done)) + l.palette.faint.Render(strings.Repeat("░", bar-done)) + "  " + left
	if phase(p) != "" {
		head += "  " + l.palette.doubtful.Render(phase(p))
	}

	// A line that the terminal wrapped could not be counted, and so not erased.
	maxWidth := max(l.width-1, 1)
	view := []string{head, ""}
	for _, g := range liveFigures(p) {
		text, last := l.palette.faint.Render(g.name)+" "+l.palette.strong.Render(padRight(g.value, g.width)), &view[len(view)-1]
		if *last != "" && lipgloss.Width(*last+"  "+text) > maxWidth {
			view = append(view, text)
		} else {
			*last = join("  ", *last, text)
		}
	}
	return each(view, func(line string) string { return ansi.Truncate(line, maxWidth, "…") })
}

// liveFigure is one figure. Its usual width keeps the others from jumping.
type liveFigure struct {
	name, value string
	width       int
}

func liveFigures(p live.Progress) []liveFigure {
	all := []liveFigure{{"rate", units.Rate(p.Rate), len("10,000/s")}}
	if p.HitRatio != nil {
		all = append(all, liveFigure{"hits", units.Percent(*p.HitRatio), len("99.95%")})
	}
	if p.DatabaseRate != nil {
		all = append(all, liveFigure{"database", units.Rate(*p.DatabaseRate), len("1,000/s")})
	}
	p99 := "-"
	if p.P99 > 0 {
		p99 = units.Duration(p.P99)
	}
	return append(all, liveFigure{"p99", p99, len("1.25ms")}, liveFigure{"errors", units.Count(p.Errors), 0})
}

func plainLine(p live.Progress) string {
	total := wholeSeconds(p.Duration)
	parts := []string{padLeft(wholeSeconds(min(p.Elapsed, p.Duration)), len(total)) + "/" + total}
	for _, g := range liveFigures(p) {
		parts = append(parts, g.name+" "+padRight(g.value, g.width))
	}
	return join("  ", append(parts, phase(p))...)
}

func phase(p live.Progress) string {
	if p.WarmingUp {
		return "warming up"
	}
	return prefixed("faults: ", Sanitize(strings.Join(p.Faults, ", ")))
}

// lineInterval keeps a log to about sixty lines of progress, but writes one
// every minute, since CI servers end a job that stays silent.
func lineInterval(duration time.Duration) time.Duration {
	const lines = 60
	for _, every := range []time.Duration{time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second, 30 * time.Second} {
		if duration <= lines*every {
			return every
		}
	}
	return time.Minute
}

func wholeSeconds(d time.Duration) string {
	d = d.Round(time.Second)
	if d <= 2*time.Minute {
		return fmt.Sprintf("%.0fs", d.Seconds())
	}
	return d.String()
}
