package capacity

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/html"
	"github.com/cachedrill/cachedrill/internal/report/saved"
)

// Sections puts the search into words: the answer, and then the trials behind it.
func (r *Report) Sections(dir Folder) []facts.Section {
	head := facts.Section{Title: r.title()}
	if r.Simulated {
		head.Add("Simulated", report.SimulatedNotice)
	}
	if r.Stopped != "" {
		head.Add("Stopped", r.Stopped)
	}
	if only := r.Variants[0]; len(only.Set) == 0 {
		head.Facts = append(head.Facts, r.facts(only.Answer)...)
		head.Add("Saved in", string(dir))
		return []facts.Section{head, trialTable("Trials", only.Trials)}
	}
	head.Add("Saved in", string(dir))
	sections := []facts.Section{head}
	for _, v := range r.Variants {
		sections = append(sections, facts.Section{Title: "With " + v.name(), Facts: r.facts(v.Answer)}, trialTable("Trials with "+v.name(), v.Trials))
	}
	// Last, where it is still on the screen.
	return append(sections, r.sideBySide())
}

func (r *Report) title() string { return report.Title("Capacity of "+r.Profile, r.Naive, r.Simulated) }

func (a Answer) headroom() (scale, peak string) {
	switch {
	case a.Outcome == none:
		return "none", ""
	case a.Scale == 0:
		return "unknown", ""
	case a.AtLeast:
		return "at least " + scaleText(a.Scale), units.Rate(a.PeakRate)
	}
	return scaleText(a.Scale), units.Rate(a.PeakRate)
}

func (r *Report) facts(a Answer) []facts.Fact {
	headroom, peak := a.headroom()
	if peak != "" {
		headroom += " times the profile's load, a peak of " + peak
	}
	all := facts.Section{Facts: []facts.Fact{{Subject: "Headroom", Text: headroom}, {Subject: "Because", Text: a.Reason}}}
	if need := r.Settings.Need; need > 0 {
		met := map[assertions.Verdict]string{assertions.Pass: "met", assertions.Fail: "NOT MET", assertions.Inconclusive: "not shown"}
		all.Add("Needed", "scale "+scaleText(need)+": "+met[a.Verdict])
	}
	if a.FailsAt != nil {
		subject, text := "Gives first", a.GivesFirst
		if a.AtLeast {
			subject = "Broken" // something else may break between the two scales
		}
		if len(a.broken) > 0 {
			text = a.broken[0].String()
		}
		all.Add(subject, text+", at scale "+scaleText(*a.FailsAt))
		for _, b := range a.broken[min(1, len(a.broken)):] {
			all.Add("Also broken", b.String())
		}
	}
	for _, warning := range a.Warnings {
		all.Add("Warning", warning)
	}
	return all.Facts
}

func (r *Report) sideBySide() facts.Section {
	var heading []string
	for _, setting := range r.Variants[0].Set {
		path, _, _ := strings.Cut(setting, "=")
		heading = append(heading, path)
	}
	rows := [][]string{append(heading, "Scale", "Peak", "Gives first")}
	for _, v := range r.Variants {
		var row []string
		for _, setting := range v.Set {
			_, value, _ := strings.Cut(setting, "=")
			row = append(row, value)
		}
		scale, peak := v.headroom()
		limit := v.GivesFirst
		if v.AtLeast {
			limit = map[Outcome]string{atMax: "nothing up to --max", inconclusive: "unknown: inconclusive", unfinished: "unknown: unfinished"}[v.Outcome]
		}
		rows = append(rows, append(row, scale, peak, limit))
	}
	if r.Simulated {
		return table("Side by side (SIMULATED)", rows)
	}
	return table("Side by side", rows)
}

func trialTable(title string, trials []Trial) facts.Section {
	rows := [][]string{{"Step", "Scale", "Peak", "Seed", "Verdict", "Tightest bound"}}
	for _, t := range trials {
		rows = append(rows, []string{string(t.Purpose), scaleText(t.Scale), units.Rate(t.PeakRate), strconv.FormatUint(t.Seed, 10), t.word(), t.detail()})
	}
	return table(title, rows)
}

func (t Trial) word() string {
	if t.Verdict == assertions.Fail {
		return "FAIL"
	}
	return string(t.Verdict)
}

func (t Trial) detail() string {
	if b, ok := t.tightest(); ok && !t.Aborted && t.Verdict != assertions.Inconclusive {
		return b.String()
	}
	return t.Reason
}

// String is the trial as a line of progress.
func (t Trial) String() string {
	return fmt.Sprintf("scale %s (%s), %s: %s", scaleText(t.Scale), units.Rate(t.PeakRate), t.word(), t.detail())
}

// table numbers the rows below the heading. All columns but the last are
// the subject, so that a long last one wraps within itself.
func table(title string, rows [][]string) facts.Section {
	section := facts.Section{Title: title}
	if len(rows) == 1 {
		return section
	}
	last := len(rows[0]) - 1
	widths := make([]int, last)
	for _, row := range rows {
		for i, cell := range row[:last] {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for n, row := range rows {
		subject := fmt.Sprintf("%2d", n)
		if n == 0 {
			subject = " #"
		}
		for i, cell := range row[:last] {
			subject += fmt.Sprintf("  %-*s", widths[i], cell)
		}
		section.Add(subject, row[last])
	}
	return section
}

func (r *Report) writeHTML(w io.Writer) error {
	s := html.Search{
		Title: r.title(), Headline: "headroom: " + r.asFactor(),
		Stopped: r.Stopped, Verdict: r.Verdict, Simulated: r.Simulated, Command: r.Command,
	}
	if len(r.Variants) > 1 {
		s.Headline = "least " + s.Headline
	}
	for _, v := range r.Variants {
		variant := html.Variant{Name: v.name(), Headroom: v.asFactor(), Facts: r.facts(v.Answer)}
		for _, t := range v.Trials {
			variant.Trials = append(variant.Trials, html.Trial{
				Scale: t.Scale, Seed: t.Seed, Verdict: t.Verdict, Purpose: string(t.Purpose),
				Peak: units.Rate(t.PeakRate), Detail: t.detail(), Report: t.Dir + "/" + saved.HTMLFile, Bounds: t.Bounds,
			})
		}
		s.Variants = append(s.Variants, variant)
	}
	return html.Capacity(w, s)
}

func (a Answer) asFactor() string {
	scale, peak := a.headroom()
	if peak == "" {
		return scale
	}
	return scale + "×"
}
