package saved

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

// Reopen reads the run in dir, without a judgement.
func Reopen(dir string) (report.Run, error) {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return report.Run{}, fmt.Errorf("%s is a file; name the folder of a run", dir)
	}
	if info, err := os.Stat(filepath.Join(dir, RecordingFile)); err == nil && info.Size() == 0 {
		return report.Run{}, fmt.Errorf("the run in %s did not get past its preflight or warm-up, so there is nothing to judge", dir)
	}
	recording, err := StreamRecording(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s holds no run; name the folder that has %s, which for a capacity search is one of its trials", dir, RecordingFile)
	}
	if err == nil {
		err = errors.Join(readCommand(dir, &recording.Plan), readIncident(dir, recording))
	}
	return report.Run{Recording: recording, Dir: dir}, err
}

// readCommand gives the plan the command that was saved beside its recording, if there is one.
func readCommand(dir string, plan *results.Plan) error {
	path := filepath.Join(dir, CommandFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil && json.Unmarshal(text, &plan.Command) != nil {
		return fmt.Errorf("%s: this is not a list of a command's words; remove the file", path)
	}
	return err
}

// Settle completes a killed run from its journal, with what was changed after the recording broke off and
// what has been undone since. Faults on the reference shop are in no journal: they end with the process.
func Settle(run *report.Run, onShop bool) error {
	rec := run.Recording
	pending, err := journal.Peek(run.Dir)
	run.Undoable = err == nil && !pending.Empty()
	if rec.End != nil {
		return nil
	}
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && onShop:
		pending = &journal.Pending{}
	case missing:
		return nil
	case err != nil:
		return err
	}
	after := &report.AfterKill{Restored: pending.Restored, Unrestored: pending.Unrestored("the run was killed"), NotUndone: takeFiller(pending)}
	if pending.Header.Format > 1 {
		after.Restore = &results.Restore{ChangedByOthers: pending.ByOthers}
	}
	last := lastRecordedAt(rec)
	step := func(name string) *results.Step {
		at := slices.IndexFunc(rec.Steps, func(s results.Step) bool { return s.Name == name })
		if at < 0 {
			at, rec.Steps = len(rec.Steps), append(rec.Steps, results.Step{Name: name, Began: last})
		}
		return &rec.Steps[at]
	}
	undone := pending.Undone
	if onShop {
		for _, s := range rec.Steps {
			if !slices.ContainsFunc(pending.Faults, func(f journal.Fault) bool { return f.Step == s.Name }) {
				undone = append(undone, s.Name)
			}
		}
	}
	for _, name := range undone {
		if s := step(name); !s.Undone {
			how := "it ended with the reference shop"
			if slices.Contains(pending.Undone, name) {
				how = "the journal shows it undone since"
			}
			// As far as the recording goes, the fault was in force.
			s.Undone, s.UndoneAt, s.ByHand, s.Problem = true, last, "", "the run was killed during it, and "+how
			after.Undone = append(after.Undone, name)
		}
	}
	for _, fault := range pending.Faults {
		if s := step(fault.Step); !s.Undone {
			s.Problem, s.ByHand = "the run was killed, and the journal shows no undo", fault.Undo.ByHand()
		}
	}
	run.AfterKill = after
	return nil
}

// takeFiller takes a run's fills out of pending, since they are no chaos step, and returns them if they were not removed.
func takeFiller(pending *journal.Pending) []results.Step {
	pending.Undone = slices.DeleteFunc(pending.Undone, func(name string) bool { return name == control.FillStep })
	at := slices.IndexFunc(pending.Faults, func(f journal.Fault) bool { return f.Step == control.FillStep })
	if at < 0 {
		return nil
	}
	left := results.Step{Name: control.FillStep, Problem: "the run was killed", ByHand: pending.Faults[at].Undo.ByHand()}
	pending.Faults = slices.Delete(pending.Faults, at, at+1)
	return []results.Step{left}
}

func lastRecordedAt(rec *results.Recording) (last time.Duration) {
	last = metric.LastTickEnd(rec)
	for _, samples := range rec.SampleLists() {
		last = max(last, samples.Item(samples.Len()-1).At)
	}
	for _, write := range rec.Writes {
		last = max(last, write.Due+1)
	}
	for _, step := range rec.Steps {
		last = max(last, step.Began, step.ConfirmedAt)
	}
	return last
}

// JudgedOtherwise reports whether dir holds a verdict on other bounds than these, as it does once its profile has been edited.
func JudgedOtherwise(dir string, bounds []assertions.Assertion) bool {
	type result struct{ Bound string }
	var summary struct{ Assertions []result }
	text, err := os.ReadFile(filepath.Join(dir, SummaryFile))
	if err != nil || json.Unmarshal(text, &summary) != nil {
		return false // there is no verdict to lose
	}
	return !slices.EqualFunc(summary.Assertions, bounds, func(r result, a assertions.Assertion) bool { return r.Bound == a.String() })
}

// Copy makes a run of its own from the recording in dir, the plan's command and a profile, in a folder that Create claims.
func Copy(dir, path string, plan results.Plan, profile []byte) (string, error) {
	folder, err := Create(path, plan.Profile, time.Now())
	if err != nil {
		return "", err
	}
	source, err := os.Open(filepath.Join(dir, RecordingFile))
	if err == nil {
		defer source.Close()
		_, err = io.Copy(folder.Recording, source)
	}
	if err == nil {
		err = Render(folder.Path, CommandFile, func(w io.Writer) error { return report.WriteJSON(w, plan.Command) })
	}
	// A journal with work left stays in one place, so that nothing is undone twice.
	if pending, unread := journal.Peek(dir); err == nil && unread == nil && pending.Empty() {
		var text []byte
		text, err = os.ReadFile(filepath.Join(dir, journal.File))
		if err == nil {
			err = os.WriteFile(filepath.Join(folder.Path, journal.File), text, journal.Mode)
		}
	}
	if err = errors.Join(unwritable(folder.Path, errors.Join(err, folder.Recording.Close())), folder.WriteProfile(profile)); err != nil {
		folder.Discard()
		return "", err
	}
	return folder.Path, nil
}

// IsRunFile reports whether writing to path would replace one of a run's own files.
func IsRunFile(path string) bool {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	if _, err := os.Stat(filepath.Join(filepath.Dir(path), RecordingFile)); err != nil {
		return false
	}
	return slices.Contains(runFiles, strings.ToLower(filepath.Base(path)))
}
