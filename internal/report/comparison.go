package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/charmbracelet/x/ansi"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// Comparison sets two runs side by side.
type Comparison struct {
	Before, After *View
	// Margin is how much worse a figure may get, as a share of its value before.
	// It is nil if none was stated, and then no row has regressed.
	Margin *float64
	// ExpectFixed is set if the run after is to mend what the run before broke. Doubts say why that is not proven.
	ExpectFixed bool
	Doubts      []string
	// Labels and Profile have the keys whose values differ.
	Labels, Profile []Difference
	// Bounds has a row for each bound of either run, and Figures one for each overall figure.
	Bounds, Figures []ComparisonRow
	// Notes say how else the runs differ in what they did.
	Notes []string
}

// Difference is a key with its value in each run, or nil where the run lacks it.
type Difference struct {
	Key    string  `json:"key"`
	Before *string `json:"before"`
	After  *string `json:"after"`
}

// Values words the difference: "2s → 5s". A long value, such as an incident's figures, is whole only in JSON.
func (d Difference) Values() string {
	const maxShown = 160
	shown := func(value *string) string { return ansi.Truncate(*cmp.Or(value, new("(not set)")), maxShown, "…") }
	return shown(d.Before) + " → " + shown(d.After)
}

// Direction is the way in which a figure moved. It is empty for one that hardly did.
type Direction string

// The directions.
const (
	Worse  Direction = "worse"
	Better Direction = "better"
)

// ComparisonRow is one bound or figure in both runs. Pipelines read its fields.
type ComparisonRow struct {
	Label  string          `json:"name"`
	Metric string          `json:"metric,omitempty"`
	Unit   assertions.Unit `json:"unit,omitempty"`
	Before Reading         `json:"before"`
	After  Reading         `json:"after"`
	// Change is in words, such as "+25%, now broken". It is empty if there is nothing to say.
	Change    string    `json:"change"`
	Direction Direction `json:"direction,omitempty"`
	// Kept is Fail if the row fails the comparison, and Inconclusive if evidence is missing to tell. Otherwise it is empty.
	Kept assertions.Verdict `json:"verdict,omitempty"`
	// Reason says why a bound does not hold after a fix.
	Reason string `json:"reason,omitempty"`
	// Repeats is set for a bound that says no more than one of the overall figures.
	Repeats bool `json:"-"`
}

// Reading is one run's side of a row.
type Reading struct {
	// Verdict is empty unless the row is a bound that this run was held to.
	Verdict assertions.Verdict `json:"verdict,omitempty"`
	Value   *float64           `json:"value"`
	AtLeast bool               `json:"at_least"`
	// Text is the value in words, without the verdict: "at least 5.97s", "no figure".
	Text string `json:"text"`
}

// Change words the step from one value to another.
func Change(unit assertions.Unit, from, to float64) string {
	sign, size := "+", math.Abs(to-from)
	if to < from {
		sign = "-"
	}
	switch {
	case unit.Format(from) == unit.Format(to):
		return "same"
	case unit == assertions.Ratio:
		return sign + units.Number(size*100) + " points"
	case from <= 0:
		return sign + unit.Format(size)
	case to >= 3*from:
		return "×" + units.Number(to/from)
	}
	return sign + units.Percent(size/from)
}

func (c Comparison) rows(wanted func(ComparisonRow) bool) []ComparisonRow {
	return slices.DeleteFunc(slices.Concat(c.Bounds, c.Figures), func(r ComparisonRow) bool { return !wanted(r) })
}

func (c Comparison) count(kept assertions.Verdict) int {
	return len(c.rows(func(r ComparisonRow) bool { return r.Kept == kept }))
}

// Costs are the rows that got worse.
func (c Comparison) Costs() []ComparisonRow {
	return c.rows(func(r ComparisonRow) bool { return r.Direction == Worse && !r.Repeats })
}

// CostsTitle heads the list of costs.
func (c Comparison) CostsTitle() string {
	if c.ExpectFixed {
		return "Costs"
	}
	return "Worse"
}

// OtherNotes are the notes that are not also doubts.
func (c Comparison) OtherNotes() []string {
	return slices.DeleteFunc(slices.Clone(c.Notes), func(note string) bool { return slices.Contains(c.Doubts, note) })
}

// Judged reports whether the comparison was asked for a verdict.
func (c Comparison) Judged() bool { return c.Margin != nil || c.ExpectFixed }

// Verdict fails on a regression or a fix that does not hold, and is inconclusive if either cannot be ruled out.
// A comparison that only shows the runs passes.
func (c Comparison) Verdict() assertions.Verdict {
	switch {
	case c.count(assertions.Fail) > 0, c.ExpectFixed && c.After.Judgement.Aborted != "":
		return assertions.Fail
	case c.count(assertions.Inconclusive) > 0, len(c.Doubts) > 0:
		return assertions.Inconclusive
	}
	return assertions.Pass
}

// Headline sums up the comparison in one line.
func (c Comparison) Headline() string {
	switch {
	case c.ExpectFixed:
		return c.fixHeadline()
	case c.Margin == nil:
		return fmt.Sprintf("%s before, %s after", c.Before.Judgement.Verdict, c.After.Judgement.Verdict)
	case c.Verdict() == assertions.Fail:
		return units.Counted(c.count(assertions.Fail), "regression") + c.beyondMargin()
	case c.Verdict() == assertions.Inconclusive:
		return "evidence is missing to rule out a regression" + c.beyondMargin()
	}
	return "no regression" + c.beyondMargin()
}

