package fault

import (
	"errors"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// replicaFault is what the faults on one database replica share.
type replicaFault struct {
	replica control.Replica
	// place is its place in the profile's list, and name what messages call it.
	place int
	name  string
	// server is nil for the shop's model, and where the user's commands choose the server.
	server control.ReplicaServer
	hold   control.Hold
	// mayBlock is set if the step accepts that commits on the primary wait for the replica.
	mayBlock bool
	armed    replicaID
	// delegated is set if the settings are not ours to read or restore.
	delegated bool
}

// identityOf is zero for the shop's model, which then stands for PostgreSQL.
func identityOf(replica control.Replica) control.ServerID {
	if server, isServer := replica.(control.ReplicaServer); isServer {
		return server.Identity()
	}
	return control.ServerID{}
}

// identify is for arm. The injection and its undo both go to the server that it names, also from another process.
func (r *replicaFault) identify() replicaID {
	r.armed = replicaID{Place: r.place}
	if r.server != nil {
		r.armed.Server = new(r.server.Identity())
	}
	return r.armed
}

// checkCommits is repeated just before the injection, since a failover manager changes which standbys are synchronous.
func (r *replicaFault) checkCommits() error {
	if r.server == nil || r.mayBlock {
		return nil
	}
	switch why, err := r.server.BlocksCommits(r.hold); {
	case err != nil:
		return fmt.Errorf("cannot tell whether the replica is synchronous: %w", err)
	case why != "":
		return permanentError{errors.New("the fault could block other clients' commits: " + why +
			"; pick an asynchronous replica with the step's replica or in database.replica, or add blocks_commits: true to the step")}
	default:
		return nil
	}
}

// replayOf reads how a replica is set.
func replayOf(replica control.Replica) (replay control.Replay, err error) {
	if server, isServer := replica.(control.ReplicaServer); isServer {
		return server.Replay()
	}
	replay.Delay, err = replica.Delay()
	if err == nil {
		replay.Paused, err = replica.Paused()
	}
	return replay, err
}

// holdsBack is inForce for a fault under which no commit is applied within limit. A fault of cachedrill's own is
// told by its setting, which costs the primary no commit: changed says how that is no longer the fault's, or "".
func (r *replicaFault) holdsBack(limit time.Duration, changed func(control.Replay) string) error {
	replay, err := replayOf(r.replica)
	switch {
	case err != nil:
		return fmt.Errorf("cannot look at the replica: %w", err)
	case replay.Promoted:
		return gone("the replica has been promoted")
	case !r.delegated && changed(replay) != "":
		return gone("%s", changed(replay))
	case !r.delegated:
		return nil
	}
	var applies bool
	if server, isServer := r.replica.(control.ReplicaServer); isServer {
		applies, err = server.AppliesWithin(limit)
	} else {
		var lag time.Duration
		lag, err = r.replica.Lag(limit)
		applies = err == nil && lag < limit
	}
	if applies {
		return gone("the replica applies commits within %s again", units.Duration(limit))
	}
	return err
}

// preflight is checkCommits, under the key that would allow the step.
func (r *replicaFault) preflight() error { return problem.Under("blocks_commits", r.checkCommits()) }

// replicaID is the part of an undo that names its replica. Without one, as in an older journal, any that answers is taken.
type replicaID struct {
	Server *control.ServerID `json:"replica,omitempty"`
	// Place is the replica's in the profile's list.
	Place int `json:"place,omitempty"`
}

// pin sends every later call to that server.
func (id replicaID) pin(replica control.Replica) {
	if server, isServer := replica.(control.ReplicaServer); isServer && id.Server != nil {
		server.Pin(*id.Server)
	}
}

func (id replicaID) id() replicaID { return id }

// server is zero if the undo names none.
func (id replicaID) server() control.ServerID {
	if id.Server == nil {
		return control.ServerID{}
	}
	return *id.Server
}

func (id replicaID) onReplica() string {
	if id.Server == nil {
		return "on the replica"
	}
	return "on the replica " + id.Server.String()
}
