package control

import (
	"fmt"
	"strings"
	"time"
)

// Engine is a kind of database server. A journal holds it, so that an undo can be worded without a connection.
type Engine string

// PostgreSQL is the zero Engine, since journals that name none are its.
const (
	PostgreSQL Engine = ""
	MariaDB    Engine = "mariadb"
	MySQL      Engine = "mysql"
)

// DelaySetting is the engine's name for a replica's apply delay.
func (e Engine) DelaySetting() string {
	switch e {
	case MariaDB:
		return "MASTER_DELAY"
	case MySQL:
		return "SOURCE_DELAY"
	default:
		return "recovery_min_apply_delay"
	}
}

// DelayStep is the unit in which the engine sets and times a delay, or 0 if that is too fine to matter.
func (e Engine) DelayStep() time.Duration {
	if e == PostgreSQL {
		return 0
	}
	return time.Second
}

// Threads are those of a MySQL or MariaDB replica. One receives the primary's commits, and the other applies them.
type Threads struct{ Receiver, Applier bool }

// ThreadsSQL is the statement that does START or STOP to some threads of a MySQL or MariaDB replica's channel.
func (id ServerID) ThreadsSQL(verb string, threads Threads) string {
	which := ""
	switch threads {
	case Threads{Receiver: true}:
		which = " IO_THREAD"
	case Threads{Applier: true}:
		which = " SQL_THREAD"
	}
	if id.Engine == MariaDB {
		return verb + " SLAVE " + id.quotedChannel() + which
	}
	return verb + " REPLICA" + which + " FOR CHANNEL " + id.quotedChannel()
}

// StoppedForDelay are the threads that must stand still while a MySQL or MariaDB replica's delay is changed.
func (id ServerID) StoppedForDelay() Threads {
	return Threads{Receiver: id.Engine == MariaDB, Applier: true}
}

// DelaySQL is the statement that changes the replica's delay.
func (id ServerID) DelaySQL(delay Delay) string {
	switch {
	case id.Engine == MariaDB:
		return fmt.Sprintf("CHANGE MASTER %s TO MASTER_DELAY = %d", id.quotedChannel(), delay.Length/time.Second)
	case id.Engine == MySQL:
		return fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_DELAY = %d FOR CHANNEL %s", delay.Length/time.Second, id.quotedChannel())
	case delay.Override:
		return fmt.Sprintf("ALTER SYSTEM SET recovery_min_apply_delay = '%dms'", delay.Length.Milliseconds())
	default:
		return "ALTER SYSTEM RESET recovery_min_apply_delay"
	}
}

// DelayByHand is all that a person runs to put a delay in force.
func (id ServerID) DelayByHand(delay Delay) string {
	if id.Engine == PostgreSQL {
		return id.DelaySQL(delay) + "; SELECT pg_reload_conf();"
	}
	threads := id.StoppedForDelay()
	return id.ThreadsSQL("STOP", threads) + "; " + id.DelaySQL(delay) + "; " + id.ThreadsSQL("START", threads) + ";"
}

// ResumeByHand is what a person runs to end a pause.
func (id ServerID) ResumeByHand() string {
	if id.Engine == PostgreSQL {
		return "SELECT pg_wal_replay_resume()"
	}
	return id.ThreadsSQL("START", Threads{Applier: true})
}

func (id ServerID) quotedChannel() string {
	return "'" + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(id.Channel) + "'"
}
