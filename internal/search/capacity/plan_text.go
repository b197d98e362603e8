package capacity

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report/html"
)

func (a Answer) rangeFacts() []facts.Fact {
	if a.Range == nil || a.Scale == 0 && len(a.Calibration) == 0 {
		return nil
	}
	var all facts.Section
	text := func(r [2]float64) string { return scaleText(r[0]) + " to " + scaleText(r[1]) }
	bySeed := widen(*a.span(), a.Seeds)
	switch {
	case a.Outcome != found:
	case len(a.Seeds) > 1:
		all.Add("Range", text(bySeed)+" over "+units.Counted(len(a.Seeds), "seed"))
	default:
		all.Add("Range", text(bySeed)+" over the seeds of the trials")
	}
	if len(a.Calibration) > 0 {
		var ends []string
		for _, c := range a.Calibration {
			ends = append(ends, c.Name+" "+c.limit()+map[Basis]string{arithmetic: " by arithmetic only", partial: ", unfinished"}[c.Basis])
		}
		all.Add("Range", fmt.Sprintf("%s with what calibration left unknown (%s)", text(widen(bySeed, a.Calibration)), strings.Join(ends, "; ")))
	}
	return all.Facts
}

func (a Answer) recoveryFacts() []facts.Fact {
	c := a.Recovery
	if c == nil {
		return nil
	}
	text := fmt.Sprintf("by itself up to a scale of %s (%s): %s", c.limit(), c.peak(), c.Name)
	switch {
	case c.Basis == notTried:
		text = "not tried: " + c.Note
	case c.Scale == 0:
		text = fmt.Sprintf("only %s, if at all: %s", c.limit(), c.Name)
	}
	if c.Basis == partial {
		text += "; UNFINISHED"
	}
	return []facts.Fact{{Subject: "Recovers", Text: text}}
}

// limit words a case's scale, and claims no more than its trials showed.
func (c Case) limit() string {
	switch {
	case c.Basis == notTried:
		return "not tried"
	case c.Basis == arithmetic:
		return "about " + scaleText(c.Scale)
	case c.FailsAt == nil:
		return "at least " + scaleText(c.Scale)
	case c.Scale == 0:
		return "below " + scaleText(*c.FailsAt)
	case c.Basis == partial:
		return scaleText(c.Scale) + " to " + scaleText(*c.FailsAt)
	}
	return scaleText(c.Scale)
}

func (c Case) gain() string {
	switch {
	case c.Gain == nil && c.Scale > 0 && c.Basis == simulated:
		return "a pass"
	case c.Gain == nil:
		return "unknown"
	case c.under > 0:
		return "under " + wholePercent(c.under+0.0099)
	case *c.Gain < 0.01:
		return "nothing"
	case c.Basis == arithmetic:
		return "about +" + wholePercent(*c.Gain)
	case c.Basis == partial || c.FailsAt == nil:
		return "at least +" + wholePercent(*c.Gain)
	}
	return "+" + wholePercent(*c.Gain)
}

func (c Case) peak() string {
	if c.Scale == 0 {
		return ""
	}
	return units.Rate(c.PeakRate)
}

func (c Case) runsOut() string {
	if c.Resource == nil {
		return ""
	}
	return string(*c.Resource)
}

// basis says where the figure comes from.
func (c Case) basis() string {
	text := units.Counted(c.Trials, "trial")
	if c.Shortened {
		text = units.Counted(c.Trials, "short trial")
	}
	switch {
	case c.Basis == notTried:
		return c.Note
	case c.Basis == arithmetic:
		text = "ARITHMETIC ONLY"
	case c.Basis == partial && c.Predicted > 0:
		text += ", UNFINISHED; arithmetic says " + scaleText(c.Predicted)
	case c.Basis == partial:
		text += ", UNFINISHED"
	}
	return strings.TrimSuffix(text+"; "+c.Note, "; ")
}

func (a Answer) planTables(margin float64) (tables []html.Table) {
	if len(a.Losses) > 0 {
		rows := [][]string{{"At the peak", "Scale", "Peak", "Carries the plan", "Runs out", "From"}}
		for _, c := range a.Losses {
			rows = append(rows, []string{c.Name, c.limit(), c.peak(), c.carriesPlan(margin), c.runsOut(), c.basis()})
		}
		tables = append(tables, html.Table{Title: "Losses", Rows: rows, Note: "Each is in place of the profile's own faults." + moreBudget(a.Losses)})
	}
	if len(a.Fixes) > 0 {
		rows := [][]string{{"Fix", "Buys", "Scale", "Peak", "Runs out next", "From"}}
		for _, c := range a.Fixes {
			rows = append(rows, []string{c.Name, c.gain(), c.limit(), c.peak(), c.runsOut(), c.basis()})
		}
		tables = append(tables, html.Table{Title: "Fixes", Rows: rows, Note: "Each is alone, with the profile's own faults." + a.baselineNote() + moreBudget(a.Fixes)})
	}
	return tables
}

func (a Answer) baselineNote() string {
	if a.firstSeedLimit <= a.Scale {
		return ""
	}
	return " Gains are over scale " + scaleText(a.firstSeedLimit) + ", the limit with the same seed."
}

// carriesPlan says yes only from a scale of margin.
func (c Case) carriesPlan(margin float64) string {
	switch {
	case c.Basis == notTried:
		return ""
	case c.Basis == arithmetic && c.Scale >= margin:
		return "likely"
	case c.Basis == arithmetic && c.Scale < 1:
		return "unlikely"
	case c.Scale >= margin:
		return "yes"
	case *cmp.Or(c.FailsAt, new(2.0)) <= 1:
		return "NO"
	}
	return "not shown"
}

func moreBudget(cases []Case) string {
	if slices.ContainsFunc(cases, func(c Case) bool { return c.Basis == arithmetic || c.Basis == partial || c.Note == outOfBudget }) {
		return " A larger --budget simulates the rest."
	}
	return ""
}

func (v Variant) planSections(margin float64) (sections []facts.Section) {
	for _, t := range v.planTables(margin) {
		title := t.Title
		if len(v.Set) > 0 {
			title += " with " + v.name()
		}
		section := table(title, t.Rows)
		section.Add("", t.Note)
		sections = append(sections, section)
	}
	return sections
}
