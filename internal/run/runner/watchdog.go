package runner

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/run/undo"
	"github.com/cachedrill/cachedrill/internal/run/watchdog"
)

// outlastsShop reports whether a shop profile has a fault that would outlast the shop.
func outlastsShop(p *profile.Profile) bool {
	return p.Ephemeral() && slices.ContainsFunc(p.Chaos, func(step fault.Step) bool { return len(step.Undo) > 0 })
}

// protect gives a run that changes someone's system a journal in dir, and a watchdog that reads it.
func (r *Runner) protect(prepared *preflight.PreparedRun, options *engine.Options, dir string, held locks) (release func(), err error) {
	p := prepared.Profile
	if !prepared.ChangesSystem() && !outlastsShop(p) {
		return func() {}, nil
	}
	masked, whole, err := p.ConnectionsYAML()
	if err != nil {
		return nil, err
	}
	header := journal.Header{Reach: masked, Dir: p.Dir(), Columns: p.Catalog().Columns(), Target: connect.TargetDigest(p)}
	j, err := journal.Create(dir, header)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, noRoomRemedy)
	}
	options.Journal = j
	closeJournal := func() { _ = j.Close() } // all that matters was synced as it was written
	// The recording has the values that the keys held, so it is as private as the journal.
	_ = os.Chmod(filepath.Join(dir, saved.RecordingFile), journal.Mode) // not every file system has modes
	if !r.OwnProcess {
		return closeJournal, nil
	}
	header.Reach = whole
	job := watchdog.Job{Dir: dir, Permissions: r.Access.Permissions, Header: header, Run: os.Getpid(), Locks: len(held)}
	dog, err := watchdog.Start([]string{"watchdog"}, job, held)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the watchdog cannot be started: %w", err), j.Close())
	}
	options.Watchdog = dog
	if commands := prepared.Env.System.Commands; commands != nil {
		commands.Track = dog.Track
	}
	return func() {
		dog.Dismiss()
		closeJournal()
	}, nil
}

// BeWatchdog is the watchdog's process. It talks to its run through in and out, and returns when there is nothing more
// to do. The caller writes the error to the log, if there is one: nobody reads a watchdog's standard error.
func BeWatchdog(in io.Reader, out io.Writer, known *secrets.Registry) (log io.Writer, err error) {
	watcher, job, err := watchdog.Accept(in, out)
	if err != nil {
		return nil, err
	}
	keepLocks(job.Locks)
	w := watchdogAtWork{job, known, known.Writer(watchdogLog(job.Dir))}
	if !watcher.Watch(w) {
		watcher.FinishEnding()
		return w.log, nil
	}
	w.note(string(runKilled) + "; undoing.")
	if watcher.Ending() {
		// A journal that cannot be opened is reported below.
		_ = onceReleased(func() error { return holdJournal(job.Dir, watcher.FinishEnding) })
		watcher.FinishEnding()
	}
	undo := Undo{Dir: job.Dir, Permissions: job.Permissions, Secrets: known, connections: job.Header.Reach}
	return w.log, onceReleased(func() error { return undo.Run(w.log) })
}

// onceReleased retries, because the system may close a dying run's pipe a moment before its journal.
func onceReleased(useJournal func() error) (err error) {
	for range 50 {
		err = useJournal()
		if !errors.Is(err, journal.ErrInUse) {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return err
}

// holdJournal keeps "cachedrill undo" waiting during work, so that no undo command runs twice at once.
func holdJournal(dir string, work func()) error {
	j, _, err := journal.Open(dir)
	if err != nil {
		return err
	}
	work()
	return j.Close()
}

// watchdogAtWork is the watchdog.Handler for a run that is alive but does not answer.
type watchdogAtWork struct {
	job     watchdog.Job
	secrets *secrets.Registry
	log     io.Writer
}

func (w watchdogAtWork) note(text string) {
	fmt.Fprintf(w.log, "%s: %s\n", time.Now().UTC().Format(time.RFC3339), text)
}

func (w watchdogAtWork) Stopped() {
	w.note(fmt.Sprintf("%s; resume it with kill -CONT %d, or end it with kill -KILL %[2]d and its watchdog puts everything back. "+
		"Until then its keys stay as written, and its faults end once one is %s past its span.", runStopped, w.job.Run, watchdog.Grace))
}

func (w watchdogAtWork) Resumed() { w.note(string(runResumed) + ".") }

func (w watchdogAtWork) End(faults []journal.Fault, ended func(step string)) {
	w.note("a fault has outlived its span; undoing every fault.")
	pending := &journal.Pending{Header: w.job.Header, Faults: faults}
	p, err := profile.ParseConnections(pending.Header.Dir, pending.Header.Reach, pending, profile.Options{Secrets: w.secrets})
	var left run.Leftovers
	if err == nil {
		left, err = undo.Faults(p, pending.Faults, connect.Access{Permissions: w.job.Permissions, Say: w.note}, ended)
	}
	switch {
	case err != nil:
		w.note("nothing was undone: " + err.Error())
	case left.Any():
		w.note(left.Error())
	}
}

// watchdogLog is the log of the run in this folder. The file exists only once there is something to tell.
type watchdogLog string

func (l watchdogLog) path() string { return filepath.Join(string(l), "watchdog.log") }

func (l watchdogLog) Write(text []byte) (int, error) {
	file, err := os.OpenFile(l.path(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	written, err := file.Write(text)
	return written, errors.Join(err, file.Close())
}

// runState begins each line of the log that tells what became of the run.
type runState string

const (
	runStopped runState = "the run is stopped"
	runResumed runState = "the run has resumed"
	runKilled  runState = "the run was killed"
)

// lastRunState is what the watchdog last noted of the run in dir, and the line that says so.
func lastRunState(dir string) (last runState, line string) {
	text, _ := os.ReadFile(watchdogLog(dir).path()) // without a log, it has noted nothing
	for entry := range strings.Lines(string(text)) {
		_, event, _ := strings.Cut(strings.TrimSpace(entry), ": ")
		for _, state := range []runState{runStopped, runResumed, runKilled} {
			if strings.HasPrefix(event, string(state)) {
				last, line = state, event
			}
		}
	}
	return last, line
}
