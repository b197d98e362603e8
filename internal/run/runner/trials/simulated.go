package trials

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/paged"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/search/explore"
	"github.com/cachedrill/cachedrill/results"
)

// Simulation makes an exploration's trials in virtual time. The zero value saves nothing.
type Simulation struct {
	// dir, if set, is the exploration's folder. A trial that fails is saved there, since it may become a finding.
	dir string
	// command simulates the profile in a file again.
	command func(file string) []string

	made  int
	saved []string
}

// Try simulates the profile, and judges it.
func (s *Simulation) Try(ctx context.Context, p *profile.Profile) (*explore.Trial, error) {
	folder := trialFolder(s.made + 1)
	job := runner.Job{Profile: p, Quiet: true}
	if s.dir != "" {
		job.Out = filepath.Join(s.dir, folder)
		job.Command = s.command(filepath.Join(job.Out, saved.ProfileFile))
	}
	var text paged.Store
	outcome, err := (&runner.Runner{Simulated: true}).Record(ctx, job, &text, nil)
	if errors.As(err, new(runner.PreflightError)) {
		err = explore.RefusedError{Err: err}
	}
	if err := cmp.Or(ctx.Err(), err, outcome.SaveErr); err != nil {
		return nil, err
	}
	rec, err := results.Stream(text.Reader())
	if err != nil {
		return nil, err
	}
	s.made++
	judgement := assertions.Judge(rec, p.Assertions)
	trial := &explore.Trial{Recording: rec, Judgement: judgement, Causes: diagnose.Explain(rec, judgement), Took: explore.SimulatedTrial}
	if s.dir == "" || judgement.Verdict != assertions.Fail {
		return trial, nil
	}
	trial.Folder, s.saved = folder, append(s.saved, folder)
	return trial, saveRun(job, text.Reader(), report.Run{Recording: rec, Judgement: judgement})
}

// saveRun gives a trial that was recorded without a folder that of an ordinary run.
func saveRun(job runner.Job, recording io.Reader, judged report.Run) error {
	folder, err := saved.Create(job.Out, job.Profile.Name, time.Now())
	if err != nil {
		return err
	}
	_, err = io.Copy(folder.Recording, recording)
	judged.Dir = folder.Path
	view := report.NewView(judged)
	return errors.Join(err, folder.Recording.Close(), runner.SaveProfile(job.Profile, folder), saved.Write(view))
}

// keepOnly removes the folders of all other trials.
func (s *Simulation) keepOnly(folders []string) {
	for _, folder := range s.saved {
		if !slices.Contains(folders, folder) {
			_ = os.RemoveAll(filepath.Join(s.dir, folder)) // at worst it takes up room
		}
	}
}
