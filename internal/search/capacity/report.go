package capacity

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/saved"
)

// Pipelines read these fields, so one may be added but never renamed or given another meaning.
const reportFormat = 1

// Report is a search as far as it has come, and the content of capacity.json.
type Report struct {
	Format    int      `json:"format"`
	Profile   string   `json:"profile"`
	Simulated bool     `json:"simulated"`
	Naive     bool     `json:"naive"`
	Command   []string `json:"command"`
	Settings  Settings `json:"search"`
	// Answer is that of the variant with the least scale, with the worst verdict of any.
	Answer
	// Budget is the work that a simulated search may take before its plan is cut short, and Work what it took.
	Budget float64 `json:"budget,omitempty"`
	Work   float64 `json:"work,omitempty"`
	// Doubt says why the model's answer may not be the real system's. The scale that is needed then cannot be met.
	Doubt string `json:"doubt,omitempty"`
	// Calibrated is set if the profile is a model that calibrate wrote.
	Calibrated bool `json:"calibrated,omitempty"`
	// Copies is set if a scale above 1 sends a log's reads several times each. Those hit, so such a pass says little.
	Copies bool `json:"copies,omitempty"`
	// Stopped says why the search ended early.
	Stopped  string    `json:"stopped,omitempty"`
	Variants []Variant `json:"variants"`
}

// Variant is the search under one set of overrides.
type Variant struct {
	// Set has the overrides, as PATH=YAML.
	Set []string `json:"set"`
	// PlannedPeak is the profile's own, at scale 1.
	PlannedPeak float64 `json:"planned_peak"`
	// Predicted is the scale at which arithmetic has a resource run out, if it knows one.
	Predicted float64 `json:"predicted,omitempty"`
	Answer
	Trials []Trial `json:"trials"`
	// Curve has the trials that were made only for the charts.
	Curve []Trial `json:"curve,omitempty"`
}

func (v Variant) name() string { return strings.Join(v.Set, " ") }

// AddVariant adds a variant that has no trials yet.
func (r *Report) AddVariant(v Variant) {
	v.Answer, v.Trials = r.Settings.answer(nil), []Trial{}
	r.Variants = append(r.Variants, v)
	r.sumUp()
}

// Add adds a variant's next trial.
func (r *Report) Add(variant int, trial Trial) {
	v := &r.Variants[variant]
	v.Trials = append(v.Trials, trial)
	v.Answer = r.Settings.Guided(v.Predicted).answer(v.Trials)
	if r.Simulated {
		r.Work += trial.Work
	}
	r.conclude(v)
	r.sumUp()
}

// Searches has the settings of each variant's search.
func (r *Report) Searches() (all []Settings) {
	for _, v := range r.Variants {
		all = append(all, r.Settings.Guided(v.Predicted))
	}
	return all
}

// Empty reports whether no trial has been made.
func (r *Report) Empty() bool {
	return !slices.ContainsFunc(r.Variants, func(v Variant) bool { return len(v.Trials) > 0 })
}

func (r *Report) sumUp() {
	r.Format = reportFormat
	r.Answer = slices.MinFunc(r.Variants, func(a, b Variant) int { return cmp.Compare(a.Scale, b.Scale) }).Answer
	for _, v := range r.Variants {
		if v.Verdict == assertions.Fail || r.Verdict == assertions.Pass {
			r.Verdict = v.Verdict
		}
	}
}

func (r *Report) writeJSON(w io.Writer) error { return report.WriteJSON(w, r) }

// writeCSV writes a row for each bound of each trial, so the columns are the same for every profile.
func (r *Report) writeCSV(w io.Writer) error {
	rows := [][]string{{
		"variant", "capacity", "outcome", "simulated", "trial", "purpose", "scale", "peak_rate", "seed", "verdict", "aborted",
		"metric", "bound", "bound_verdict", "observed", "at_least", "min", "max", "unit", "dir",
	}}
	for _, v := range r.Variants {
		for i, t := range v.Trials {
			for _, b := range t.Bounds {
				rows = append(rows, []string{
					textCell(v.name()), numberCell(&v.Scale), string(v.Outcome), strconv.FormatBool(r.Simulated),
					strconv.Itoa(i + 1), string(t.Purpose), numberCell(&t.Scale), numberCell(&t.PeakRate),
					strconv.FormatUint(t.Seed, 10), string(t.Verdict), strconv.FormatBool(t.Aborted),
					textCell(b.Metric), textCell(b.Bound), string(b.Verdict), numberCell(b.Observed), strconv.FormatBool(b.AtLeast),
					numberCell(b.Min), numberCell(b.Max), string(b.Unit), t.Dir,
				})
			}
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// textCell keeps a spreadsheet from taking a user's text for a formula.
func textCell(text string) string {
	if strings.IndexAny(strings.TrimLeft(text, " "), "=+-@\t\r\n") == 0 {
		return "'" + text
	}
	return text
}

func numberCell(n *float64) string {
	if n == nil {
		return ""
	}
	return strconv.FormatFloat(*n, 'f', -1, 64)
}

const csvFile = "capacity.csv"

// Dir is where the step's run is saved, from the search's folder and with forward slashes.
func (s Step) Dir() string {
	if s.Whole {
		return fmt.Sprintf("%s/variant-%d-scale-%s-whole", saved.TrialsDir, s.Variant+1, scaleText(s.Scale))
	}
	return fmt.Sprintf("%s/variant-%d-scale-%s-run-%d", saved.TrialsDir, s.Variant+1, scaleText(s.Scale), s.Repeat+1)
}

// Folder is the path at which a search is saved.
type Folder string

// CreateFolder claims a folder as a run would: path, or a new one if that is empty.
func CreateFolder(path, profile string, now time.Time) (Folder, error) {
	dir, err := saved.CreateSearch(path, profile+"-capacity", now, csvFile)
	return Folder(dir), err
}

// Of is the folder of a step's run.
func (f Folder) Of(step Step) string { return filepath.Join(string(f), filepath.FromSlash(step.Dir())) }

// Discard removes the files of a search that made no trial, and the folder if nothing else is in it.
func (f Folder) Discard() { saved.DiscardSearch(string(f), csvFile) }

// Save replaces capacity.json, capacity.csv and report.html. A reader sees the old file or the new, never a part.
func (f Folder) Save(r *Report) error {
	dir := string(f)
	err := errors.Join(saved.Render(dir, saved.CapacityFile, r.writeJSON), saved.Render(dir, csvFile, r.writeCSV), saved.Render(dir, saved.HTMLFile, r.writeHTML))
	if err != nil {
		return fmt.Errorf("the search could not be saved: %w; free some space, or use another --out", err)
	}
	return nil
}
