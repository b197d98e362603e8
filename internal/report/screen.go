package report

import (
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
)

// screenLines is the height that a verdict keeps to, as far as it can without hiding what bears on safety.
const screenLines = 40

// cuts are what a verdict leaves out to fit on one screen. None of them touches a doubt, a warning,
// a broken or inconclusive bound, a step that went wrong, or the restore.
type cuts struct {
	// routine is the figures of the generator, of writes that were all acknowledged, and of steps that went as planned.
	routine bool
	// counts are those behind each bound that has a cause, and the failed requests if every failure has one.
	counts bool
	// clues are the same for bounds without a cause or a verdict, and what the layers held. The reason why a bound is inconclusive stays.
	clues bool
	// evidence and fixes are how many of each a finding shows.
	evidence, fixes int
	// passes puts the bounds that held on one line, and leaves out the steps that went as planned.
	passes bool
}

var (
	uncut = cuts{evidence: math.MaxInt, fixes: math.MaxInt}
	// deeperCuts go from what is missed least to what is missed most.
	deeperCuts = []cuts{
		uncut,
		{routine: true, evidence: math.MaxInt, fixes: math.MaxInt},
		{routine: true, counts: true, evidence: 3, fixes: 3},
		{routine: true, counts: true, evidence: 2, fixes: 3},
		{routine: true, counts: true, evidence: 2, fixes: 2},
		{routine: true, counts: true, clues: true, evidence: 2, fixes: 2},
		{routine: true, counts: true, clues: true, evidence: 1, fixes: 2},
		{routine: true, counts: true, clues: true, evidence: 1, fixes: 1},
		{routine: true, counts: true, clues: true, evidence: 1, fixes: 1, passes: true},
	}
)

// Terminal writes the verdict for a person to read: as much as fits on one screen, or with Style.Details all of it.
func (v *View) Terminal(w io.Writer, style Style) error {
	if style.Details {
		return v.screen(style, uncut).write(w)
	}
	var p *verdictPage
	for _, c := range deeperCuts {
		p = v.screen(style, c)
		if p.height() <= screenLines {
			break
		}
	}
	p.closeGaps(p.height() - screenLines)
	return p.write(w)
}

// closeGaps removes the last n empty lines. If there are fewer it leaves them all, since the page will not fit anyway.
func (p *page) closeGaps(n int) {
	kept := slices.Clone(p.lines)
	for i := len(kept) - 1; i >= 0 && n > 0; i-- {
		if kept[i] == "" {
			kept, n = slices.Delete(kept, i, i+1), n-1
		}
	}
	if n == 0 {
		p.lines = kept
	}
}

// verdictPage is a run's verdict on a page.
type verdictPage struct {
	*page
	cuts
	details bool
	// hid is set once a cut has left something out.
	hid bool
}

func (v *View) screen(style Style, c cuts) *verdictPage {
	p := &verdictPage{page: newPage(style), cuts: c, details: style.Details}
	p.headline(v)
	for _, f := range v.Findings {
		p.finding(f)
	}
	p.otherBounds(v)
	asPlanned := p.chaos(v.Steps)
	p.gap()
	p.items(p.label("Incident"), "", each(v.Incident, IncidentLine.String))
	if !p.passes {
		p.plannedSteps(asPlanned)
	}
	p.figures(v)
	p.failures(v)
	p.list("Warning", v.Judgement.Notes)
	if v.Dir != "" {
		p.verbatim(p.label("Saved in"), v.Dir)
	}
	if p.hid || p.clipped {
		p.paragraph(p.label("More"), p.plain, `--details shows the rest; so does "cachedrill report DIR --details"`)
	}
	p.items(p.label("Restore"), "", v.restoreLines())
	p.leftovers(v.Leftovers(maxListed))
	if v.RetryCommand != "" {
		p.verbatim(" "+p.strong.Render("to try again:")+" ", v.RetryCommand)
	}
	return p
}

// hides reports whether a cut applies, and notes that the screen is then not the whole verdict.
func (p *verdictPage) hides(cut bool) bool {
	p.hid = p.hid || cut
	return cut
}

func (p *verdictPage) atMost(n int, items []string) []string {
	if p.hides(len(items) > n) {
		return items[:n]
	}
	return items
}

func (p *verdictPage) finding(f RunFinding) {
	p.gap()
	p.paragraph(p.bad.Render(fmt.Sprint(f.Number, ". ")), p.strong, f.Heading())
	p.fact("Trigger", f.Trigger)
	p.fact("Effect", f.Effect)
	p.rows(len(" x FAIL      "), p.boundRows(f.Bounds))
	p.fact("Evidence", p.atMost(p.evidence, f.Evidence)...)
	p.fact("Fix", p.atMost(p.fixes, f.Fix)...)
	p.fact("Next", p.atMost(p.fixes, f.Next)...)
}

// fact adds a labelled part of a finding, unless it is empty.
func (p *page) fact(label string, items ...string) {
	bullet := ""
	if len(items) > 1 {
		bullet = "- "
	}
	p.items(p.factLabel(label), bullet, items)
}

func (p *page) factLabel(text string) string { return padRight(" "+p.faint.Render(text), labelWidth) }

// otherBounds shows those that no finding has.
func (p *verdictPage) otherBounds(v *View) {
	var shown []Bound
	held := v.count(assertions.Pass)
	fold := p.hides(p.passes && held > 1)
	for _, b := range v.Bounds {
		if b.Finding == 0 && (!fold || b.Verdict != assertions.Pass) {
			shown = append(shown, b)
		}
	}
	rows := p.boundRows(shown)
	if fold {
		rows = append(rows, row{lead: p.verdictLead(assertions.Pass), subject: fmt.Sprint(held, " bounds held")})
	}
	if len(rows) == 0 {
		return
	}
	if len(v.Findings) == 0 {
		heading := row{faint: true, subject: "Bounds", figures: []string{padLeft("Worst", worstWidth(shown)), "When"}}
		rows = slices.Insert(rows, 0, heading)
	}
	p.gap()
	p.rows(labelWidth, rows)
}

func worstWidth(bounds []Bound) int {
	return widest("Worst", bounds, func(b Bound) string { return b.Worst })
}

func (p *page) verdictLead(verdict assertions.Verdict) string {
	style, sign, word := p.mark(verdict)
	return padRight(" "+style.Render(sign+" "+word)+"  ", labelWidth)
}

func (p *verdictPage) boundRows(bounds []Bound) []row {
	width := worstWidth(bounds)
	return each(bounds, func(b Bound) row {
		r := row{lead: p.verdictLead(b.Verdict), subject: b.Name, figures: []string{padLeft(b.Worst, width), b.Time}}
		switch {
		case b.Verdict == assertions.Pass:
			r.oneLine = !p.details
			return r
		case b.Verdict == assertions.Fail: // its finding has the reason
		case b.RunInDoubt: // the doubt is above
			r.strong = true
			return r
		default:
			r.strong, r.reason = true, b.Reason
		}
		if len(b.Details) > 0 && !p.hidesCounts(b.Cause != nil) {
			r.details = b.Details
		} else if !p.clues {
			r.details = []string{b.layers}
		}
		return r
	})
}

// hidesCounts keeps counts for longer where no cause explains them.
func (p *verdictPage) hidesCounts(explained bool) bool {
	return p.hides(p.clues || p.counts && explained)
}
