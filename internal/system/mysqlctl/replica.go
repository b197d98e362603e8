package mysqlctl

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/dbctl"
)

// A primary logs this statement, and its replicas apply it, although there is no such view or database.
// So it measures lag without a table of cachedrill's own, and with no right to the user's.
const (
	probeSchema = "cachedrill"
	lagProbeSQL = "DROP VIEW IF EXISTS " + probeSchema + ".cachedrill_lag_probe"
)

// replica is a dbctl.Replica. It acts on the one channel that follows the primary, and leaves any others alone.
type replica struct {
	dbctl.Link
	// found has that channel, and the server that it is on. It is nil until the channel has been found or pinned.
	found atomic.Pointer[control.ServerID]

	// changing is held while threads are stopped and started, since a pause and a delay can overlap.
	changing sync.Mutex
	// toRestart are the threads that a change of the delay may have left stopped.
	toRestart control.Threads
}

func (dialect) NewReplica(link dbctl.Link) dbctl.Replica {
	// An undo in a new process cannot know whether the run was killed between a STOP and its START.
	// Both threads ran before the fault, or it would have been refused.
	r := &replica{Link: link, toRestart: control.Threads{Receiver: true, Applier: true}}
	r.Commit = r.commit
	return r
}

func (r *replica) Identity() control.ServerID {
	id := r.Link.Identity()
	if found := r.found.Load(); found != nil {
		id.Channel = found.Channel
	}
	return id
}

func (r *replica) Pin(id control.ServerID) {
	r.Link.Pin(id)
	r.found.Store(&id)
}

var errNoChannel = errors.New("the replica no longer follows the primary")

// channel reads the state of the replica's link to the primary.
func (r *replica) channel() (channel, error) {
	channels, err := readChannels(r.Replica)
	// A server that has taken the replica's place must show anew that it follows the primary.
	if found := r.found.Load(); err == nil && (found == nil || !found.Same(r.Link.Identity())) {
		err = r.findChannel(channels)
	}
	if err != nil {
		return channel{}, err
	}
	at := slices.IndexFunc(channels, func(c channel) bool { return c.name == r.found.Load().Channel })
	if at < 0 {
		return channel{}, errNoChannel
	}
	return channels[at], nil
}

func (r *replica) findChannel(channels []channel) error {
	if len(channels) == 0 {
		return fmt.Errorf("database.%s is not a replica; point it at one that replicates from database.primary", r.Replica.Key)
	}
	var sources []string
	for _, c := range channels {
		follows, err := c.follows(r.Primary)
		switch {
		case err != nil:
			return err
		case follows:
			id := r.Link.Identity()
			id.Channel = c.name
			r.found.Store(&id)
			return nil
		case !c.running.Receiver && len(channels) == 1: // it may never have learnt who its source is
			return r.notReceiving(c)
		}
		sources = append(sources, c.sourceAddress)
	}
	return r.ofAnotherPrimary(strings.Join(sources, " and "))
}

func (r *replica) ofAnotherPrimary(source string) error {
	return fmt.Errorf("database.%s belongs to another primary, at %s; point it at a direct replica of database.primary, "+
		"or pick one with the step's replica", r.Replica.Key, source)
}

func (r *replica) notReceiving(c channel) error {
	id := r.Identity()
	id.Channel = c.name
	return fmt.Errorf("database.%s has stopped receiving from its primary; run there: %s", r.Replica.Key, id.ThreadsSQL("START", control.Threads{Receiver: true}))
}

// probe commits lagProbeSQL, and returns the primary's log as it was on either side.
func (r *replica) probe() (before, after binaryLog, err error) {
	before, err = readBinaryLog(r.Primary)
	if err == nil {
		err = r.Primary.Exec(lagProbeSQL)
	}
	if err == nil {
		after, err = readBinaryLog(r.Primary)
	}
	switch {
	case refusedWith(err, codeReadOnly):
		err = errors.New("database.primary is read-only; point it at the primary")
	case err == nil && after.end == before.end:
		err = errors.New("the primary does not log cachedrill's statement; end its DSN with a database that binlog_do_db and binlog_ignore_db let through")
	}
	return before, after, err
}

func (r *replica) commit() (applied func() (bool, error), err error) {
	before, after, err := r.probe()
	return func() (bool, error) {
		c, err := r.channel()
		return c.hasApplied(before, after), err
	}, err
}

func (r *replica) CanMeasure() error { return r.check(false) }
func (r *replica) CanPause() error   { return r.check(true) }
func (r *replica) CanDelay() error   { return r.check(true) }

// check tests the servers' roles and the user's privileges. With admin, those to change the replica are among them.
func (r *replica) check(admin bool) error {
	if r.Primary == nil || r.Replica == nil {
		return dbctl.ErrNeedsBoth
	}
	for _, s := range []*dbctl.Session{r.Primary, r.Replica} {
		switch sees, err := holds(s.Query, "PROCESS"); {
		case err != nil:
			return err
		case !sees:
			return lacksGrants(s, "see other users' sessions", admin)
		}
	}
	c, err := r.channel()
	switch {
	case refusedWith(err, codeNeedsPrivilege):
		return lacksGrants(r.Replica, "read the state of replication", admin)
	case err != nil:
		return err
	case !c.running.Receiver:
		return r.notReceiving(c)
	}
	_, after, err := r.probe()
	if refusedWith(err, codeNeedsPrivilege, codeTableDenied) {
		return lacksGrants(r.Primary, "measure lag", admin)
	}
	if err == nil {
		err = r.checkReceives(after.end)
	}
	if err != nil || !admin {
		return err
	}
	if c.stopsItself {
		return errors.New("it was started with UNTIL, which a fault would cancel; wait until it has stopped, and start it again")
	}
	return r.checkAdmin()
}

// checkReceives makes sure that the replica reads this primary's log, and not that of a stranger with the
// same server_id, as staging and production may have. Its position must reach the probe, and not pass the log's end.
func (r *replica) checkReceives(probe position) error {
	var c channel
	reached, err := dbctl.Await(func() (_ bool, err error) {
		c, err = r.channel()
		return c.received.reaches(probe), err
	})
	if err != nil {
		return err
	}
	log, err := readBinaryLog(r.Primary)
	switch {
	case err != nil:
		return err
	case !reached:
		return fmt.Errorf("database.%s has not received a commit from database.primary, so it is cut off or belongs to another primary, at %s; "+
			"look at its replica status", r.Replica.Key, c.sourceAddress)
	case !log.end.reaches(c.received):
		return r.ofAnotherPrimary(c.sourceAddress)
	default:
		return nil
	}
}

func (r *replica) checkAdmin() error {
	engine := r.Identity().Engine
	privileges := []string{adminPrivilege(engine)}
	version, err := variable(r.Replica, "version")
	if err != nil {
		return err
	}
	// MariaDB 11 took the finer privileges out of SUPER.
	if engine == control.MySQL || strings.HasPrefix(version, "10.") {
		privileges = append(privileges, "SUPER")
	}
	if may, err := holds(r.Replica.Query, privileges...); may || err != nil {
		return err
	}
	return lacksGrants(r.Replica, "stop and start replication", true)
}
