package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// Comparison sets two runs side by side.
type Comparison struct {
	Before, After *View
	// Margin is how much worse a figure may get, as a share of its value before.
	// It is nil if none was stated, and then no row has regressed.
	Margin *float64
	// Bounds has a row for each bound of either run, and Figures one for each overall figure.
	Bounds, Figures []ComparisonRow
	// Notes say how the runs differ in what they did.
	Notes []string
}

// ComparisonRow is one bound or figure in both runs.
type ComparisonRow struct {
	Label         string
	Before, After Reading
	// Change is in words, such as "+25%, worse". It is empty if there is nothing to say.
	Change string
	// Kept is Fail if the row got worse beyond the margin, and Inconclusive if evidence is missing to tell. Otherwise it is empty.
	Kept assertions.Verdict
}

// Reading is one run's side of a row.
type Reading struct {
	// Verdict is empty unless the row is a bound of this run.
	Verdict assertions.Verdict
	// Text is the value in words, without the verdict: "at least 5.97s", "no figure".
	Text string
}

func (c Comparison) count(kept assertions.Verdict) int {
	return len(slices.DeleteFunc(slices.Concat(c.Bounds, c.Figures), func(r ComparisonRow) bool { return r.Kept != kept }))
}

// Verdict fails on a regression, and is inconclusive if one cannot be ruled out. Without a margin it passes.
func (c Comparison) Verdict() assertions.Verdict {
	switch {
	case c.count(assertions.Fail) > 0:
		return assertions.Fail
	case c.count(assertions.Inconclusive) > 0:
		return assertions.Inconclusive
	}
	return assertions.Pass
}

// Headline sums up the comparison in one line.
func (c Comparison) Headline() string {
	if c.Margin == nil {
		return fmt.Sprintf("%s before, %s after", c.Before.Judgement.Verdict, c.After.Judgement.Verdict)
	}
	beyond := " beyond a margin of " + units.Percent(*c.Margin)
	switch c.Verdict() {
	case assertions.Fail:
		return units.Counted(c.count(assertions.Fail), "regression") + beyond
	case assertions.Inconclusive:
		return "evidence is missing to rule out a regression" + beyond
	}
	return "no regression" + beyond
}

// TerminalComparison writes a comparison for a person to read.
func TerminalComparison(w io.Writer, c Comparison, style Style) error {
	p := newPage(style)
	lead := ""
	if c.Margin != nil {
		lead = p.banner(c.Verdict())
	}
	p.paragraph(lead, p.strong, c.Headline())
	p.phrases(p.label("Before"), c.Before.Dir, c.Before.Title, c.Before.Setting)
	p.phrases(p.label("After"), c.After.Dir, c.After.Title, c.After.Setting)
	p.compared("Bounds", c.Bounds)
	p.compared("Figures", c.Figures)
	if len(c.Notes) > 0 {
		p.gap()
	}
	for _, note := range c.Notes {
		p.paragraph(p.label("Note"), p.plain, note)
	}
	return p.write(w)
}

func (p *page) compared(title string, all []ComparisonRow) {
	cell := func(r Reading) string {
		if r.Verdict == "" {
			return r.Text
		}
		_, sign, word := p.mark(r.Verdict)
		return r.Text + " " + sign + " " + word
	}
	before := widest("Before", all, func(r ComparisonRow) string { return cell(r.Before) })
	after := widest("After", all, func(r ComparisonRow) string { return cell(r.After) })
	rows := each(all, func(r ComparisonRow) row {
		line := row{lead: "   ", subject: r.Label, figures: []string{padLeft(cell(r.Before), before), padLeft(cell(r.After), after), r.Change}}
		if r.Kept != "" {
			line.lead, line.strong = p.bullet(r.Kept), true
		}
		return line
	})
	p.table(len(" x   "), row{subject: title, figures: []string{padLeft("Before", before), padLeft("After", after), "Change"}}, rows)
}
