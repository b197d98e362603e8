package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/undo"
)

// NotUndoneError says that a fault or a write may still be in force.
type NotUndoneError struct{ Err error }

func (e NotUndoneError) Error() string { return e.Err.Error() }

func (o Outcome) notUndone(job Job, dir string) error {
	err := o.Unknown
	if o.Left.Any() {
		err = errors.Join(o.Left, err)
	}
	if err == nil {
		return nil
	}
	if p := job.Profile; !p.Ephemeral() || outlastsShop(p) {
		err = errors.Join(err, errors.New("to try again: "+report.UndoCommand(dir, job.Command)))
	}
	return NotUndoneError{err}
}

// Redact hides the secrets in what was left, for a reader who does not know them, such as a token that was fetched here.
func Redact(left run.Leftovers, known *secrets.Registry) run.Leftovers {
	left.Faults, left.Keys = slices.Clone(left.Faults), slices.Clone(left.Keys)
	for i, step := range left.Faults {
		left.Faults[i].Problem, left.Faults[i].ByHand = known.Redact(step.Problem), known.Redact(step.ByHand)
	}
	for i, key := range left.Keys {
		left.Keys[i].Problem, left.Keys[i].Original.Text = known.Redact(key.Problem), known.Redact(key.Original.Text)
	}
	return left
}

// Undo puts back what the journal of the run in Dir has pending.
type Undo struct {
	Dir         string
	Permissions connect.Permissions
	Secrets     *secrets.Registry
	// Set overrides keys of the journal's connections.
	Set []string
	// Keep accepts each key as it is, unless it holds a value that the run wrote.
	Keep bool
	// connections, if set, stand in for the journal's, in which typed credentials are masked.
	connections string
	// sameTarget refuses a run whose target is not the one that the environment now names.
	sameTarget bool
}

// Run tells out what it does. It is safe to repeat.
func (u Undo) Run(out io.Writer) error {
	say := func(line string) { fmt.Fprintln(out, line) }
	j, pending, err := openEnded(u.Dir)
	switch _, notRun := os.Stat(filepath.Join(u.Dir, saved.RecordingFile)); {
	case errors.Is(err, fs.ErrNotExist) && notRun != nil:
		return fmt.Errorf("%s holds no run; name the folder that has %s, or add --all for a folder of runs", u.Dir, journal.File)
	case errors.Is(err, fs.ErrNotExist):
		say("Nothing to undo: the run changed nothing that lasts.")
		return nil
	case errors.Is(err, journal.ErrInUse):
		if state, line := lastRunState(u.Dir); state == runStopped {
			return fmt.Errorf("%w; %s %s says what was undone", err, line, watchdogLog(u.Dir).path())
		}
		return fmt.Errorf("%w; wait for it, or stop the run with Ctrl-C or SIGTERM", err)
	case err != nil:
		return err
	}
	defer forgetOriginals(u.Dir)
	defer j.Close()
	if pending.Empty() {
		say("Nothing to undo: everything was put back.")
		return nil
	}
	dir := pending.Header.Dir
	if _, err := os.Stat(dir); err != nil {
		dir = "." // on another machine
	}
	connections := cmp.Or(u.connections, pending.Header.Reach)
	p, err := profile.ParseConnections(dir, connections, pending, profile.Options{Set: u.Set, Secrets: u.Secrets})
	if err == nil && u.sameTarget && pending.Header.Target != "" && pending.Header.Target != connect.TargetDigest(p) {
		err = fmt.Errorf("its target had another address than it has now, so it may be another system; if it is the same, run: %s", undoCommand(u.Dir))
	}
	if err != nil {
		return NotUndoneError{errors.Join(err, errors.New("nothing was undone"))}
	}
	left, err := undo.Journal(p, j, pending, connect.Access{Permissions: u.Permissions, KeepAsIs: u.Keep, Say: say})
	switch {
	case err != nil:
		return err
	case !left.Any():
		say("Everything is put back.")
		return nil
	case strings.Contains(connections, secrets.Mask):
		err = errors.New("the credentials that were typed into the profile were not saved; give them again with --set")
	}
	return NotUndoneError{errors.Join(left, err)}
}

