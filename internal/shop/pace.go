package shop

import (
	"sync/atomic"
	"time"
)

// Pace is how long a Store's queries take. A fault may change it while they run.
type Pace struct{ queryTime atomic.Int64 }

// QueryTime is how long a query that starts now holds its connection.
func (p *Pace) QueryTime() time.Duration { return time.Duration(p.queryTime.Load()) }

// SetQueryTime changes that for queries that have not started.
func (p *Pace) SetQueryTime(d time.Duration) { p.queryTime.Store(int64(d)) }
