package fault

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// replicaFault is what the faults on a database replica share.
type replicaFault struct {
	replica control.Replica
	// server is nil for the shop's model, and where the user's commands choose the server.
	server control.ReplicaServer
	// mayBlock is set if the step accepts that commits on the primary wait for the replica.
	mayBlock bool
	armed    replicaID
	// delegated is set if the settings are not ours to read or restore.
	delegated bool
	// ownedByShop is set for the reference shop's replica, which it reads unless a defence has it not.
	ownedByShop bool
	// before is each server's activity when use first looked.
	before atomic.Pointer[[]control.Activity]
}

func newReplicaFault(s Step, system control.System) *replicaFault {
	r := &replicaFault{replica: system.Replica, mayBlock: s.BlocksCommits, delegated: s.delegated(), ownedByShop: system.ShopDatabase != nil}
	if !s.delegated() {
		r.server, _ = system.Replica.(control.ReplicaServer)
	}
	return r
}

func (r *replicaFault) parts() []string { return []string{"the replica"} }

func (r *replicaFault) scope() control.Scope {
	if r.server == nil {
		return control.Scope{}
	}
	return control.Scope{Servers: []string{"the replica " + r.server.Identity().String()}}
}

// identify is for arm. The injection and its undo both go to the server that it names, also from another process.
func (r *replicaFault) identify() replicaID {
	if r.server != nil {
		r.armed = replicaID{new(r.server.Identity())}
	}
	return r.armed
}

// checkCommits is repeated just before the injection, since a failover manager changes which standbys are synchronous.
func (r *replicaFault) checkCommits() error {
	if r.server == nil || r.mayBlock {
		return nil
	}
	switch why, err := r.server.BlocksCommits(); {
	case err != nil:
		return fmt.Errorf("cannot tell whether the replica is synchronous: %w", err)
	case why != "":
		return permanentError{errors.New("the fault could block other clients' commits: " + why +
			"; point database.replica at an asynchronous replica, or add blocks_commits: true to the step")}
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

// use accepts an application that reads the primary and no replica at all: that is a
// defence against lag, and the drill is how to show that it works.
func (r *replicaFault) use(bool) (string, error) {
	const primary, replica = 0, 1
	server, isServer := r.replica.(control.ReplicaServer)
	if !isServer || r.ownedByShop {
		return "", nil
	}
	now, err := server.Activity()
	if err != nil {
		return "", fmt.Errorf("cannot read the database's activity: %w", err)
	}
	r.before.CompareAndSwap(nil, &now)
	before := *r.before.Load()
	var used []int
	var standbys, asked int64
	for i := range min(len(now), len(before)) {
		standbys, asked = standbys+max(now[i].Standbys, before[i].Standbys), int64(i)
		if now[i].UsedSince(before[i]) {
			used = append(used, i)
		}
	}
	switch {
	case slices.Contains(used, replica):
		return "", nil
	case slices.ContainsFunc(used, func(i int) bool { return i > replica }):
		return "", unused("the application connected only to another replica; put one that it reads first in database.replica")
	case standbys > asked:
		return "", unused("the application never connected to this replica, and there are others; list them all in database.replica, first one that it reads")
	case slices.Contains(used, primary):
		return "the application used only the primary", nil
	default:
		return "", unused("the application never connected to the replica or to its primary; point database.primary and database.replica at the ones that it uses")
	}
}

// preflight is checkCommits, under the key that would allow the step.
func (r *replicaFault) preflight() error { return problem.Under("blocks_commits", r.checkCommits()) }

// replicaID is the part of an undo that names its replica. Without one, as in an older journal, any that answers is taken.
type replicaID struct {
	Server *control.ServerID `json:"replica,omitempty"`
}

// pin sends every later call to that server.
func (id replicaID) pin(replica control.Replica) {
	if server, isServer := replica.(control.ReplicaServer); isServer && id.Server != nil {
		server.Pin(*id.Server)
	}
}

func (id replicaID) onReplica() string {
	if id.Server == nil {
		return "on the replica"
	}
	return "on the replica " + id.Server.String()
}
