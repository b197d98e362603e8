package engine

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/chaos"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// ChangesSystem reports whether a killed run could leave something behind that has an undo.
// The reference shop ends with the process.
func (c *PreparedRun) ChangesSystem() bool {
	p := c.profile
	return p.Shop == nil && (len(p.Chaos) > 0 || p.Target.Fill || c.written.Restores())
}

// ReachesPastShop reports whether a shop profile has a fault that would outlast the shop.
func ReachesPastShop(p *profile.Profile) bool {
	return p.Shop != nil && slices.ContainsFunc(p.Chaos, func(step chaos.Step) bool { return len(step.Undo) > 0 })
}

// pastShop journals only the undos that are still needed once the shop has ended.
type pastShop struct{ control.Journal }

func (j pastShop) Pending(step string, undo control.Undo) error {
	if undo.Command == nil {
		return nil
	}
	return j.Journal.Pending(step, undo)
}

// Protect has every undo written to j before it is needed, and every command reported to track.
func (c *PreparedRun) Protect(j *journal.Journal, track func(pid int, ended bool)) {
	if c.profile.Shop != nil {
		c.chaos.UseJournal(pastShop{maskingJournal{j, c.profile}})
	} else {
		c.journal = j
		c.chaos.UseJournal(maskingJournal{j, c.profile})
		c.written.UseJournal(j)
	}
	if runner := c.env.System.Commands; runner != nil {
		runner.Track = track
	}
}

// UseWatchdog has w end the faults that outlive their spans while this process is stopped.
func (c *PreparedRun) UseWatchdog(w control.Watchdog) {
	if c.profile.Shop != nil {
		w = commandsOnly{w}
	}
	c.chaos.UseWatchdog(w)
}

// commandsOnly leaves out the reference shop's own faults, which no other process can reach.
type commandsOnly struct{ control.Watchdog }

func (w commandsOnly) Expect(step string, undo control.Undo, left time.Duration) {
	if undo.Command != nil {
		w.Watchdog.Expect(step, undo, left)
	}
}

// maskingJournal keeps the credentials that were typed into an undo command off the disk.
type maskingJournal struct {
	control.Journal
	profile *profile.Profile
}

func (j maskingJournal) Pending(step string, undo control.Undo) error {
	if undo.Command != nil {
		masked := *undo.Command
		masked.Line = j.profile.MaskCommand(masked.Line)
		undo.Command = &masked
	}
	return j.Journal.Pending(step, undo)
}
