package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/lipgloss"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// The terminal shows this many items of a list that can grow; summary.json has them all.
const maxListed = 5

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

// chaos shows the steps in a table, and returns those that it left out because they went as planned.
func (p *verdictPage) chaos(all []Step) (asPlanned []Step) {
	var steps []Step
	for _, s := range all {
		if p.hides(p.routine && s.Verdict == assertions.Pass && s.Problem == "") {
			asPlanned = append(asPlanned, s)
		} else {
			steps = append(steps, s)
		}
	}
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
	return asPlanned
}

func (p *page) plannedSteps(steps []Step) {
	if len(steps) == 0 {
		return
	}
	named := each(steps[:min(len(steps), maxListed)], func(s Step) string { return s.Name + " " + s.Time })
	named = append(named, ifAny(len(steps)-len(named), "more"))
	p.paragraph(p.label("Chaos"), p.plain, "confirmed and recovered: "+join(", ", named...))
}

// figures describes the load and the generator.
func (p *verdictPage) figures(v *View) {
	l := v.load
	p.requests(l)
	if commonest, others := l.failures(maxListed); len(commonest) > 0 && !p.hidesCounts(v.explained()) {
		p.phrases(p.label("Causes"), append(each(commonest, failure.String), ifAny(others, "× other causes"))...)
	}
	allAcknowledged := v.writes.byOutcome[results.Acknowledged] == len(v.Recording.Writes)
	if (v.writes.any() || v.End.ClosingReads > 0) && !p.hides(p.routine && allAcknowledged) {
		p.phrases(p.label("Writes"), v.writes.outcomesAndChecks(), sideReads(v.End))
	}
	switch lag, _ := l.lag.at(100); {
	case l.Sent == 0, p.hides(p.counts):
	case v.Recording.Plan.Simulated && lag == 0:
		p.timing("Latency", &l.latency, "each request was sent when it was due")
	default:
		p.timing("Latency", &l.latency, "from when a request was due")
		if !p.hides(p.routine) {
			p.timing("Service", &l.service, "from when it was sent")
			p.timing("Send lag", &l.lag, "the generator's own delay")
		}
	}
	if v.usage.measured && !p.hides(p.routine) {
		p.paragraph(p.label("Generator"), p.plain, v.usage.coreShare()+" · "+megabytes(v.usage.peakMemory)+" of memory at peak")
	}
	if workers := v.workerFacts(); workers != nil {
		p.phrases(p.label("Workers"), workers...)
	}
}

// explained reports whether the run failed, and has a cause for all that is wrong with it.
// If not, the requests that failed may be the best clue.
func (v *View) explained() bool {
	return len(v.Findings) > 0 && len(v.Judgement.Doubts) == 0 && v.count(assertions.Inconclusive) == 0 &&
		!slices.ContainsFunc(v.Findings, func(f RunFinding) bool { return f.Kind == "" })
}

func (p *verdictPage) failures(v *View) {
	if failed := v.FailedRequests(); len(failed) > 0 && !p.hidesCounts(v.explained()) {
		p.list("Failed", failed)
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

const labelWidth = len("Generator  ")

func (p *page) label(text string) string { return padRight(p.faint.Render(text), labelWidth) }

// list shows items that deserve attention, each under the same label.
func (p *page) list(label string, items []string) {
	lead := padRight(p.doubtful.Render(label), labelWidth)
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
