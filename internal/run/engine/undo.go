package engine

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

// saveUndos has every undo reach the journal and the watchdog before it is needed. Either may be nil.
// The filler's undo is written at once, and no load may be sent if that fails.
func saveUndos(prepared *preflight.PreparedRun, j *journal.Journal, watchdog fault.Watchdog) error {
	ephemeral := prepared.Env.Ephemeral
	if watchdog != nil {
		prepared.Faults.UseWatchdog(faultWatchdog{watchdog, ephemeral})
	}
	if j == nil {
		return nil
	}
	prepared.Faults.UseJournal(faultJournal{j, ephemeral, prepared.Profile.MaskCommand})
	if ephemeral {
		return nil
	}
	prepared.Written.UseJournal(j)
	if prepared.Filler == nil {
		return nil
	}
	return j.Pending(control.FillStep, fault.FillerUndo(prepared.Filled))
}

// outlastsRun reports whether a fault would still be in force once this process has ended.
// An ephemeral system ends with the process, and only a command can reach beyond it.
func outlastsRun(undo fault.Undo, ephemeral bool) bool { return !ephemeral || undo.Needs().Commands }

// faultJournal journals the faults that could outlast the run, without the credentials that were typed into an undo command.
type faultJournal struct {
	fault.Journal
	ephemeral bool
	mask      func(command.Line) command.Line
}

func (j faultJournal) Pending(step string, undo fault.Undo) error {
	if !outlastsRun(undo, j.ephemeral) {
		return nil
	}
	if line, runs := undo.CommandLine(); runs {
		undo = undo.WithCommandLine(j.mask(line))
	}
	return j.Journal.Pending(step, undo)
}

// faultWatchdog leaves out the faults that no other process can reach.
type faultWatchdog struct {
	fault.Watchdog
	ephemeral bool
}

func (w faultWatchdog) Expect(step string, undo fault.Undo, left time.Duration) {
	if outlastsRun(undo, w.ephemeral) {
		w.Watchdog.Expect(step, undo, left)
	}
}

// restoreKeys puts every written key back, and says in end what reading them showed.
func restoreKeys(written *writes.Keys, recorder *results.Recorder, end *results.End) (repaired []results.Damage) {
	if !written.Restores() {
		return nil
	}
	done := written.Restore()
	for _, warning := range done.Warnings {
		recorder.Warn(warning)
	}
	end.Restored, end.Unrestored, end.Restore = done.Verified, done.Left, &done.Restore
	return done.Repaired
}

// removeFiller comes after every worker's last read. It returns what is left, as for a fault that was not undone.
func removeFiller(prepared *preflight.PreparedRun, j *journal.Journal) []results.Step {
	const maxAttempts = 3
	if prepared.Filler == nil {
		return nil
	}
	undo := fault.FillerUndo(prepared.Filled)
	var err error
	for attempt := range maxAttempts {
		prepared.Env.Clock.Sleep(time.Duration(attempt) * time.Second)
		err = undo.Apply(prepared.Env.System)
		if err == nil {
			if j != nil {
				j.Done(control.FillStep)
			}
			return nil
		}
	}
	return []results.Step{{Name: control.FillStep, Problem: err.Error(), ByHand: undo.ByHand()}}
}
