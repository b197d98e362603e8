package capacity

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report"
)

// Sections puts the search into words: the answer, and then the trials behind it.
func (r *Report) Sections(dir Folder) []facts.Section {
	head := facts.Section{Title: r.title()}
	if r.Doubt != "" {
		head.Add("Doubt", r.Doubt)
	}
	if r.Simulated {
		head.Add("Simulated", report.SimulatedNotice)
	}
	if r.Stopped != "" {
		head.Add("Stopped", r.Stopped)
	}
	if only := r.Variants[0]; len(only.Set) == 0 {
		head.Facts = append(head.Facts, r.facts(only)...)
		head.Add("Saved in", string(dir))
		return append([]facts.Section{head, only.trialTable("Trials")}, only.planSections(r.margin())...)
	}
	head.Add("Saved in", string(dir))
	sections := []facts.Section{head}
	for _, v := range r.Variants {
		sections = append(sections, facts.Section{Title: "With " + v.name(), Facts: r.facts(v)}, v.trialTable("Trials with "+v.name()))
		sections = append(sections, v.planSections(r.margin())...)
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

func (r *Report) facts(v Variant) []facts.Fact {
	a := v.Answer
	headroom, peak := a.headroom()
	if peak != "" {
		headroom += " times the profile's load, a peak of " + peak
	}
	all := facts.Section{Facts: []facts.Fact{{Subject: "Headroom", Text: headroom}, {Subject: "Because", Text: a.Reason}}}
	if a.Scale > 0 && v.PlannedPeak > 0 {
		spare := a.spare()
		if r.Calibrated {
			spare += " in the model"
		}
		all.Add("Planned peak", units.Rate(v.PlannedPeak)+": "+spare)
	}
	if r.restsOnCopies(a) {
		all.Facts = v.copiesFacts()
	}
	need := r.Settings.Need
	if need > 0 {
		met := map[assertions.Verdict]string{assertions.Pass: "met", assertions.Fail: "NOT MET", assertions.Inconclusive: "not shown"}
		all.Add("Needed", "scale "+scaleText(need)+": "+met[a.Verdict])
	}
	if r.Simulated {
		all.Facts = append(all.Facts, a.rangeFacts()...)
	}
	all.Facts = append(all.Facts, r.modelFacts(v)...)
	all.Facts = append(all.Facts, a.resourceFacts()...)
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
	all.Facts = append(all.Facts, a.recoveryFacts()...)
	for _, warning := range a.Warnings {
		all.Add("Warning", warning)
	}
	return all.Facts
}

// spare sets the answer beside scale 1.
func (a Answer) spare() string {
	switch {
	case a.Scale >= 1 && a.AtLeast:
		return "at least " + wholePercent(a.Scale-1) + " to spare"
	case a.Scale >= 1:
		return wholePercent(a.Scale-1) + " to spare"
	case a.FailsAt != nil && *a.FailsAt <= 1:
		return "only " + wholePercent(a.Scale) + " of it is carried"
	}
	return "at least " + wholePercent(a.Scale) + " of it is carried"
}

func wholePercent(share float64) string {
	if share < 0.01 {
		return units.Percent(share)
	}
	return units.Count(int64(share*100+1e-6)) + "%"
}

func (a Answer) resourceFacts() []facts.Fact {
	var all facts.Section
	switch {
	case a.FailsAt == nil:
	case a.Resource == nil:
		all.Add("Runs out", "not known: no resource that was measured was used up")
	default:
		all.Add("Runs out", a.resourceText())
	}
	for _, evidence := range a.Evidence {
		all.Add("Evidence", evidence.String())
	}
	var uses []string
	for _, use := range a.passed.Resources.Uses {
		uses = append(uses, string(use.Resource)+" "+wholePercent(use.Peak))
	}
	if len(uses) > 0 {
		all.Add("In use", strings.Join(uses, ", ")+", at scale "+scaleText(a.Scale))
	}
	return all.Facts
}

func (a Answer) resourceText() string {
	switch {
	case a.Resource == nil:
		return ""
	case !a.usedUp:
		return string(*a.Resource) + ", by the profile's bound on it"
	case a.Evicting:
		return string(*a.Resource) + ", since a full cache evicts"
	case a.Part != "":
		return string(*a.Resource) + " (" + a.Part + ")"
	}
	return string(*a.Resource)
}

func (r *Report) sideBySide() facts.Section {
	var heading []string
	for _, setting := range r.Variants[0].Set {
		path, _, _ := strings.Cut(setting, "=")
		heading = append(heading, path)
	}
	rows := [][]string{append(heading, "Scale", "Peak", "Runs out", "Gives first")}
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
		rows = append(rows, append(row, scale, peak, v.resourceText(), limit))
	}
	if r.Simulated {
		return table("Side by side (SIMULATED)", rows)
	}
	return table("Side by side", rows)
}

func (v Variant) trialTable(title string) facts.Section {
	rows := [][]string{{"Step", "Scale", "Peak", "Seed", "Verdict", "Tightest bound"}}
	for _, t := range v.Trials {
		rows = append(rows, []string{t.step(), scaleText(t.Scale), units.Rate(t.PeakRate), strconv.FormatUint(t.Seed, 10), t.word(), v.detail(t)})
	}
	return table(title, rows)
}

func (t Trial) step() string {
	if t.Shortened > 0 {
		return fmt.Sprintf("%s (%ss)", t.Purpose, units.Number(t.Shortened))
	}
	return string(t.Purpose)
}

func (t Trial) word() string {
	if t.Verdict == assertions.Fail {
		return "FAIL"
	}
	return string(t.Verdict)
}

// detail is the bound that says most about a trial: the nearest to its limit in a pass, and in a failure the one that gave first.
func (a Answer) detail(t Trial) string {
	held, broken := t.with(assertions.Pass), a.brokenIn(t)
	switch {
	case t.Aborted:
	case t.Verdict == assertions.Pass && len(held) > 0:
		return slices.MaxFunc(held, func(x, y report.TrialBound) int { return cmp.Compare(usedShare(x), usedShare(y)) }).String()
	case t.Verdict == assertions.Fail && len(broken) > 0:
		return broken[0].String()
	}
	return t.Reason
}

// Latest is the variant's last trial as a line of progress.
func (v Variant) Latest() string {
	t := v.Trials[len(v.Trials)-1]
	name := strings.Join(append([]string{fmt.Sprint("Trial ", len(v.Trials))}, v.Set...), ", ")
	return fmt.Sprintf("%s: scale %s (%s), %s: %s", name, scaleText(t.Scale), units.Rate(t.PeakRate), t.word(), v.detail(t))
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
