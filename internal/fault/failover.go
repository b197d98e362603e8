package fault

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

var failoverKind = kind{
	name:     "failover",
	needs:    Resources{Cache: true},
	settles:  true,
	effects:  ReplacesNode,
	undo:     savedAs[reinstatePrimary]("cache", "reinstate"),
	fill:     fillShard,
	validate: func(s Step, _ time.Duration) error { return validateShard(s) },
	prepare: func(s Step, system control.System) (fault, error) {
		roles, shards, err := capableShards[control.CacheFailover](s, system)
		if err != nil {
			return nil, err
		}
		if len(shards) > 1 {
			return nil, validateOneShard(s, "fail over")
		}
		f := &failover{shardUse: newShardUse(system, shards), roles: roles, shard: shards[0]}
		f.leader, err = roles.Leader(f.shard)
		if err != nil && s.delegated() {
			if endpoint, err := prepareEndpointFailover(s, system, roles, f.shard); endpoint != nil || err != nil {
				return endpoint, err
			}
		}
		if err == nil && !s.delegated() {
			err = roles.CanFailOver(f.shard)
		}
		if err != nil {
			return nil, problem.At("type", "cannot fail shard %d over: %v", f.shard, err)
		}
		// A cluster holds writes back until the replica has them all. Sentinel does not
		// stop the old primary, and what that takes meanwhile is thrown away.
		loss := control.LosesNothing
		if f.leader.Service != "" {
			loss = control.LosesEverything
		}
		f.blastRadius, err = newBlastRadius(s, system, shards, loss)
		f.replicas = true
		return f, err
	},
}

// failover has a replica take over from a living primary, which later gets its role back.
type failover struct {
	blastRadius
	shardUse
	roles   control.CacheFailover
	shard   int
	leader  control.Leader
	healthy int
}

func (f *failover) asked() string       { return "a new primary for " + shardName(f.shard) }
func (f *failover) variables() []string { return shardVariables(f.shard, f.leader.Address) }

func (f *failover) arm() (_ undoAction, err error) {
	if err := f.recheck(); err != nil {
		return nil, err
	}
	f.healthy, err = f.roles.Healthy(f.shard)
	if err == nil {
		f.leader, err = f.roles.Leader(f.shard)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot fail shard %d over: %w", f.shard, err)
	}
	var undo reinstatePrimary
	undo.Cache.Primary = f.leader
	return undo, f.takesWrites(f.shard)
}

func (f *failover) inject() error {
	if err := f.lastCheck(); err != nil {
		return err
	}
	return f.roles.FailOver(f.shard)
}

func (f *failover) confirm() (string, error) {
	now, err := f.roles.Primary(f.shard)
	if err != nil {
		return "no primary", fmt.Errorf("shard %d fails reads: %w", f.shard, err)
	}
	if now.Address == f.leader.Address {
		return "the same primary", fmt.Errorf("%s is still the primary of shard %d", now.Address, f.shard)
	}
	return fmt.Sprintf("%s took over from %s", now.Address, f.leader.Address), f.takesWrites(f.shard)
}

// inForce holds for as long as the old primary has not got its role back. Under Sentinel it goes on
// calling itself a primary for some seconds, so its own word is not enough.
func (f *failover) inForce(time.Duration) error {
	if old, err := f.roles.Node(f.leader.Address); err != nil || old.Replica {
		return nil
	}
	now, err := f.roles.Primary(f.shard)
	if err == nil && now.Address == f.leader.Address {
		return gone("%s is the primary again", now.Address)
	}
	return err
}

// recovered leaves the roles to the undo: a managed service does not hand them back.
func (f *failover) recovered() error {
	return f.atFullStrength(f.roles, f.shard, f.healthy)
}

// reinstatePrimary undoes failover.
type reinstatePrimary struct {
	Cache struct {
		Primary control.Leader `json:"reinstate"`
	} `json:"cache"`
}

func (reinstatePrimary) needs() Resources { return Resources{Cache: true} }

func (u reinstatePrimary) apply(system control.System) error {
	roles, failsOver := system.Cache.(control.CacheFailover)
	if !failsOver {
		return errOtherCache
	}
	return roles.Reinstate(u.Cache.Primary)
}

func (u reinstatePrimary) byHand() string {
	switch primary := u.Cache.Primary; {
	case primary.Service == "":
		return fmt.Sprintf("if %s is a replica, run CLUSTER FAILOVER on it", primary.Address)
	case primary.Priority == "":
		return fmt.Sprintf("if %s is a replica, run SENTINEL FAILOVER %s on a Sentinel", primary.Address, primary.Service)
	default:
		return fmt.Sprintf("if %s is a replica, run CONFIG SET replica-priority 1 on it, and ten seconds later SENTINEL FAILOVER %s on a Sentinel; "+
			"in any case, end with CONFIG SET replica-priority %s and CONFIG REWRITE on %[1]s", primary.Address, primary.Service, primary.Priority)
	}
}
