package control

import "time"

// Watchdog is another process, which ends a run's faults if one outlives its span while the run is stopped.
type Watchdog interface {
	// Expect says that the step's fault should be undone within left. A later call replaces it.
	Expect(step string, undo Undo, left time.Duration)
	// Undone says that the run has undone it.
	Undone(step string)
	// Await returns once the watchdog is not undoing anything. It says whether
	// the watchdog has ended the step's fault, and how long ago.
	Await(step string) (ago time.Duration, ended bool)
}
