// Package run has what the stages of a run, in the packages below it, hand to each other.
package run

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/layers"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/workloads"
)

// Environment is everything outside the engine that a run touches.
type Environment struct {
	Clock  clock.Clock
	Target target.Target
	// Signals has a source for each signal in the profile's plan.
	Signals map[string]signals.Source
	System  control.System
	Layers  layers.Sources
	// Description says what is under load, without secrets.
	Description string
	// Simulated worlds have no wall clock, no entropy and no machine to measure.
	Simulated bool
	// Today is the wall-clock time at the start, or zero in a simulation.
	Today time.Time
	// Share is this worker's part of the load.
	Share workloads.Share
	// Say, if set, is told of each slow step.
	Say func(string)
	// History, if set, has what the command's earlier runs learnt of the written keys.
	History *writes.History

	ShopURL string
	closers []func() error
}

func (w *Environment) OnClose(release func() error) { w.closers = append(w.closers, release) }

// Close disconnects, and stops whatever was started for the run.
func (w *Environment) Close() error {
	if w.Target != nil {
		w.Target.Close()
	}
	for _, source := range w.Signals {
		source.Close()
	}
	var errs []error
	for _, release := range slices.Backward(w.closers) {
		errs = append(errs, release())
	}
	*w = Environment{}
	return errors.Join(errs...)
}

// WriteSystem is the part of the world that written keys are read and restored through.
func (w *Environment) WriteSystem() writes.System {
	system := writes.System{Clock: w.Clock, Target: w.Target, Say: w.Say, Today: w.Today}
	if primary := w.Layers.Primary; primary != nil {
		system.Row = func(id string) (string, bool, error) {
			row, err := primary(id)
			return strings.Join(row.Texts, ""), row.Found, err
		}
	}
	if cache, named := w.System.Cache.(control.CacheKeys); named && w.System.CacheKey != nil {
		system.Evict = func(id string) error {
			name, err := w.System.CacheKey(id)
			if err == nil {
				_, err = cache.Expire([]string{name})
			}
			return err
		}
	}
	return system
}
