package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/undo"
	"github.com/cachedrill/cachedrill/internal/run/watchdog"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// watchdogOrders is what a watchdog needs in order to undo, also while the run keeps it out of the journal.
type watchdogOrders struct {
	Job undoJob
	// Run is the run's process id.
	Run int
	// Header has the profile's folder and the key file's columns.
	Header journal.Header
}

// protect gives a run that changes someone's system a journal in dir, and a watchdog that reads it.
func protect(p *profile.Profile, prepared *engine.PreparedRun, permissions connect.Permissions, dir string, held claims) (release func(), err error) {
	if !prepared.ChangesSystem() && !engine.ReachesPastShop(p) {
		return func() {}, nil
	}
	masked, whole, err := p.ConnectionsYAML()
	if err != nil {
		return nil, err
	}
	if p.Shop != nil {
		shop := p.ShopConnections(p.Target.URL) // undoing needs a target, though it will not contact this one
		masked, whole = p.UndoCommandsYAML()
		masked, whole = masked+shop, whole+shop
	}
	j, err := journal.Create(dir, journal.Header{Reach: masked, Dir: p.Dir(), Columns: p.Catalog().Columns()})
	if err != nil {
		return nil, fmt.Errorf("%w; free some space, or use another --out", err)
	}
	// The recording has the values that the keys held, so it is as private as the journal.
	_ = os.Chmod(filepath.Join(dir, saved.RecordingFile), journal.Mode) // not every file system has modes
	dog, err := watchdog.Start[control.Undo]([]string{"watchdog"}, watchdogOrders{
		Job: undoJob{Dir: dir, Permissions: permissions, Reach: whole, Claims: len(held)},
		Run: os.Getpid(), Header: journal.Header{Dir: p.Dir(), Columns: p.Catalog().Columns()},
	}, held...)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the watchdog cannot be started: %w", err), j.Close())
	}
	prepared.Protect(j, dog.Track)
	prepared.UseWatchdog(dog)
	return func() {
		dog.Dismiss()
		_ = j.Close() // all that matters was synced as it was written
	}, nil
}

func newWatchdogCommand(c *console) *cobra.Command {
	return &cobra.Command{
		Use:    "watchdog",
		Short:  "Started by run, to undo everything if that is killed, and its faults if it is stopped",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			// A CI runner may signal every process of a job. Only the run's own state is a cue.
			signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			watcher, orders, err := watchdog.Accept[control.Undo, watchdogOrders](os.Stdin, os.Stdout)
			if err != nil {
				return err
			}
			job := orders.Job
			keepClaims(job.Claims)
			log := c.secrets.Writer(watchdogLog(job.Dir))
			c.out, c.err = log, log
			if !watcher.Watch(stoppedRun{c, orders}) {
				watcher.FinishEnding()
				return nil
			}
			c.logEvent(string(runKilled) + "; undoing.")
			if watcher.Ending() {
				// A journal that cannot be opened is reported below.
				_ = onceReleased(func() error { return holdJournal(job.Dir, watcher.FinishEnding) })
				watcher.FinishEnding()
			}
			return onceReleased(func() error { return c.undo(job) })
		},
	}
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

// stoppedRun is what the watchdog does about a run that is alive but does not answer.
type stoppedRun struct {
	*console
	orders watchdogOrders
}

func (s stoppedRun) Stopped() {
	s.logEvent(fmt.Sprintf("%s; resume it with kill -CONT %d, or end it with kill -KILL %[2]d and its watchdog puts everything back. "+
		"Until then its keys stay as written, and its faults end once one is %s past its span.", runStopped, s.orders.Run, watchdog.Grace))
}

func (s stoppedRun) Resumed() { s.logEvent(string(runResumed) + ".") }

func (s stoppedRun) End(faults []watchdog.Fault[control.Undo], ended func(step string)) {
	s.logEvent("a fault has outlived its span; undoing every fault.")
	job, pending := s.orders.Job, &journal.Pending{Header: s.orders.Header}
	for _, f := range faults {
		pending.Faults = append(pending.Faults, journal.Fault{Step: f.Step, Undo: f.Undo})
	}
	p, err := profile.ParseConnections(pending.Header.Dir, job.Reach, pending, profile.Options{Secrets: s.secrets})
	var left run.Leftovers
	if err == nil {
		left, err = undo.Faults(p, pending.Faults, connect.Access{Permissions: job.Permissions, Say: s.logEvent}, ended)
	}
	switch {
	case err != nil:
		s.logEvent("nothing was undone: " + err.Error())
	case left.Any():
		s.logEvent(left.Error())
	}
}
