package dbctl

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

// Link is a replica and its primary. A driver's Replica embeds it. Either session is nil if the profile leaves it out.
type Link struct {
	Primary, Replica *Session
	// Commit is set by the driver. It commits something that changes no data, and returns a test of whether the replica has applied it.
	Commit func() (applied func() (bool, error), err error)

	dialect Dialect
}

// Identity implements control.ReplicaServer.
func (l Link) Identity() control.ServerID { return l.Replica.Identity() }

// Pin implements control.ReplicaServer.
func (l Link) Pin(id control.ServerID) {
	if l.Replica != nil {
		l.Replica.pin(id)
	}
}

// AllowReplacement implements control.ReplicaServer.
func (l Link) AllowReplacement() {
	if l.Replica != nil {
		l.Replica.replaceable.Store(true)
	}
}

// Activity implements control.ReplicaServer.
func (l Link) Activity() (control.Activity, error) { return l.dialect.Activity(l.Replica) }

// Lag implements control.Replica. The servers' own figures of lag go stale while the primary is idle.
func (l Link) Lag(limit time.Duration) (time.Duration, error) {
	// Polling slows as the wait grows, and so keeps the reading within about 2%.
	return l.lag(limit, func(elapsed time.Duration) time.Duration {
		return min(max(time.Millisecond, elapsed/50), 100*time.Millisecond)
	})
}

// AppliesWithin implements control.ReplicaServer.
func (l Link) AppliesWithin(limit time.Duration) (bool, error) {
	lag, err := l.lag(limit, func(time.Duration) time.Duration { return min(limit/3, 250*time.Millisecond) })
	return err == nil && lag < limit, err
}

func (l Link) lag(limit time.Duration, pause func(elapsed time.Duration) time.Duration) (time.Duration, error) {
	start := time.Now()
	applied, err := l.Commit()
	if err != nil {
		return 0, err
	}
	for {
		done, err := applied()
		if err != nil {
			return 0, err
		}
		elapsed := time.Since(start)
		if done || elapsed >= limit {
			return min(elapsed, limit), nil
		}
		time.Sleep(pause(elapsed))
	}
}

// Await polls for a change that a server makes in the background. It reports whether that came within a few seconds.
func Await(done func() (bool, error)) (bool, error) {
	const patience = 3 * time.Second
	for start := time.Now(); time.Since(start) < patience; time.Sleep(2 * time.Millisecond) {
		if came, err := done(); came || err != nil {
			return came, err
		}
	}
	return false, nil
}