func (c Comparison) beyondMargin() string { return " beyond a margin of " + units.Percent(*c.Margin) }

func (c Comparison) fixHeadline() string {
	broken := c.rows(func(r ComparisonRow) bool { return r.After.Verdict == assertions.Fail })
	wereBroken := c.rows(func(r ComparisonRow) bool { return r.Before.Verdict == assertions.Fail })
	switch {
	case len(broken) > 0:
		return "not fixed: the run after breaks " + units.Counted(len(broken), "bound")
	case c.After.Judgement.Aborted != "":
		return "not fixed: the run after broke an abort rule"
	case c.Verdict() == assertions.Fail:
		return "no bound is broken now, but at " + units.Counted(c.count(assertions.Fail), "cost") + c.beyondMargin()
	case c.Verdict() == assertions.Inconclusive:
		return "evidence is missing to prove the fix"
	}
	mended, costs := units.Counted(len(wereBroken), "broken bound"), "at no notable cost"
	if len(wereBroken) == 0 {
		mended = "a broken abort rule"
	}
	if len(c.Costs()) > 0 {
		costs = "at " + units.Counted(len(c.Costs()), "cost")
	}
	return "fixed: " + mended + " mended, " + costs
}

// comparedRun is what the JSON says of each run.
type comparedRun struct {
	Dir     string             `json:"dir"`
	Profile string             `json:"profile"`
	Verdict assertions.Verdict `json:"verdict"`
	Labels  results.Labels     `json:"labels,omitempty"`
}

// JSON writes the comparison for programs. A field may be added, but never renamed or given another meaning.
func (c Comparison) JSON(w io.Writer) error {
	run := func(v *View) comparedRun {
		return comparedRun{v.Dir, v.Recording.Plan.Profile, v.Judgement.Verdict, v.Recording.Plan.Labels}
	}
	return WriteJSON(w, struct {
		Format      int                 `json:"format"`
		Verdict     *assertions.Verdict `json:"verdict"`
		Headline    string              `json:"headline"`
		Margin      *float64            `json:"margin"`
		ExpectFixed bool                `json:"expect_fixed"`
		Before      comparedRun         `json:"before"`
		After       comparedRun         `json:"after"`
		Labels      []Difference        `json:"labels"`
		Profile     []Difference        `json:"profile"`
		Doubts      []string            `json:"doubts"`
		Notes       []string            `json:"notes"`
		Costs       []ComparisonRow     `json:"costs"`
		Bounds      []ComparisonRow     `json:"bounds"`
		Figures     []ComparisonRow     `json:"figures"`
	}{
		1, orNull(c.Verdict(), c.Judged()), c.Headline(), c.Margin, c.ExpectFixed, run(c.Before), run(c.After),
		neverNull(c.Labels), neverNull(c.Profile), neverNull(c.Doubts), neverNull(c.OtherNotes()), neverNull(c.Costs()), neverNull(c.Bounds), neverNull(c.Figures),
	})
}

// TerminalComparison writes a comparison for a person to read.
func TerminalComparison(w io.Writer, c Comparison, style Style) error {
	p := newPage(style)
	lead := ""
	if c.Judged() {
		lead = p.banner(c.Verdict())
	}
	p.paragraph(lead, p.strong, c.Headline())
	p.phrases(p.label("Before"), c.Before.Dir, c.Before.Title, c.Before.Setting)
	p.phrases(p.label("After"), c.After.Dir, c.After.Title, c.After.Setting)
	difference := func(d Difference) string { return d.Key + ": " + d.Values() }
	p.under("Labels", each(c.Labels, difference))
	p.under("Profile", each(c.Profile, difference))
	if len(c.Profile) == 0 {
		p.under("Profile", []string{"the same in both"})
	}
	p.under("Note", c.OtherNotes())
	p.under("Doubt", c.Doubts)
	p.under(c.CostsTitle(), each(c.Costs(), func(r ComparisonRow) string { return r.Label + ": " + r.Before.Text + " → " + r.After.Text }))
	p.compared("Bounds", c.Bounds)
	p.compared("Figures", c.Figures)
	return p.write(w)
}

// under lists items beside one label, and leaves a long list's end to the JSON.
func (p *page) under(label string, items []string) {
	const most = 20
	for _, item := range items[:min(len(items), most)] {
		p.paragraph(p.label(label), p.plain, item)
		label = ""
	}
	if len(items) > most {
		p.paragraph(p.label(""), p.plain, "and "+units.Count(len(items)-most)+" more, which --json lists")
	}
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
		line := row{lead: "   ", subject: r.Label, reason: r.Reason}
		switch {
		case r.Kept != "":
			line.lead, line.strong = p.bullet(r.Kept), true
		case r.Direction == Worse:
			line.strong, r.Change = true, r.Change+", worse"
		}
		line.figures = []string{padLeft(cell(r.Before), before), padLeft(cell(r.After), after), r.Change}
		return line
	})
	p.table(len(" x   "), row{subject: title, figures: []string{padLeft("Before", before), padLeft("After", after), "Change"}}, rows)
}
