package fault

import (
	"errors"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

var cutReplicasKind = kind{
	name:        "cut-replicas",
	needs:       Resources{Cache: true, Shop: true},
	effects:     StopsCacheReplica,
	withoutShop: "use exec with a command that holds your cache's replica back",
	undo:        savedAs[joinReplicas]("join_replicas"),
	fill:        fillShard,
	validate: func(s Step, length time.Duration) error {
		switch {
		case s.delegated():
			return problem.At("type", "only cachedrill can cut off the reference shop's replicas; remove run and observe, or use exec")
		case length < 4*stuckAfter:
			return problem.At("for", "a cut of %s cannot be told from a busy moment; make it 2s or longer", units.Duration(length))
		default:
			return validateOneShard(s, "cut off from its replicas")
		}
	},
	prepare: func(s Step, system control.System) (fault, error) {
		shards, err := resolveShards(s, system)
		if err != nil {
			return nil, err
		}
		if system.ShopReplicas == nil {
			return nil, problem.At("type", "the shop's cache has no replicas; set shop.cache.replicas")
		}
		return &cutReplicas{system: system, replicas: system.ShopReplicas, shard: shards[0]}, nil
	},
}

// cutReplicas leaves a shard's replicas behind, so that a kill-shard meanwhile loses acknowledged writes.
type cutReplicas struct {
	system   control.System
	replicas control.ShopReplicas
	shard    int
	// primary is the server whose replicas are cut off.
	primary control.Node
}

func (c *cutReplicas) parts() []string         { return []string{"the replicas of " + shardName(c.shard)} }
func (c *cutReplicas) asked() string           { return c.parts()[0] + " cut off" }
func (c *cutReplicas) leadTime() time.Duration { return defaultLeadTime }
func (c *cutReplicas) arm() (undoAction, error) {
	c.primary, _ = c.primaryNow() // without it, the fault is only confirmed once
	return joinReplicas{c.shard}, c.recovered()
}

func (c *cutReplicas) inject() error { return c.replicas.CutReplicas(c.shard, true) }

func (c *cutReplicas) scope() control.Scope {
	return control.Scope{Servers: serversOf(c.system, []int{c.shard}, true)}
}

func (c *cutReplicas) confirm() (string, error) {
	switch reached, err := c.replicas.Replicates(c.shard, stuckAfter); {
	case err != nil:
		return "", fmt.Errorf("cannot write to shard %d: %w", c.shard, err)
	case reached:
		return "writes replicated", errors.New("a replica still receives writes")
	default:
		return "no write replicated in " + units.Duration(stuckAfter), nil
	}
}

func (c *cutReplicas) primaryNow() (control.Node, error) {
	nodes, addressed := c.system.Cache.(control.CacheNodes)
	if !addressed {
		return control.Node{}, errOtherCache
	}
	return nodes.Primary(c.shard)
}

// inForce has nothing to look for once the primary is gone: the cut has then lost the writes that it was to lose.
func (c *cutReplicas) inForce(time.Duration) error {
	const wait = 100 * time.Millisecond
	if reached, _ := c.replicas.Replicates(c.shard, wait); !reached {
		return nil
	}
	if now, err := c.primaryNow(); err != nil || now.Address != c.primary.Address || now.RunID != c.primary.RunID {
		return nil
	}
	return gone("a replica receives writes again")
}

// restBetweenProbes is long, because each probe is a write.
func (c *cutReplicas) restBetweenProbes() time.Duration { return time.Second }

func (c *cutReplicas) recovered() error {
	switch reached, err := c.replicas.Replicates(c.shard, stuckAfter); {
	case err != nil:
		return fmt.Errorf("cannot write to shard %d: %w", c.shard, err)
	case !reached:
		return fmt.Errorf("no replica of shard %d receives writes", c.shard)
	default:
		return nil
	}
}

// joinReplicas undoes cut-replicas.
type joinReplicas struct {
	Shard int `json:"join_replicas"`
}

func (joinReplicas) needs() Resources { return Resources{Shop: true} }

func (u joinReplicas) apply(system control.System) error {
	if system.ShopReplicas == nil {
		return nil
	}
	return system.ShopReplicas.CutReplicas(u.Shard, false)
}

func (joinReplicas) byHand() string {
	return "nothing to run: the replicas belong to the reference shop, which ends with cachedrill"
}
