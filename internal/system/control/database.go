package control

import (
	"fmt"
	"strings"
	"time"
)

// QueryMark goes into each of cachedrill's own statements, so that db_qps leaves them out.
const QueryMark = "/* cachedrill:control */"

// Replica controls how far a database replica is behind its primary.
type Replica interface {
	// CanDelay checks the privileges for SetDelay and Lag without changing anything.
	CanDelay() error
	// Delay returns the setting in a form that SetDelay restores exactly.
	Delay() (Delay, error)
	// SetDelay and SetPaused succeed only once the replica has been read to be in that state.
	SetDelay(Delay) error
	SetPaused(bool) error
	// CanMeasure checks the privileges for Lag alone, and CanPause those for SetPaused too.
	CanMeasure() error
	CanPause() error
	Paused() (bool, error)
	// Lag commits something that changes no data on the primary, and measures how long
	// the replica takes to apply it. It gives up after limit, and returns limit.
	Lag(limit time.Duration) (time.Duration, error)
}

// ReplicaSet is a Replica that stands for the first of those which a profile lists.
type ReplicaSet interface {
	// Replicas has them all, in the profile's order. Each is a ReplicaServer.
	Replicas() []Replica
	// Together runs the tasks at once, and waits for them. A reading of lag takes as long as the lag, so they cannot take turns.
	Together(tasks []func())
	PrimaryActivity() (Activity, error)
}

// ReplicaServer is a Replica that is a real server. Its address may stand for
// several, so it talks only to the one that it has identified.
type ReplicaServer interface {
	Identity() ServerID
	// Pin makes every later call go to that server, or fail.
	Pin(ServerID)
	// AllowReplacement lets a server that has started since take this one's place, if this one is gone. Pin ends that.
	AllowReplacement()
	// BlocksCommits says why commits on the primary may wait for this replica if it is held back so, or "" if none does.
	BlocksCommits(Hold) (why string, err error)
	// Replay only reads, and needs no privilege beyond those of Lag.
	Replay() (Replay, error)
	// AppliesWithin is Lag, with a few queries in place of a precise reading.
	AppliesWithin(limit time.Duration) (bool, error)
	Activity() (Activity, error)
}

// Hold is a way to keep a replica behind.
type Hold int

// The holds of SetDelay and SetPaused.
const (
	ByDelay Hold = iota
	ByPause
)

// Replay is how a replica is set to apply commits.
type Replay struct {
	Promoted, Paused bool
	// Delay has no Override if the user may not see where the setting comes from.
	Delay Delay
}

// Activity is what a database server shows of its clients.
type Activity struct {
	// Connected is set if a client that is neither cachedrill nor a monitor has a session now.
	Connected bool
	// Scans counts the reads in the DSN's database, and Sessions the connections to it, cachedrill's included.
	// MySQL counts both for the whole server.
	Scans, Sessions int64
	// SessionsElsewhere counts the connections to the server's other databases.
	SessionsElsewhere int64
	// Standbys is how many replicas stream from it.
	Standbys int64
}

// UsedSince reports whether an application has a session, or has had brief ones.
// Neither count is enough alone: a health check connects and reads no table, and cachedrill reads tables on a session that it keeps.
func (a Activity) UsedSince(before Activity) bool {
	return a.Connected || a.Scans > before.Scans && a.Sessions > before.Sessions || a.SessionsElsewhere > before.SessionsElsewhere
}

// Delay is a replica's apply delay.
type Delay struct {
	Length time.Duration `json:"length"`
	// Override is false if Length comes from the server's own configuration.
	// Setting such a Delay removes the override instead of pinning Length.
	Override bool `json:"override"`
}

// ServerID tells one database server from the others of its cluster, by what any user may read.
type ServerID struct {
	Engine Engine `json:"engine,omitempty"`
	// Cluster is PostgreSQL's system identifier, which a primary shares with its replicas.
	Cluster string `json:"cluster"`
	// Name is what a MySQL or MariaDB server calls itself. It outlasts a restart.
	Name string `json:"name,omitempty"`
	// Channel is the one on which such a replica follows the profile's primary. The default channel has no name.
	Channel string `json:"channel,omitempty"`
	// Address is the server's own, and not that of a balancer in front of it.
	Address string `json:"address"`
	// Slot is the replication slot that it streams from, if any.
	Slot string `json:"slot,omitempty"`
	// Started is when its process began, and Seen when it was identified, both by its own clock.
	Started time.Time `json:"started"`
	Seen    time.Time `json:"seen"`
}

// Known is false for a server that only speaks the protocol, and does not say who it is.
func (id ServerID) Known() bool { return id.Name != "" || !id.Started.IsZero() }

// Same reports whether other is surely this server: it has its name or, without names, has not restarted since.
// The address is left out, since one server can have several.
func (id ServerID) Same(other ServerID) bool {
	if id.Name != "" || other.Name != "" {
		return id.Name == other.Name
	}
	return id.Cluster == other.Cluster && id.Started.Equal(other.Started)
}

// Precedes reports whether other is a server of the same cluster that has started since this one was seen.
func (id ServerID) Precedes(other ServerID) bool {
	return id.Cluster == other.Cluster && other.Started.After(id.Seen)
}

// RestartedAs reports whether other could be this server after a restart.
//
// An address is not enough: two replicas that each sit behind a pooler of their own both
// say 127.0.0.1:5432. But a server that was already up when this one was seen is not this one.
func (id ServerID) RestartedAs(other ServerID) bool {
	switch {
	case id.Name != "":
		return id.Name == other.Name
	case !id.Precedes(other):
		return false
	case id.Slot != "" && other.Slot != "":
		// A container may come back at another address, and keeps its slot.
		return id.Slot == other.Slot
	default:
		return id.Address == other.Address
	}
}

// String gives a person enough to find the server.
func (id ServerID) String() string {
	if id.Name != "" {
		return fmt.Sprintf("%s (%s)", id.Address, strings.TrimSuffix(id.Name, " on "+id.Address))
	}
	slot := ""
	if id.Slot != "" {
		slot = "slot " + id.Slot + ", "
	}
	return fmt.Sprintf("%s (%ssystem identifier %s, started %s)", id.Address, slot, id.Cluster, id.Started.UTC().Format(time.RFC3339))
}

// ReplicaKey is the key, in a profile's database block, of the replica at a place in a list of so many.
func ReplicaKey(place, of int) string {
	if of == 1 {
		return "replica"
	}
	return fmt.Sprintf("replica.%d", place)
}
