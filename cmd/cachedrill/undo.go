package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/undo"
	"github.com/cachedrill/cachedrill/internal/search/capacity"
)

func newUndoCommand(c *console) *cobra.Command {
	command := &cobra.Command{
		Use:   "undo DIR",
		Short: "Undo what a killed run left behind",
		Long: `Undo the faults and restore the keys that the run saved in DIR did not put back, and read
them back. It is safe to repeat.
Give it the run's environment variables, and its --allow and --allow-exec.

Exit codes: 0 nothing is left; 2 bad usage; 4 something could not be undone.`,
		Example: `  cachedrill undo cachedrill-runs/staging-20260301-120000 --allow staging.shop.example`,
		Args:    oneArgument("the folder of one run or search"),
	}
	var job undoJob
	addPermissionFlags(command, &job.Permissions)
	command.Flags().StringArrayVar(&job.set, "set", nil, "override a key of target, personas, cache or database, as `PATH=YAML`")
	command.Flags().BoolVar(&job.keep, "keep", false, "accept each key as it is, unless it holds a value that the run wrote")
	command.RunE = func(_ *cobra.Command, args []string) error {
		job.Dir = trialToUndo(args[0])
		c.awaitWatchdog(job.Dir)
		c.catchInterrupts(func(string) { fmt.Fprintln(c.err, "Still putting everything back.") })
		return c.undo(job)
	}
	return command
}

// awaitWatchdog lets a watchdog that is at work finish. A CI job that went on without it would end, and take it along.
func (c *console) awaitWatchdog(dir string) {
	const patience = 2 * time.Minute
	if state, _ := lastRunState(dir); state != runKilled {
		return
	}
	if _, err := journal.Peek(dir); errors.Is(err, journal.ErrInUse) {
		fmt.Fprintln(c.err, "The run was killed, and its watchdog is putting things back. Waiting for it.")
		_ = awaitOwner(dir, patience) // undo finds the journal still in use, and says so
	}
}

// trialToUndo is dir itself, unless that holds a capacity search. A search ends at the
// first trial that leaves something behind, so there is at most one such trial.
func trialToUndo(dir string) string {
	for _, trial := range capacity.Folder(dir).Runs() {
		dir = trial
		j, pending, err := journal.Open(trial)
		if err == nil {
			_ = j.Close() // it was only read
		}
		if err == nil && !pending.Empty() || err != nil && !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return dir
}

// undoJob is also the watchdog's orders.
type undoJob struct {
	Dir         string
	Permissions connect.Permissions
	// Reach, if set, stands in for the journal's, in which typed credentials are masked.
	Reach string
	// Claims counts the files that the watchdog inherits.
	Claims int
	set    []string
	keep   bool
}

// forgetOriginals drops from a closed journal what has been restored.
func forgetOriginals(dir string) {
	_ = journal.Forget(dir) // a run may have no journal, and one that cannot be rewritten still only its owner can read
}

func (c *console) undo(job undoJob) error {
	j, pending, err := journal.Open(job.Dir)
	switch _, notRun := os.Stat(filepath.Join(job.Dir, saved.RecordingFile)); {
	case errors.Is(err, fs.ErrNotExist) && notRun != nil:
		return fmt.Errorf("%s holds no run; name the folder that has %s", job.Dir, journal.File)
	case errors.Is(err, fs.ErrNotExist):
		fmt.Fprintln(c.out, "Nothing to undo: the run changed nothing that lasts.")
		return nil
	case errors.Is(err, journal.ErrInUse):
		return fmt.Errorf("%w; %s", err, liveRunAdvice(job.Dir))
	case err != nil:
		return err
	}
	defer forgetOriginals(job.Dir)
	defer j.Close()
	if pending.Empty() {
		fmt.Fprintln(c.out, "Nothing to undo: everything was put back.")
		return nil
	}
	dir := pending.Header.Dir
	if _, err := os.Stat(dir); err != nil {
		dir = "." // on another machine
	}
	reach := cmp.Or(job.Reach, pending.Header.Reach)
	p, err := profile.ParseConnections(dir, reach, pending, profile.Options{Set: job.set, Secrets: c.secrets})
	if err != nil {
		return errors.Join(err, errors.New("nothing was undone"), exitNotUndone)
	}
	left, err := undo.Journal(p, j, pending, connect.Access{Permissions: job.Permissions, KeepAsIs: job.keep, Say: func(line string) { fmt.Fprintln(c.out, line) }})
	switch {
	case err != nil:
		return err
	case !left.Any():
		fmt.Fprintln(c.out, "Everything is put back.")
		return nil
	case strings.Contains(reach, secrets.Mask):
		err = errors.New("the credentials that were typed into the profile were not saved; give them again with --set")
	}
	return errors.Join(left, err, exitNotUndone)
}