// All undoes each run in the folder Dir that has ended with changes left, the latest first, and goes on past
// one that fails. A run that is still going is left alone, and is an error.
func (u Undo) All(out io.Writer) error {
	runs, err := runsIn(u.Dir)
	if err != nil {
		return fmt.Errorf("%w; name the folder that holds the runs' folders", err)
	}
	// The user did not pick these runs, and one set of variables has to serve them all.
	u.sameTarget = true
	var problems []error
	for _, dir := range runs {
		pending, err := journal.Peek(dir)
		if !isAlive(dir) && (errors.Is(err, fs.ErrNotExist) || err == nil && pending.Empty()) {
			continue
		}
		fmt.Fprintf(out, "The run in %s:\n", dir)
		u.Dir = dir
		switch err := u.AfterWatchdog(out, out); {
		case errors.Is(err, journal.ErrInUse):
			problems = append(problems, err)
		case err != nil: // also a journal that cannot be read, or a missing permission
			problems = append(problems, NotUndoneError{fmt.Errorf("the run in %s: %w", dir, err)})
		}
	}
	if len(problems) == 0 {
		fmt.Fprintln(out, "No run has anything left to undo.")
	}
	return errors.Join(problems...)
}

// AfterWatchdog is Run, once a watchdog that is at work has finished. It tells progress that it waits.
func (u Undo) AfterWatchdog(out, progress io.Writer) error {
	awaitWatchdog(u.Dir, progress)
	err := u.Run(out)
	if state, _ := lastRunState(u.Dir); state == runKilled && errors.Is(err, journal.ErrInUse) {
		// The run had only just died, and its watchdog took the journal in between.
		awaitWatchdog(u.Dir, progress)
		return u.Run(out)
	}
	return err
}

// openEnded takes over the journal of a run that is no longer alive.
func openEnded(dir string) (*journal.Journal, *journal.Pending, error) {
	if isAlive(dir) {
		return nil, nil, fmt.Errorf("%s: %w", dir, journal.ErrInUse)
	}
	return journal.Open(dir)
}

func isAlive(dir string) bool { return journal.Held(filepath.Join(dir, saved.RecordingFile)) }

// runsIn lists the folders that may hold a run: parent, those in it, and the trials of searches. The latest comes first.
func runsIn(parent string) ([]string, error) {
	entries, err := os.ReadDir(parent)
	dirs := append(saved.Trials(parent), parent)
	for _, entry := range entries {
		dir := filepath.Join(parent, entry.Name())
		// A disk's own lost+found is closed to the user, and holds no run.
		if info, err := os.Stat(dir); err == nil && info.IsDir() && entry.Name() != "lost+found" {
			dirs = append(append(dirs, saved.Trials(dir)...), dir)
		}
	}
	began := map[string]time.Time{}
	for _, dir := range dirs {
		if info, err := os.Stat(filepath.Join(dir, saved.ProfileFile)); err == nil {
			began[dir] = info.ModTime()
		}
	}
	slices.SortStableFunc(dirs, func(a, b string) int { return began[b].Compare(began[a]) })
	return dirs, err
}

// forgetOriginals drops from a closed journal what has been restored.
func forgetOriginals(dir string) {
	_ = journal.Forget(dir) // a run may have no journal, and one that cannot be rewritten still only its owner can read
}

// RunToUndo is dir itself, unless that holds a capacity search or an exploration. Each ends at the
// first trial that leaves something behind, so there is at most one such trial.
func RunToUndo(dir string) string {
	for _, trial := range saved.Trials(dir) {
		dir = trial
		j, pending, err := openEnded(trial)
		if err == nil {
			_ = j.Close() // it was only read
		}
		if err == nil && !pending.Empty() || err != nil && !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return dir
}

// awaitWatchdog lets a watchdog that is at work finish. A CI job that went on without it would end, and take it along.
func awaitWatchdog(dir string, out io.Writer) {
	if state, _ := lastRunState(dir); state != runKilled {
		return
	}
	if _, err := journal.Peek(dir); errors.Is(err, journal.ErrInUse) {
		fmt.Fprintln(out, "The run was killed, and its watchdog is putting things back. Waiting for it.")
		_ = awaitJournal(dir, 2*time.Minute) // Undo finds the journal still in use, and says so
	}
}

// awaitJournal waits until neither the run nor its watchdog holds the journal.
func awaitJournal(dir string, patience time.Duration) error {
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		_, err := journal.Peek(dir)
		if !errors.Is(err, journal.ErrInUse) {
			return nil
		}
		if time.Since(began) > patience {
			return fmt.Errorf("%w; wait for it to end", err)
		}
	}
}

func undoCommand(dir string) string {
	return fmt.Sprintf("cachedrill undo %s, with that run's environment variables and --allow flags", command.Line{dir})
}

// UndoAdvice goes with a saved run that did not put everything back.
func UndoAdvice(dir string) error {
	switch pending, err := journal.Peek(dir); {
	case err != nil:
		return nil
	case pending.Empty():
		return errors.New("the run's journal has nothing left to undo now")
	}
	return errors.New("to put it back: " + undoCommand(dir))
}
