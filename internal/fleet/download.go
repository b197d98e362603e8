package fleet

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/results"
)

// download fills the run's folder on the user's machine.
type download struct {
	folder *saved.Folder
	// recorded and journalled count the bytes of the leader's files that have arrived.
	recorded, journalled int64
	// halfLine waits for its end, so that a recording that breaks off can still be added to.
	halfLine       []byte
	standbyJournal []byte
	// err is the first that the folder gave.
	err error
}

func (d *download) journalPath() string { return filepath.Join(d.folder.Path, journal.File) }

func (d *download) add(recording, entries []byte) {
	d.recorded, d.journalled = d.recorded+int64(len(recording)), d.journalled+int64(len(entries))
	text := append(d.halfLine, recording...) //nolint:gocritic // halfLine is replaced below
	whole := wholeLines(text)
	d.halfLine = text[len(whole):]
	if d.err == nil {
		_, d.err = d.folder.Recording.Write(whole)
	}
	if d.err == nil {
		d.err = appendDurably(d.journalPath(), entries)
	}
}

// adoptStandbyJournal replaces the copy of the leader's. The leader does nothing that the standby has not journalled, so nothing is lost.
func (d *download) adoptStandbyJournal() {
	if len(d.standbyJournal) == 0 {
		return
	}
	draft := d.journalPath() + ".new"
	err := appendDurably(draft, d.standbyJournal)
	if err == nil {
		err = os.Rename(draft, d.journalPath())
	}
	d.err = cmp.Or(d.err, err)
}

// endUnstarted records a run whose leader was never reached, and so sent no load.
func (d *download) endUnstarted(spec *Spec, why string) error {
	return recordNoLoad(d.folder.Recording, spec, spec.loaded, "the leader did not begin the load", []results.Worker{{Index: leaderPod, Problem: why}})
}

// endWithoutLeader says in the recording why it goes no further.
func (d *download) endWithoutLeader(spec *Spec, why string) error {
	p := spec.loaded
	leader := results.Worker{Index: leaderPod, Problem: p.Secrets().Redact(why)}
	if d.recorded == int64(len(d.halfLine)) {
		// The load may have begun since the last poll, so the recording gets no end.
		workers := []results.Worker{leader}
		for index := 1; index < spec.Workers; index++ {
			workers = append(workers, results.Worker{Index: index, Problem: "any records that it sent were lost with the leader"})
		}
		_, err := recordWorkers(d.folder.Recording, spec, p, workers).Flush(0)
		return cmp.Or(d.err, err)
	}
	recording, err := saved.StreamRecording(d.folder.Path)
	if err != nil || recording.End != nil {
		return cmp.Or(d.err, err)
	}
	for _, known := range recording.Workers {
		if known.Index == leaderPod {
			known.Problem = leader.Problem
			leader = known
		}
	}
	return cmp.Or(d.err, json.NewEncoder(d.folder.Recording).Encode(map[string]results.Worker{"worker": leader}))
}

// recordNoLoad writes the whole recording of a run whose workers never came together.
func recordNoLoad(out io.Writer, spec *Spec, p *profile.Profile, why string, workers []results.Worker, warnings ...string) error {
	recorder := recordWorkers(out, spec, p, workers)
	for _, warning := range warnings {
		recorder.Warn(warning)
	}
	return recorder.Finish(0, results.End{Stopped: why})
}

func recordWorkers(out io.Writer, spec *Spec, p *profile.Profile, workers []results.Worker) *results.Recorder {
	plan := p.Plan()
	plan.Target, plan.Workers, plan.Command, plan.Started = "the profile's target", spec.Workers, spec.Command, time.Now().UTC()
	plan.Labels = runner.MaskLabels(spec.Labels, p.Secrets())
	recorder := results.NewRecorder(out, plan, p.Secrets().Redact)
	for _, worker := range workers {
		recorder.Worker(worker)
	}
	return recorder
}

// pendingIn lists what the journal in dir has not seen undone, as far as it can be read.
func pendingIn(dir, why string) (left run.Leftovers) {
	pending, err := journal.Peek(dir)
	if err != nil {
		return left
	}
	for _, fault := range pending.Faults {
		left.Faults = append(left.Faults, results.Step{Name: fault.Step, Problem: why, ByHand: fault.Undo.ByHand()})
	}
	left.Keys = pending.Unrestored(why)
	return left
}

func wholeLines(text []byte) []byte { return text[:bytes.LastIndexByte(text, '\n')+1] }

func appendDurably(path string, text []byte) error {
	if len(text) == 0 {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, journal.Mode)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Sync(), file.Close())
}

// readFrom returns at most limit bytes of a growing file, which need not exist yet.
func readFrom(path string, offset, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, offset, limit))
}
