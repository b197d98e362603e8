package live

import "time"

// Progress is the state of a run that is under way.
type Progress struct {
	Elapsed, Duration time.Duration
	// Rate is in requests per second.
	Rate float64
	// HitRatio and DatabaseRate are nil where they are not known.
	HitRatio, DatabaseRate *float64
	// P99 is 0 if no reply came.
	P99    time.Duration
	Errors int64
	// Faults names those in force.
	Faults []string
	// WarmingUp is set while the times are the warm-up's.
	WarmingUp bool
}
