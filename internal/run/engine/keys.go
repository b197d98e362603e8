package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// restore puts every written key back, and says in end what reading them showed.
func (r *execution) restore(end *results.End) {
	if !r.written.Restores() {
		return
	}
	done := r.written.Restore()
	for _, warning := range done.Warnings {
		r.recorder.Warn(warning)
	}
	r.repaired = done.Repaired
	end.Restored, end.Unrestored, end.Restore = done.Verified, done.Left, &done.Restore
}

// Damage says what a finished run's writes damaged, though it was repaired. It is nil if they did no damage.
func (c *PreparedRun) Damage() error {
	if len(c.repaired) == 0 {
		return nil
	}
	return errors.New(report.DescribeRepair(c.repaired[0]))
}

// observe records what a read showed of a written key, and reports whether it showed anything.
func (r *execution) observe(key *writes.Key, route int, reply *target.Reply, sent, ended time.Duration) bool {
	seen, shown := key.Observe(route, reply, sent, ended)
	if shown && key.Views[route] != nil {
		r.looker.consider(key, route, seen)
	}
	return shown
}

// describeWrites shows each write and its restoring request, on one of the route's keys.
func (c *PreparedRun) describeWrites() report.Section {
	section := report.Section{Title: "Writes"}
	for _, d := range c.written.Describe() {
		lines := []string{fmt.Sprintf("would %s %s, as in: %s", d.Effect, units.Counted(d.Keys, "key"), d.Write)}
		if d.Restore == "" {
			lines = append(lines, "NOT restored")
		} else {
			lines = append(lines, fmt.Sprintf("restores from %s, as in: %s", d.Source, d.Restore), "reads the restore back on "+strings.Join(d.ReadBack, ", "))
		}
		if len(d.Guarded) > 0 {
			lines = append(lines, "also reads each key on "+strings.Join(d.Guarded, " and ")+" just before and after a write, at most every 5s")
		}
		if d.Canary != "" {
			lines = append(lines, fmt.Sprintf("one extra write: %q is written and restored before the load, to find any damage on one key", d.Canary))
		}
		for _, line := range lines {
			section.Facts = append(section.Facts, report.Fact{Subject: d.Route, Text: line})
		}
	}
	return section
}

func (c *PreparedRun) deletesKeys() bool {
	return slices.ContainsFunc(c.written.All, func(key *writes.Key) bool { return key.ComesAndGoes && key.Existed() })
}
