package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/charmbracelet/lipgloss"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// The terminal shows this many items of a list that can grow; summary.json has them all.
const maxListed = 5

// Terminal writes the verdict and its evidence for a person to read.
func (v *View) Terminal(w io.Writer, style Style) error {
	p := newPage(style)
	p.headline(v)
	p.bounds(v.Bounds)
	p.chaos(v.Steps)
	p.figures(v)
	p.list("Failed", v.FailedRequests())
	p.list("Warning", v.Judgement.Notes)
	if v.Dir != "" {
		p.verbatim(p.label("Saved in"), v.Dir)
	}
	lead := p.label("Restore")
	for _, line := range v.restoreLines() {
		p.paragraph(lead, p.plain, line)
		lead = p.label("")
	}
	p.leftovers(v.Leftovers(maxListed))
	if v.RetryCommand != "" {
		p.verbatim(" "+p.strong.Render("to try again:")+" ", v.RetryCommand)
	}
	return p.write(w)
}

// Sign tells verdicts apart where colour cannot.
func Sign(verdict assertions.Verdict) string {
	return cmp.Or(map[assertions.Verdict]string{assertions.Pass: "✓", assertions.Fail: "✗"}[verdict], "?")
}

// mark gives each verdict a sign and a word as well as a colour.
func (p *page) mark(verdict assertions.Verdict) (style lipgloss.Style, sign, word string) {
	switch verdict {
	case assertions.Pass:
		return p.good, Sign(verdict), "pass"
	case assertions.Fail:
		return p.bad, Sign(verdict), "FAIL"
	default:
		return p.doubtful, Sign(verdict), "INCONCLUSIVE"
	}
}

// banner leads a headline.
func (p *page) banner(verdict assertions.Verdict) string {
	style, sign, word := p.mark(verdict)
	return style.Bold(true).Reverse(true).Render(" "+sign+" "+strings.ToUpper(word)+" ") + " "
}

// bullet leads a row with only the verdict's sign.
func (p *page) bullet(verdict assertions.Verdict) string {
	style, sign, _ := p.mark(verdict)
	return " " + style.Render(sign) + " "
}

func (p *page) headline(v *View) {
	p.paragraph(p.banner(v.Judgement.Verdict), p.strong, v.Title+": "+v.Tally)
	p.paragraph(" ", p.faint, v.Setting)
	if v.Recording.Plan.Simulated {
		p.paragraph(" ", p.doubtful, SimulatedNotice)
	}
	if v.NotUndone() {
		p.paragraph(" ", p.bad, "The target was NOT put back as it was: see the end of this report.")
	}
	if len(v.Judgement.Doubts) > 0 {
		p.gap()
		p.list("Doubt", v.Judgement.Doubts)
	}
}

func (p *page) bounds(bounds []Bound) {
	width := widest("Worst", bounds, func(b Bound) string { return b.Worst })
	rows := each(bounds, func(b Bound) row {
		style, sign, word := p.mark(b.Verdict)
		r := row{
			lead: " " + style.Render(sign+" "+word) + "  ", strong: b.Verdict != assertions.Pass,
			subject: b.Name, figures: []string{padLeft(b.Worst, width), b.Time}, cause: b.Cause.lines(),
		}
		if b.Verdict != assertions.Pass && !b.RunInDoubt {
			r.details = b.Details
			if !b.OnlyFigure { // or else the row says it all
				r.reason = b.Reason
			}
		}
		return r
	})
	p.table(len(" x pass  "), row{subject: "Bounds", figures: []string{padLeft("Worst", width), "When"}}, rows)
}

func (p *page) chaos(steps []Step) {
	width := widest("When", steps, func(s Step) string { return s.Time })
	rows := each(steps, func(s Step) row {
		r := row{
			lead: p.bullet(s.Verdict), strong: s.Verdict != assertions.Pass,
			subject: s.nameAndType(), figures: []string{padRight(s.Time, width), s.Outcome}, details: []string{s.Effect()},
		}
		if !s.leftBehind() { // or else its problem is among the leftovers
			r.details = append(r.details, s.Problem)
		}
		return r
	})
	p.table(len(" x   "), row{subject: "Chaos", figures: []string{padRight("When", width), "Outcome"}}, rows)
}

// figures describes the load and the generator.
func (p *page) figures(v *View) {
	l := v.load
	p.gap()
	p.requests(l)
	if v.writes.any() || v.End.ClosingReads > 0 {
		p.phrases(p.label("Writes"), v.writes.outcomesAndChecks(), sideReads(v.End))
	}
	switch lag, _ := l.lag.at(100); {
	case l.Sent == 0:
	case v.Recording.Plan.Simulated && lag == 0:
		p.timing("Latency", &l.latency, "each request was sent when it was due")
	default:
		p.timing("Latency", &l.latency, "from when a request was due")
		p.timing("Service", &l.service, "from when it was sent")
		p.timing("Send lag", &l.lag, "the generator's own delay")
	}
	if v.usage.measured {
		p.paragraph(p.label("Generator"), p.plain, v.usage.coreShare()+" · "+megabytes(v.usage.peakMemory)+" of memory at peak")
	}
	if workers := v.workerFacts(); workers != nil {
		p.phrases(p.label("Workers"), workers...)
	}
}

func (p *page) requests(l *load) {
	dropped := units.Count(l.Dropped+l.Lost) + " dropped"
	if l.Lost > 0 {
		dropped += " (" + ifAny(l.Lost, "lost by the generator") + ")"
	}
	p.phrases(p.label("Load"),
		units.Count(l.Due)+" planned", fmt.Sprintf("%s sent (%s)", units.Count(l.Sent), units.Rate(l.rate)),
		dropped, units.Counted(l.Errors(), "error"), ifAny(l.Late, "sent over 1s late"))
	for _, line := range l.closedLoops("is a closed loop: it reached") {
		p.paragraph(p.label(""), p.plain, line)
	}
	if commonest, others := l.failures(maxListed); len(commonest) > 0 {
		p.phrases(p.label("Causes"), append(each(commonest, failure.String), ifAny(others, "× other causes"))...)
	}
}

func (p *page) timing(label string, t *timing, meaning string) {
	line := p.label(label)
	for _, percentile := range []float64{50, 99, 100} {
		line += percentileName(percentile) + " " + padRight(t.text(percentile), len("no reply  "))
	}
	if lipgloss.Width(line+meaning) <= p.width {
		line += p.faint.Render(meaning)
	}
	p.add(line)
}

func (p *page) label(text string) string {
	return padRight(p.faint.Render(text), len("Generator  "))
}

// list shows items that deserve attention, each under the same label.
func (p *page) list(label string, items []string) {
	lead := padRight(p.doubtful.Render(label), lipgloss.Width(p.label("")))
	for _, item := range items[:min(len(items), maxListed)] {
		p.paragraph(lead, p.plain, item)
	}
	if more := len(items) - maxListed; more > 0 {
		p.paragraph(p.label(""), p.plain, fmt.Sprintf("and %s more, in summary.json", units.Count(more)))
	}
}

// leftovers come last, where they stay in sight however long the report is.
func (p *page) leftovers(all []Leftover) {
	if len(all) == 0 {
		return
	}
	p.gap()
	p.paragraph(p.bad.Reverse(true).Render(" ! NOT UNDONE ")+" ", p.strong, "put these right by hand")
	for _, left := range all {
		p.paragraph(p.bullet(assertions.Fail), p.plain, left.What)
		p.verbatim("   "+p.strong.Render("by hand:")+" ", left.ByHand)
	}
}
