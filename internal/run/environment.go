// Package run has what the stages of a run, in the packages below it, hand to each other.
package run

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/run/exchanges"
	"github.com/cachedrill/cachedrill/internal/run/ratecap"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/layers"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/traffic/predict"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// Environment is everything outside the engine that a run touches.
type Environment struct {
	Clock  clock.Clock
	Target target.Target
	// TargetConfig is the profile's target block as this run reaches it, with the shop's address and in-flight limit.
	TargetConfig *target.Config
	// Signals has a source for each signal in the profile's plan.
	Signals map[string]signals.Source
	// Readings asks the system's parts about their own use. It is nil if the profile reaches none.
	Readings func() results.Readings
	System   control.System
	Layers   layers.Sources
	// Description says what is under load, without secrets.
	Description string
	// Ephemeral says that the system ends with this process, so that nothing in it needs putting back.
	Ephemeral bool
	// Assume describes the system for predictions. It may ask the cache where its keys lie.
	Assume func() Assumptions
	// Simulated says that there is no wall clock, no entropy and no machine to measure.
	Simulated bool
	// Today is the wall-clock time at the start, or zero in a simulation.
	Today time.Time
	// RateCap, if set, admits each request that is no part of the load.
	RateCap *ratecap.Cap
	// Share is this worker's part of the load.
	Share workloads.Share
	// Say, if set, is told of each slow step.
	Say func(string)
	// History, if set, has what the command's earlier runs learnt of the written keys.
	History *writes.History
	// Exchanges, if set, has the target's failed requests.
	Exchanges *exchanges.Log
	// ShopURL is where other workers reach a shop that this process serves.
	ShopURL string

	closers []func() error
}

// Assumptions are what predictions take the system to be. The TTL is 0 if the profile does not say.
type Assumptions struct {
	predict.System
	// Notes say what was assumed, and Missing which keys would tell more.
	Notes, Missing []string
	// Cached reports whether a read route's requests reach the cache.
	Cached func(route string) bool
	// Limits gives the scale at which each resource runs out, lowest first, while healthy and during the profile's own losses.
	Limits func() []predict.Limit
}

// OnClose has Close call release, before those that were added earlier.
func (e *Environment) OnClose(release func() error) { e.closers = append(e.closers, release) }

// Close disconnects, and stops whatever was started for the run.
func (e *Environment) Close() error {
	if e.Target != nil {
		e.Target.Close()
	}
	for _, source := range e.Signals {
		source.Close()
	}
	var errs []error
	for _, release := range slices.Backward(e.closers) {
		errs = append(errs, release())
	}
	*e = Environment{}
	return errors.Join(errs...)
}

// WriteSystem is what written keys are read and restored through.
func (e *Environment) WriteSystem() writes.System {
	system := writes.System{Clock: e.Clock, Target: e.Target, Say: e.Say, Today: e.Today, Ephemeral: e.Ephemeral}
	if _, paces := e.Target.(target.Pacer); !paces {
		system.RateCap = e.RateCap
	}
	if e.TargetConfig != nil {
		system.MaxInFlight = e.TargetConfig.MaxInFlight
	}
	if primary := e.Layers.Primary; primary != nil {
		system.Row = func(id string) (string, bool, error) {
			row, err := primary(id)
			return strings.Join(row.Texts, ""), row.Found, err
		}
	}
	if cache, named := e.System.Cache.(control.CacheKeys); named && e.System.CacheKey != nil {
		system.Evict = func(id string) error {
			name, err := e.System.CacheKey(id)
			if err == nil {
				_, err = cache.Expire([]string{name})
			}
			return err
		}
	}
	return system
}
