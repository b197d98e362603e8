package results

import (
	"time"
)

// Step is what became of a chaos step. It is recorded again whenever it changes.
type Step struct {
	Name string `json:"name"`
	// Began is when injection started, and Lag how late the generator was for that.
	Began time.Duration `json:"began"`
	Lag   time.Duration `json:"lag"`
	// Confirmed is set once the fault was seen on the data path.
	Confirmed   bool          `json:"confirmed"`
	ConfirmedAt time.Duration `json:"confirmed_at,omitempty"`
	// EndedEarlyAt, unless it is 0, is when a confirmed fault was found gone before its time. Problem says how.
	EndedEarlyAt time.Duration `json:"ended_early_at,omitempty"`
	// Undone is set once nothing is left to undo. An instant step without "for"
	// is undone and recovered at the moment when it is confirmed.
	Undone      bool          `json:"undone"`
	UndoneAt    time.Duration `json:"undone_at,omitempty"`
	Recovered   bool          `json:"recovered"`
	RecoveredAt time.Duration `json:"recovered_at,omitempty"`
	// Asked and Measured put the profile's figure beside the one seen, as in
	// "200ms of lag" and "203ms of lag".
	Asked    string `json:"asked"`
	Measured string `json:"measured,omitempty"`
	// Problem says why the step was not confirmed, undone or recovered, or how it ended early.
	Problem string `json:"problem,omitempty"`
	// ByHand says how to undo the fault, if undoing it failed.
	ByHand string `json:"by_hand,omitempty"`
}

// PlannedStep is a chaos step as the profile states it.
type PlannedStep struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// Span runs from injection to undo. It is empty for an instant step without "for".
	Span Span `json:"span"`
	// Recover is how long recovery may take after the undo.
	Recover time.Duration `json:"recover"`
	// Lag is the delay that a replica-lag step asks for.
	Lag time.Duration `json:"lag,omitempty"`
	// Evicts is set if the fault removes cache entries, and so can hide staleness.
	Evicts bool `json:"evicts,omitempty"`
	// Settings are the paths of the shop's settings that a set step changes, with spaces between them.
	Settings string `json:"settings,omitempty"`
}
