// Package summary puts an exploration into words, and keeps it in a folder with a profile for each finding.
package summary

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/facts"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/search/explore"
	"github.com/cachedrill/cachedrill/workloads"
)

const format = 1

// Ending is how an exploration ended.
type Ending struct {
	// Stopped says why it ended early, and NotUndone what it left behind. Either may be nil.
	Stopped, NotUndone error
	Warnings           []string
}

// view words a report. ending is nil while the exploration runs.
func (f *Folder) view(r *explore.Report, ending *Ending) (*report.Exploration, error) {
	p := f.Profile
	e := &report.Exploration{
		Format: format, Verdict: r.Verdict, Profile: p.Name, Simulated: f.Simulated, Naive: p.Plan().Naive, Seed: p.Seed, Command: f.Command,
		Budget: seconds(r.Budget), Spent: seconds(r.Spent), Dir: f.Path, Setting: f.setting(r), Measurements: f.measurements(r.Measured),
		Findings: []report.Finding{}, Tried: []string{}, NotTried: []report.NotTried{}, Aims: []report.Aim{}, Trials: []report.ExploreTrial{},
	}
	if ending != nil {
		e.Finished, e.Warnings, e.NotUndone = true, ending.Warnings, f.errorText(ending.NotUndone)
		e.Stopped, _, _ = strings.Cut(f.errorText(ending.Stopped), "\n")
	}
	if e.Verdict != assertions.Fail && (ending == nil || ending.Stopped != nil) {
		e.Verdict = assertions.Inconclusive
	}
	for _, finding := range r.Findings {
		e.Findings = append(e.Findings, f.finding(finding))
	}
	for _, t := range r.Tried {
		e.Tried = append(e.Tried, f.redact(t.Name))
		e.Aims = append(e.Aims, report.Aim{Name: f.redact(t.Name), Verdict: t.Verdict, Trials: t.Trials, Findings: t.Findings, Reason: f.redact(t.Reason)})
	}
	for _, n := range r.NotTried {
		e.NotTried = append(e.NotTried, report.NotTried{Name: f.redact(n.Name), Reason: f.redact(n.Reason), Key: n.Key})
	}
	for _, t := range r.Trials {
		row := report.ExploreTrial{Number: t.Number, Phase: string(t.Phase), Aim: f.redact(t.Aim), Verdict: t.Verdict, Reason: f.redact(t.Reason), Took: seconds(t.Took)}
		if !f.Simulated || slices.Contains(TrialsOf(r), t.Folder) {
			row.Dir = t.Folder
		}
		e.Trials = append(e.Trials, row)
	}
	var err error
	e.Measured, err = json.Marshal(r.Measured)
	return e, err
}

// TrialsOf lists the folders of the trials that show the findings.
func TrialsOf(r *explore.Report) (folders []string) {
	for _, finding := range r.Findings {
		folders = append(folders, finding.Trial.Folder)
	}
	return folders
}

func seconds(d time.Duration) float64 { return d.Round(time.Millisecond).Seconds() }

func (f *Folder) redact(text string) string { return f.Profile.Secrets().Redact(text) }

func (f *Folder) errorText(err error) string {
	if err == nil {
		return ""
	}
	return f.redact(strings.TrimSpace(err.Error()))
}

func (f *Folder) setting(r *explore.Report) string {
	budget := fmt.Sprintf("%s of a budget of %s", units.Duration(r.Spent.Round(time.Second)), units.Duration(r.Budget))
	if f.Simulated {
		budget = "a budget of " + units.Counted(int64(r.Budget/explore.SimulatedTrial), "trial")
	}
	return fmt.Sprintf("%s · seed %d", budget, f.Profile.Seed)
}

func (f *Folder) measurements(m explore.Measured) []facts.Fact {
	var all facts.Section
	for _, row := range m.Rows() {
		all.Add(strings.TrimPrefix(row.Route+": "+row.Label, ": "), f.redact(row.Text))
	}
	return all.Facts
}

func profileOf(id int) string { return path.Join(findingsDir, fmt.Sprint(id, ".yaml")) }

func (f *Folder) finding(found explore.Finding) report.Finding {
	trial := found.Trial
	run := f.runs[trial]
	if run == nil {
		run = report.NewView(report.Run{Recording: trial.Recording, Judgement: trial.Judgement})
		f.runs[trial] = run
	}
	worded := report.Finding{
		ID: found.ID, Severity: found.Severity.String(), Metric: found.Metric, Cause: found.Cause, Profile: profileOf(found.ID),
		Reproduced: found.Reproduced, Tries: found.Tries, Shrunk: found.Shrunk, Steps: f.steps(found.Profile, run),
		Bound: "an abort rule", Reason: trial.Judgement.Aborted,
		Command: command.Line(f.Repeat(filepath.Join(f.Path, profileOf(found.ID)))).String(),
	}
	for _, name := range append([]string{found.Aim}, found.AlsoBy...) {
		worded.FoundBy = append(worded.FoundBy, f.redact(name))
	}
	for _, bound := range found.AlsoBroke {
		worded.AlsoBroke = append(worded.AlsoBroke, f.redact(bound.String()))
	}
	if trial.Folder != "" {
		worded.Report = path.Join(trial.Folder, saved.HTMLFile)
	}
	if found.Result >= 0 {
		b := run.Bounds[found.Result]
		worded.Bound, worded.Worst, worded.Observed, worded.Reason, worded.Details = b.Name, b.Worst, b.Observed, b.Reason, b.Details
		worded.Explanation, worded.Unexplained = b.Cause, b.Unexplained
	}
	return worded
}

// steps has a line for each workload and fault.
func (f *Folder) steps(p *profile.Profile, run *report.View) (lines []string) {
	for _, w := range p.Workloads {
		lines = append(lines, f.redact(describeWorkload(p, w)))
	}
	for _, step := range run.Steps {
		lines = append(lines, fmt.Sprintf("fault %s, %s", step.Type, step.Time))
	}
	return lines
}

func describeWorkload(p *profile.Profile, w workloads.Workload) string {
	from, to := w.Span(p.Catalog(), p.Duration, p.Scale())
	when := fmt.Sprintf("from %s to %s", units.Moment(from), units.Moment(to))
	if w.Writes() && w.Rate == 0 && w.For == 0 {
		when = "at " + units.Moment(from)
	}
	if w.Every > 0 {
		when += ", repeated every " + units.Duration(w.Every)
	}
	if w.Writes() {
		keys := w.WrittenIDs(p.Catalog(), p.Seed)
		return fmt.Sprintf("write %s through %s, %s", nameKeys(keys), w.Write, when)
	}
	rate := "at " + units.Rate(workloads.PeakRate([]workloads.Workload{w}, p.Catalog(), p.Duration, p.Scale()))
	if len(w.Stages) > 0 {
		rate = "at " + units.Rate(float64(w.Rate)) + " at first and " + rate + " at most"
	}
	what := cmp.Or(map[workloads.Type]string{
		workloads.Enumeration: "unknown ids", workloads.Scan: "every key in turn", workloads.Replay: "the log's keys", workloads.Zipf: "keys by popularity",
	}[w.Type], nameKeys(slices.DeleteFunc(append([]string{w.Key}, w.Keys...), func(key string) bool { return key == "" })))
	return fmt.Sprintf("read %s on %s %s, %s", what, w.Read, rate, when)
}

func nameKeys(keys []string) string {
	if len(keys) == 1 {
		return fmt.Sprintf("%q", keys[0])
	}
	return units.Counted(len(keys), "key")
}
