package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
)

// Exploration is what the reports say about an exploration, and the content of explore.json.
// Pipelines read its fields, so one may be added but never renamed or given another meaning.
// Times are seconds, and paths lead from the exploration's folder, with forward slashes.
type Exploration struct {
	Format    int                `json:"format"`
	Verdict   assertions.Verdict `json:"verdict"`
	Profile   string             `json:"profile"`
	Simulated bool               `json:"simulated"`
	Naive     bool               `json:"naive"`
	Seed      uint64             `json:"seed"`
	Command   []string           `json:"command"`
	Budget    float64            `json:"budget"`
	Spent     float64            `json:"spent"`
	// Finished is false while it runs, and after a kill. Stopped says why it ended early.
	Finished bool     `json:"finished"`
	Stopped  string   `json:"stopped,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// NotUndone says what is left behind, and how to put it back.
	NotUndone string          `json:"not_undone,omitempty"`
	Measured  json.RawMessage `json:"measured"`
	Findings  []Finding       `json:"findings"`
	// Tried has the name of each of the Aims.
	Tried    []string       `json:"tried"`
	NotTried []NotTried     `json:"not_tried"`
	Aims     []Aim          `json:"aims"`
	Trials   []ExploreTrial `json:"trials"`

	Dir string `json:"-"`
	// Setting says how it was run, and Measurements is Measured in words.
	Setting      string       `json:"-"`
	Measurements []facts.Fact `json:"-"`
}

// Finding is a schedule that broke a bound.
type Finding struct {
	ID       int    `json:"id"`
	Severity string `json:"severity"`
	Metric   string `json:"metric"`
	// Cause is empty if the recording shows none.
	Cause      diagnose.Kind `json:"cause"`
	Profile    string        `json:"profile"`
	Reproduced int           `json:"reproduced"`
	Tries      int           `json:"tries"`
	Shrunk     bool          `json:"shrunk"`
	FoundBy    []string      `json:"found_by"`
	Bound      string        `json:"bound"`
	Observed   *float64      `json:"observed"`
	Reason     string        `json:"reason"`
	// AlsoBroke has the other bounds that the same failure broke.
	AlsoBroke []string `json:"also_broke,omitempty"`
	// Explanation is the cause in words, and Unexplained what is known if there is none.
	Explanation *Cause       `json:"explanation"`
	Unexplained *Unexplained `json:"unexplained,omitempty"`
	// Steps are the schedule's workloads and faults in words.
	Steps []string `json:"steps"`
	// Report is the page of the run that shows it, and Command runs Profile from where the exploration was started.
	Report  string `json:"report"`
	Command string `json:"command"`

	Worst   string   `json:"-"`
	Details []string `json:"-"`
}

// Aim is what came of the trials that were aimed at one failure.
type Aim struct {
	Name     string             `json:"name"`
	Verdict  assertions.Verdict `json:"verdict"`
	Trials   int                `json:"trials"`
	Findings []int              `json:"findings,omitempty"`
	Reason   string             `json:"reason,omitempty"`
}

// NotTried is a failure about which an exploration says nothing. Key, if set, would allow it.
type NotTried struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
	Key    string `json:"key,omitempty"`
}

// ExploreTrial is one run of an exploration. It has no verdict if it was refused, and no Dir if it was not kept.
type ExploreTrial struct {
	Number  int                `json:"number"`
	Phase   string             `json:"phase"`
	Aim     string             `json:"aim"`
	Verdict assertions.Verdict `json:"verdict,omitempty"`
	Reason  string             `json:"reason,omitempty"`
	Dir     string             `json:"dir,omitempty"`
	Took    float64            `json:"took"`
}

// Title names the exploration.
func (e *Exploration) Title() string { return Title("Exploration of "+e.Profile, e.Naive, e.Simulated) }

// Headline sums it up. It claims nothing of what was not tried.
func (e *Exploration) Headline() string {
	in := " in " + units.Counted(len(e.Trials), "trial")
	switch {
	case len(e.Findings) > 0:
		return units.Counted(len(e.Findings), "finding") + in
	case e.Verdict == assertions.Pass:
		return "all that the profile allows was tried and held," + in
	}
	return "no finding" + in + ", but not all that the profile allows was seen to hold"
}

// Outcome says what came of the aim.
func (a Aim) Outcome() string {
	trials := units.Counted(a.Trials, "trial")
	switch a.Verdict {
	case assertions.Pass:
		return join("; ", "held in "+trials, a.Reason)
	case assertions.Fail:
		return "led to " + strings.Join(each(a.Findings, func(id int) string { return fmt.Sprint("finding ", id) }), ", ")
	}
	return join(": ", "inconclusive after "+trials, a.Reason)
}

// Repeats says how often the finding came again, and whether it is as small as it can be.
func (f Finding) Repeats() string {
	text := fmt.Sprintf("failed again in %d of %s", f.Reproduced, units.Counted(f.Tries, "run"))
	if f.Tries == 0 {
		text = "seen once, and not run again"
	}
	if !f.Shrunk {
		text += "; it may need fewer steps"
	}
	return text
}

// CauseLines tells the cause with its evidence and defences, or what is known if there is none.
func (f Finding) CauseLines() []string {
	return append(f.Explanation.lines(), f.Unexplained.Lines()...)
}

// Terminal writes the exploration for a person to read. The findings come last, where they are still on the screen.
func (e *Exploration) Terminal(w io.Writer, style Style) error {
	p := newPage(style)
	p.sections(facts.Section{Title: "Measured", Facts: e.Measurements})
	p.aims(e.Aims)
	p.notTried(e.NotTried)
	for _, f := range e.Findings {
		p.exploreFinding(f)
	}
	if len(p.lines) > 0 {
		p.gap()
	}
	p.paragraph(p.banner(e.Verdict), p.strong, e.Title()+": "+e.Headline())
	p.paragraph(" ", p.faint, e.Setting)
	if e.Simulated {
		p.paragraph(" ", p.doubtful, SimulatedNotice)
	}
	if e.NotUndone != "" {
		p.paragraph(" ", p.bad, "The target was NOT put back as it was.")
	}
	if e.Stopped != "" {
		p.list("Stopped", []string{e.Stopped})
	}
	p.list("Warning", e.Warnings)
	p.verbatim(p.label("Saved in"), filepath.Clean(e.Dir))
	return p.write(w)
}

func (p *page) aims(aims []Aim) {
	if len(aims) > 0 {
		p.heading("Tried")
	}
	for _, a := range aims {
		p.paragraph(p.bullet(a.Verdict), p.plain, a.Name+": "+a.Outcome())
	}
}

// notTried gives each remedy once, since one missing key often keeps many failures from being tried.
func (p *page) notTried(all []NotTried) {
	if len(all) > 0 {
		p.heading("Not tried, so nothing is known of these")
	}
	for _, first := range all {
		alike := slices.DeleteFunc(slices.Clone(all), func(n NotTried) bool { return n.Key != first.Key || n.remedy() != first.remedy() })
		if alike[0] != first {
			continue
		}
		why := first.Reason
		if slices.ContainsFunc(alike, func(n NotTried) bool { return n.Reason != why }) {
			why = first.remedy()
		}
		p.phrases(" - ", each(alike, func(n NotTried) string { return n.Name })...)
		p.paragraph("   ", p.faint, join(": ", first.Key, why))
	}
}

// remedy is the part of the reason that says what to do, or all of it.
func (n NotTried) remedy() string {
	_, remedy, _ := strings.Cut(n.Reason, "; ")
	return cmp.Or(remedy, n.Reason)
}

func (p *page) exploreFinding(f Finding) {
	p.heading(fmt.Sprintf("Finding %d, %s: %s", f.ID, f.Severity, join(": ", f.Bound, f.Worst)))
	told := RunFinding{Cause: noCause}
	if c := f.Explanation; c != nil {
		told = RunFinding{Kind: c.Kind, Cause: c.Summary, Evidence: c.Evidence, Fix: c.Defences}
	} else if u := f.Unexplained; u != nil {
		told.Evidence, told.Next = u.evidence(), each(u.Settle, setting.String)
	}
	p.paragraph(" ", p.strong, told.Heading())
	p.fact("Steps", f.Steps...)
	p.fact("Effect", f.Reason)
	p.fact("And broke", f.AlsoBroke...)
	p.fact("Evidence", told.Evidence...)
	p.fact("Fix", told.Fix...)
	p.fact("Next", told.Next...)
	p.fact("Repeats", f.Repeats())
	p.verbatim(p.factLabel("Run it"), f.Command)
}
