package engine

import (
	"slices"

	"github.com/cachedrill/cachedrill/chaos"
	"github.com/cachedrill/cachedrill/internal/control"
	"github.com/cachedrill/cachedrill/internal/journal"
	"github.com/cachedrill/cachedrill/internal/profiles"
)

// ChangesSystem reports whether a killed run could leave something behind that has an undo.
// The reference shop ends with the process.
func (c *Checked) ChangesSystem() bool {
	p := c.profile
	restores := func(key *writtenKey) bool {
		return slices.ContainsFunc(key.uses, func(u *use) bool { return p.Target.Writes[c.Plan.Writes[u.route].Name].Restores() })
	}
	return p.Shop == nil && (len(p.Chaos) > 0 || p.Target.Fill || slices.ContainsFunc(c.written.all, restores))
}

// ReachesPastShop reports whether a shop profile has a fault that would outlast the shop.
func ReachesPastShop(p *profiles.Profile) bool {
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
func (c *Checked) Protect(j *journal.Journal, track func(pid int, ended bool)) {
	if c.profile.Shop != nil {
		c.chaos.UseJournal(pastShop{maskingJournal{j, c.profile}})
	} else {
		c.journal = j
		c.chaos.UseJournal(maskingJournal{j, c.profile})
	}
	if runner := c.world.System.Commands; runner != nil {
		runner.Track = track
	}
}

// journalOriginal returns once a killed run's watchdog would restore the key.
func (r *run) journalOriginal(key *writtenKey, u *use) error {
	entry, wanted := wayBack(r.profile.Target, key, u)
	if r.journal == nil || !wanted {
		return nil
	}
	u.journalOnce.Do(func() {
		for column := range r.profile.Catalog().Columns() {
			entry.Cells = append(entry.Cells, string(r.profile.Catalog().AppendColumn(nil, key.rank, column)))
		}
		u.journalErr = r.journal.Changing(entry)
		u.journalled = u.journalErr == nil
	})
	return u.journalErr
}
