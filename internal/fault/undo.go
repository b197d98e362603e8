package fault

import "github.com/cachedrill/cachedrill/internal/system/control"

// These stand here while their users move from package control.
type (
	Undo      = control.Undo
	Journal   = control.Journal
	Watchdog  = control.Watchdog
	Resources = control.Needs
)

// FillerUndo removes the entries that a run's fills add.
func FillerUndo(filler control.Filler) Undo { return Undo{RemoveFiller: &filler} }
