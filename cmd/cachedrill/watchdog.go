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

	"github.com/cachedrill/cachedrill/internal/engine"
	"github.com/cachedrill/cachedrill/internal/journal"
	"github.com/cachedrill/cachedrill/internal/profiles"
	"github.com/cachedrill/cachedrill/internal/watchdog"
)

const watchdogLog = "watchdog.log"

// protect gives a run that changes someone's system a journal in dir, and a watchdog that reads it.
func protect(p *profiles.Profile, checked *engine.Checked, permissions engine.Permissions, dir string, held claims) (release func(), err error) {
	if !checked.ChangesSystem() && !engine.ReachesPastShop(p) {
		return func() {}, nil
	}
	masked, whole, err := p.ReachYAML()
	if err != nil {
		return nil, err
	}
	if p.Shop != nil {
		masked = p.ShopReach(p.Target.URL) // undoing needs a target, though it will not contact this one
		whole = masked
	}
	j, err := journal.Create(dir, journal.Header{Reach: masked, Dir: p.Dir(), Columns: p.Catalog().Columns()})
	if err != nil {
		return nil, fmt.Errorf("%w; free some space, or use another --out", err)
	}
	dog, err := watchdog.Start([]string{"watchdog"}, undoJob{Dir: dir, Permissions: permissions, Reach: whole, Claims: len(held)}, held...)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the watchdog cannot be started: %w", err), j.Close())
	}
	checked.Protect(j, dog.Track)
	return func() {
		dog.Dismiss()
		_ = j.Close() // all that matters was synced as it was written
	}, nil
}

func newWatchdogCommand(c *console) *cobra.Command {
	return &cobra.Command{
		Use:    "watchdog",
		Short:  "Started by run, to undo everything if that is killed",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			// A CI runner may signal every process of a job. The run's end is the only cue.
			signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			job, killed, err := watchdog.Watch[undoJob](os.Stdin, os.Stdout)
			if !killed {
				return err
			}
			keepClaims(job.Claims)
			if log, err := os.Create(filepath.Join(job.Dir, watchdogLog)); err == nil {
				c.out, c.err = c.secrets.Writer(log), c.secrets.Writer(log)
			}
			fmt.Fprintf(c.out, "%s: the run was killed; undoing.\n", time.Now().UTC().Format(time.RFC3339))
			// The system may close the dying run's pipe a moment before its journal.
			for range 50 {
				if err = c.undo(job); !errors.Is(err, journal.ErrInUse) {
					break
				}
				time.Sleep(50 * time.Millisecond)
			}
			return err
		},
	}
}
