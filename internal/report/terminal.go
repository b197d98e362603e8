package report

import (
	"fmt"
	"io"
	"strings"

	"github.com/charmbracelet/lipgloss"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// The terminal shows this many items of a list that can grow; summary.json has them all.
const mostListed = 5

// Terminal writes the verdict and its evidence for a person to read.
func Terminal(w io.Writer, run Run, style Style) error {
	p := &page{palette: style.palette(), width: style.width()}
	leftovers := run.leftovers(mostListed)
	p.headline(run, len(leftovers) > 0)
	p.bounds(run.judgementWithLooks(), run.causesOnce())
	p.chaos(run.steps())
	p.figures(run)
	p.list("Warning", run.Judgement.Notes)
	if run.Dir != "" {
		p.verbatim(p.label("Saved in"), run.Dir)
	}
	lead := p.label("Restore")
	for _, line := range run.restoreLines() {
		p.hang(lead, p.plain, line)
		lead = p.label("")
	}
	p.leftovers(leftovers)
	if retry := run.retryCommand(); retry != "" {
		p.verbatim(" "+p.strong.Render("to try again:")+" ", retry)
	}
	_, err := io.WriteString(w, strings.Join(p.lines, "\n")+"\n")
	return err
}

// look gives each verdict a sign and a word as well as a colour.
func (p *page) look(verdict assertions.Verdict) (lipgloss.Style, string) {
	switch verdict {
	case assertions.Pass:
		return p.good, "✓ pass"
	case assertions.Fail:
		return p.bad, "✗ FAIL"
	default:
		return p.doubtful, "? INCONCLUSIVE"
	}
}

const simulatedNotice = "These figures come from a model in virtual time. No real system was measured."

func (r Run) title() string {
	plan := r.Recording.Plan
	name := plan.Profile
	if plan.Naive {
		name += " (naive)"
	}
	if plan.Simulated {
		name += " (SIMULATED)"
	}
	return name
}

// setting says what was run against, for how long and with which seed.
func (r Run) setting() string {
	plan := r.Recording.Plan
	length := units.Duration(plan.Duration)
	if end := r.end(); end.Stopped != "" {
		length = fmt.Sprintf("stopped at %s of %s (%s)", units.Moment(end.At), length, end.Stopped)
	}
	setting := join(" · ", plan.Target, length, fmt.Sprint("seed ", plan.Seed))
	if plan.Scale != 1 && plan.Scale != 0 {
		setting += fmt.Sprint(" · scale ", plan.Scale)
	}
	return setting
}

func (p *page) headline(run Run, leftBehind bool) {
	style, word := p.look(run.Judgement.Verdict)
	p.hang(style.Bold(true).Reverse(true).Render(" "+strings.ToUpper(word)+" ")+" ", p.strong, run.title()+": "+tally(run))
	p.hang(" ", p.faint, run.setting())
	if run.Recording.Plan.Simulated {
		p.hang(" ", p.doubtful, simulatedNotice)
	}
	if leftBehind {
		p.hang(" ", p.bad, "The target was NOT put back as it was: see the end of this report.")
	}
	if len(run.Judgement.Doubts) > 0 {
		p.gap()
		p.list("Doubt", run.Judgement.Doubts)
	}
}

func tally(run Run) string {
	all, failed, open := len(run.Judgement.Results), run.count(assertions.Fail), run.count(assertions.Inconclusive)
	switch {
	case all == 0 && run.Judgement.Verdict == assertions.Pass:
		return "the load was delivered; with no assertions, nothing else was checked"
	case all == 0:
		return "there are no assertions, and the run itself is in doubt"
	case failed > 0:
		return join(", ", fmt.Sprintf("%d of %s broken", failed, units.Counted(all, "bound")), ifAny(open, "inconclusive"))
	case open > 0:
		return fmt.Sprintf("evidence is missing for %d of %s", open, units.Counted(all, "bound"))
	case run.Judgement.Verdict != assertions.Pass:
		return "no bound was broken, but the run itself is in doubt"
	}
	return fmt.Sprintf("%d of %s held", all, units.Counted(all, "bound"))
}

func (p *page) bounds(judgement assertions.Judgement, causes [][]string) {
	if len(judgement.Results) == 0 {
		return
	}
	worstWidth := len("Worst")
	for _, result := range judgement.Results {
		worstWidth = max(worstWidth, lipgloss.Width(worst(result)))
	}
	rows := []row{{style: p.faint, subject: "Bounds", figures: padLeft("Worst", worstWidth) + "  When"}}
	for i, result := range judgement.Results {
		style, word := p.look(result.Verdict)
		r := row{
			lead:    " " + style.Render(word) + "  ",
			style:   p.plain,
			subject: result.Assertion.String(),
			figures: padLeft(worst(result), worstWidth) + "  " + when(result.When),
			cause:   causes[i],
		}
		if result.Verdict != assertions.Pass {
			r.style = p.strong
			if !repeatsDoubt(judgement, result) {
				r.reason, r.details = reasonBeyondRow(result), result.Evidence
			}
		}
		rows = append(rows, r)
	}
	p.gap()
	p.table(len(" x pass  "), rows)
}

// reasonBeyondRow is empty if the reason only puts the bound, its worst figure and the time into a sentence.
func reasonBeyondRow(result assertions.Result) string {
	if result.When == nil {
		return result.Reason
	}
	row := fmt.Sprintf(" from %s to %s was %s, ", units.Moment(result.When.From), units.Moment(result.When.To), worst(result))
	_, rest, _ := strings.Cut(result.Reason, row)
	if most := result.Assertion.Max; most != nil && rest == "over the bound of "+most.String() {
		return ""
	}
	if least := result.Assertion.Min; least != nil && rest == "under the bound of "+least.String() {
		return ""
	}
	return result.Reason
}

func (p *page) chaos(steps []step) {
	if len(steps) == 0 {
		return
	}
	whenWidth := len("When")
	for _, s := range steps {
		whenWidth = max(whenWidth, lipgloss.Width(stepTime(s)))
	}
	rows := []row{{style: p.faint, subject: "Chaos", figures: padRight("When", whenWidth) + "  Outcome"}}
	for _, s := range steps {
		sign, style := p.doubtful.Render("?"), p.strong
		switch {
		case s.leftBehind():
			sign = p.bad.Render("✗")
		case s.wentWell():
			sign, style = p.good.Render("✓"), p.plain
		}
		r := row{
			lead:    " " + sign + " ",
			style:   style,
			subject: fmt.Sprintf("%s (%s)", s.Name, s.planned.Type),
			figures: padRight(stepTime(s), whenWidth) + "  " + s.outcome(),
			details: []string{s.comparison()},
		}
		if !s.leftBehind() {
			r.details = append(r.details, s.Problem)
		}
		rows = append(rows, r)
	}
	p.gap()
	p.table(len(" x   "), rows)
}

// stepTime is when the fault was in force, or else when it was meant to be.
func stepTime(s step) string {
	switch {
	case !s.began:
		return when(&s.planned.Span)
	case !s.Undone, s.undoneLater:
		return "from " + units.Moment(s.Began)
	case s.planned.Span.From == s.planned.Span.To:
		return units.Moment(s.Began)
	}
	return when(&results.Span{From: s.Began, To: s.UndoneAt})
}

func (p *page) label(text string) string {
	return padRight(p.faint.Render(text), len("Generator  "))
}

// list shows items that deserve attention, each under the same label.
func (p *page) list(label string, items []string) {
	lead := padRight(p.doubtful.Render(label), lipgloss.Width(p.label("")))
	for _, item := range items[:min(len(items), mostListed)] {
		p.hang(lead, p.plain, item)
	}
	if more := len(items) - mostListed; more > 0 {
		p.hang(p.label(""), p.plain, fmt.Sprintf("and %s more, in summary.json", units.Count(more)))
	}
}

// leftovers come last, where they stay in sight however long the report is.
func (p *page) leftovers(all []leftover) {
	if len(all) == 0 {
		return
	}
	p.gap()
	p.hang(p.bad.Reverse(true).Render(" ! NOT UNDONE ")+" ", p.strong, "put these right by hand")
	for _, left := range all {
		p.hang(" "+p.bad.Render("✗")+" ", p.plain, left.what)
		p.verbatim("   "+p.strong.Render("by hand:")+" ", left.byHand)
	}
}
