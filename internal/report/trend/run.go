package trend

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/figures"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/results"
)

// run is what a trend needs of a saved run. The exported fields are those of its summary.json,
// which is a hundredth of the size of its recording.
type run struct {
	Profile   string
	Verdict   assertions.Verdict
	Scale     float64
	Simulated bool
	Started   time.Time
	Duration  float64
	Labels    results.Labels
	Stopped   string
	Doubts    []string
	Load      struct{ Planned, Lost, Late int64 }
	Workloads []struct {
		ClosedLoop bool `json:"closed_loop"`
		Planned    int64
	}
	Figures []figures.Figure

	dir    string
	values profile.Values
	// written is the time of the run's files.
	written time.Time
	// skip is set if the run is left out.
	skip *report.SkippedRun
}

func (r *run) leaveOut(kind report.SkipKind, reason string) {
	r.skip = &report.SkippedRun{Dir: r.dir, Kind: kind, Reason: reason}
}

// readRun leaves out a run in doubt: its figures are of a part of the test, or of another.
// One that broke a bound, or lacked the evidence for some, counts like any other.
func readRun(dir string) *run {
	r := &run{dir: dir}
	err := r.read()
	switch {
	case errors.Is(err, errUnfinished):
		r.leaveOut(report.SkipIncomplete, err.Error())
	case err != nil:
		r.leaveOut(report.SkipDamaged, strings.ReplaceAll(err.Error(), dir+string(filepath.Separator), ""))
	case r.Stopped != "":
		r.leaveOut(report.SkipIncomplete, "the run stopped early: "+r.Stopped)
	case len(r.Doubts) > 0:
		r.leaveOut(report.SkipIncomplete, r.Doubts[0])
	case metric.GeneratorFellBehind(results.Counts{Due: r.Load.Planned, Lost: r.Load.Lost, Late: r.Load.Late}):
		r.leaveOut(report.SkipIncomplete, "the generator fell behind")
	}
	return r
}

var errUnfinished = errors.New("it has no " + saved.SummaryFile + `; if the run has ended, "cachedrill report" writes one`)

func (r *run) read() error {
	// The profile is written once, while "report" writes the summary anew.
	info, err := os.Stat(filepath.Join(r.dir, saved.ProfileFile))
	if err == nil {
		r.written = info.ModTime()
	}
	text, _, err := inputfile.Summary.Read(filepath.Join(r.dir, saved.SummaryFile))
	if !exists(r.dir, saved.SummaryFile) {
		return errUnfinished
	}
	if err != nil {
		return err
	}
	if json.Unmarshal(text, r) != nil || r.Verdict == "" || r.Duration <= 0 {
		return errors.New(saved.SummaryFile + ` is not a run's summary; "cachedrill report" writes it again`)
	}
	r.values, err = profile.ReadValues(filepath.Join(r.dir, saved.ProfileFile))
	if err != nil || r.Stopped != "" {
		return err
	}
	if r.Figures == nil {
		return r.measure()
	}
	return checkRecording(filepath.Join(r.dir, saved.RecordingFile))
}

// measure takes the figures from the recording, for a summary that has none.
func (r *run) measure() error {
	judged, _, err := runner.Reopen(r.dir)
	if err == nil {
		r.Figures = figures.Of(judged.Recording, judged.Judgement)
	}
	return err
}

// maxChecked keeps a trend over long runs from reading gigabytes on which no figure depends.
const maxChecked = 4 << 20

// checkRecording lets a recording be missing, since people delete old ones to save space.
func checkRecording(path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxChecked {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := results.Verify(file); err != nil {
		return fmt.Errorf("%s: %w", saved.RecordingFile, err)
	}
	return nil
}

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

// scheduled leaves out closed loops, whose number of requests is the target's doing.
func (r *run) scheduled() (requests int64) {
	for _, w := range r.Workloads {
		if !w.ClosedLoop {
			requests += w.Planned
		}
	}
	return requests
}

// differsFrom says how r is another test than the other run, or is empty. The seed, the bounds,
// the addresses and the system itself may differ: a change in the system is what a trend is to show.
func (r *run) differsFrom(other *run) string {
	was, is := other.scheduled(), r.scheduled()
	switch {
	case r.Profile != other.Profile:
		return "it is " + metric.Quote(r.Profile)
	case r.Simulated && !other.Simulated:
		return "it is simulated"
	case !r.Simulated && other.Simulated:
		return "it is not simulated"
	case r.Scale != other.Scale:
		return fmt.Sprint("its scale is ", r.Scale)
	}
	for _, path := range r.values.Differing(other.values) {
		if profile.ShapesTest(path) {
			return "it differs in " + path
		}
	}
	// A log or a variable can change these without changing the saved profile.
	const tolerance = 0.1
	if r.Duration != other.Duration || figures.Fewer(was, is, tolerance) || figures.Fewer(is, was, tolerance) {
		return fmt.Sprintf("it planned %s in %ss", units.Counted(is, "request"), units.Number(r.Duration))
	}
	return ""
}
