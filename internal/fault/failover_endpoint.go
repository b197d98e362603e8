package fault

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// endpointFailover is a failover behind an address that follows the primary, as a managed
// service's does. The address stays, so only the run_id shows that another server has taken over.
type endpointFailover struct {
	blastRadius
	shardUse
	nodes      control.CacheNodes
	identities control.CacheIdentities
	shard      int
	old        control.Node
}

// prepareEndpointFailover returns nil if the shard is not behind such an address.
func prepareEndpointFailover(s Step, system control.System, nodes control.CacheNodes, shard int) (fault, error) {
	identities, identifies := system.Cache.(control.CacheIdentities)
	old, err := nodes.Primary(shard)
	if !identifies || err != nil || old.Identity.NodeID != "" {
		return nil, nil
	}
	if old.RunID == "" {
		return nil, problem.At("type", "%s gives no run_id, so nothing would show that another server took over; add a check command that does", old.Address)
	}
	f := &endpointFailover{shardUse: newShardUse(system, []int{shard}), nodes: nodes, identities: identities, shard: shard, old: old}
	const connections = 8
	for range connections {
		now, err := f.reconnect()
		if err != nil {
			return nil, problem.At("type", "cannot look at shard %d: %v", shard, err)
		}
		if now.RunID != old.RunID {
			return nil, problem.At("type", "%s leads to several servers, so a new run_id would show nothing; give cache.url the primary's endpoint, or add a check command", old.Address)
		}
	}
	f.blastRadius, err = newBlastRadius(s, system, []int{shard}, control.LosesNothing)
	return f, err
}

// reconnect asks who answers now. An open connection may stay with the old primary long after the address has moved.
func (f *endpointFailover) reconnect() (control.Node, error) {
	f.identities.Reidentify(f.old.Address)
	return f.nodes.Primary(f.shard)
}

func (f *endpointFailover) asked() string       { return "a new primary behind " + f.old.Address }
func (f *endpointFailover) variables() []string { return shardVariables(f.shard, f.old.Address) }

// probeEvery is long, since each probe opens a connection and a managed failover takes minutes.
func (f *endpointFailover) probeEvery() time.Duration { return 250 * time.Millisecond }

func (f *endpointFailover) arm() (undoAction, error) {
	now, err := f.nodes.Primary(f.shard)
	if err != nil {
		return nil, fmt.Errorf("cannot look at shard %d: %w", f.shard, err)
	}
	f.old = now
	return nil, f.takesWrites(f.shard)
}

func (f *endpointFailover) inject() error { return errOnlyByCommand }

func (f *endpointFailover) confirm() (string, error) {
	switch now, err := f.reconnect(); {
	case err != nil:
		return "no primary", fmt.Errorf("shard %d fails reads: %w", f.shard, err)
	case now.RunID == f.old.RunID:
		return "the same primary", fmt.Errorf("%s still leads to run_id %s", now.Address, now.RunID)
	case now.Replica:
		return "no primary", fmt.Errorf("%s leads to a replica", now.Address)
	default:
		return fmt.Sprintf("run_id %.8s took over from %.8s", now.RunID, f.old.RunID), f.takesWrites(f.shard)
	}
}

func (f *endpointFailover) inForce(time.Duration) error {
	now, err := f.reconnect()
	if err == nil && now.RunID == f.old.RunID {
		return gone("%s leads to the old primary again", now.Address)
	}
	return err
}

// recovered leaves the server that answers identified, for the steps that follow.
func (f *endpointFailover) recovered() error {
	if _, err := f.reconnect(); err != nil {
		return fmt.Errorf("shard %d still fails reads: %w", f.shard, err)
	}
	return f.takesWrites(f.shard)
}
