package fault

import (
	"errors"
	"fmt"

	"github.com/cachedrill/cachedrill/internal/base/problem"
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
}

func newReplicaFault(s Step, system control.System) replicaFault {
	r := replicaFault{replica: system.Replica, mayBlock: s.BlocksCommits}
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
