package control

import "time"

// QueryMark goes into each of cachedrill's own statements, so that db_qps leaves them out.
const QueryMark = "/* cachedrill:control */"

// Replica controls how far a database replica is behind its primary.
type Replica interface {
	// CanDelay checks the privileges for SetDelay and Lag without changing anything.
	CanDelay() error
	// Delay returns the setting in a form that SetDelay restores exactly.
	Delay() (Delay, error)
	SetDelay(Delay) error
	// CanMeasure checks the privileges for Lag alone, and CanPause those for SetPaused too.
	CanMeasure() error
	CanPause() error
	Paused() (bool, error)
	SetPaused(bool) error
	// Lag commits an empty transaction on the primary and measures how long the
	// replica takes to apply it. It gives up after limit, and returns limit.
	Lag(limit time.Duration) (time.Duration, error)
}

// Delay is a replica's apply delay.
type Delay struct {
	Length time.Duration `json:"length"`
	// Override is false if Length comes from the server's own configuration.
	// Setting such a Delay removes the override instead of pinning Length.
	Override bool `json:"override"`
}
