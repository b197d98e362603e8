package fault

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

var killShardKind = kind{
	name:     "kill-shard",
	needs:    Resources{Cache: true, Processes: true},
	evicts:   true,
	effects:  ReplacesNode,
	undo:     savedAs[restartShard]("restart_shard"),
	fill:     fillShard,
	validate: func(s Step, _ time.Duration) error { return validateOneShard(s, "kill") },
	prepare: func(s Step, system control.System) (fault, error) {
		shards, err := resolveShards(s, system)
		if err != nil {
			return nil, err
		}
		own := !s.delegated() && !s.RestartsItself
		switch nodes, addressed := system.Cache.(control.CacheNodes); {
		case s.RestartsItself && !s.delegated() && (system.Processes != nil || !addressed):
			return nil, problem.At("restarts_itself", "cachedrill restarts the shop's servers itself; remove this key")
		case addressed && !own:
			return prepareKillServer(s, system, nodes, shards[0])
		default:
			radius, err := newBlastRadius(s, system, shards, control.LosesEverything)
			return &killShard{blastRadius: radius, shardUse: newShardUse(system, shards), shard: shards[0], returnsEmpty: own}, err
		}
	},
}

// killShard ends a shard's primary, and later brings it back empty. A replica may take over meanwhile.
type killShard struct {
	blastRadius
	shardUse
	shard int
	// victim is the zero Node if the cache does not tell its servers apart.
	victim control.Node
	// returnsEmpty is set if cachedrill restarts it.
	returnsEmpty bool
	// healthy is how many servers the shard had beforehand, if cachedrill restarts it.
	healthy int
}

func (k *killShard) asked() string       { return shardName(k.shard) + " dead" }
func (k *killShard) variables() []string { return shardVariables(k.shard, "") }

func (k *killShard) arm() (_ undoAction, err error) {
	if nodes, addressed := k.system.Cache.(control.CacheNodes); addressed && k.returnsEmpty {
		k.healthy, err = nodes.Healthy(k.shard)
		if err == nil {
			k.victim, err = nodes.Primary(k.shard)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot look at shard %d: %w", k.shard, err)
		}
	}
	return restartShard{k.shard}, plant(k.system.Cache, k.shard, k.marker)
}

func (k *killShard) inject() error { return k.system.Processes.Kill(k.shard) }

func (k *killShard) confirm() (string, error) {
	// One failure could be a broken connection to a living server.
	for range 2 {
		if _, err := k.system.Cache.Planted(k.shard, k.marker); err == nil {
			return shardName(k.shard) + " answering reads", fmt.Errorf("shard %d still answers reads", k.shard)
		}
	}
	return shardName(k.shard) + " failing reads", nil
}

// inForce looks at the killed server where it can, since the shard answers again as soon as a replica takes over.
func (k *killShard) inForce(time.Duration) error {
	if nodes, addressed := k.system.Cache.(control.CacheNodes); addressed {
		if now, err := nodes.Node(k.victim.Address); err == nil && now.RunID != k.victim.RunID {
			return gone("%s has been restarted", now.Address)
		}
	} else if _, err := k.system.Cache.Planted(k.shard, k.marker); err == nil {
		return gone("shard %d answers reads again", k.shard)
	}
	return nil
}

func (k *killShard) recovered() error {
	switch there, err := k.system.Cache.Planted(k.shard, k.marker); {
	case err != nil:
		return fmt.Errorf("shard %d still fails reads: %w", k.shard, err)
	case k.healthy > 1:
		return k.atFullStrength(k.system.Cache.(control.CacheNodes), k.shard, k.healthy)
	case there && k.returnsEmpty:
		return permanentError{fmt.Errorf("shard %d did not return empty", k.shard)}
	default:
		return nil
	}
}

// killServer is kill-shard on a server that something else brings back. It may return
// before the first probe, with or without its data, or find that a replica has taken over.
type killServer struct {
	blastRadius
	shardUse
	nodes  control.CacheNodes
	shard  int
	victim control.Node
	// healthy is how many servers the shard had beforehand.
	healthy int
	// killed is set once there is a reason for another server to answer at the victim's address.
	killed   atomic.Bool
	returned atomic.Pointer[string]
}

func prepareKillServer(s Step, system control.System, nodes control.CacheNodes, shard int) (fault, error) {
	victim, err := primaryOf(nodes, shard)
	if err != nil {
		return nil, err
	}
	if !s.delegated() {
		if err := nodes.CanShutDown(victim.Address); err != nil {
			return nil, problem.At("type", "cannot shut shard %d down: %v", shard, err)
		}
	}
	radius, err := newBlastRadius(s, system, []int{shard}, control.LosesEverything)
	return &killServer{blastRadius: radius, shardUse: newShardUse(system, []int{shard}), nodes: nodes, shard: shard, victim: victim}, err
}

func (k *killServer) asked() string       { return shardName(k.shard) + " dead" }
func (k *killServer) variables() []string { return shardVariables(k.shard, k.victim.Address) }

func (k *killServer) arm() (_ undoAction, err error) {
	if err := k.recheck(); err != nil {
		return nil, err
	}
	k.healthy, err = k.nodes.Healthy(k.shard)
	if err == nil {
		k.victim, err = k.nodes.Primary(k.shard)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot look at shard %d: %w", k.shard, err)
	}
	return nil, plant(k.system.Cache, k.shard, k.marker)
}

func (k *killServer) inject() error {
	if err := k.lastCheck(); err != nil {
		return err
	}
	err := k.nodes.ShutDown(k.victim.Address)
	k.killed.Store(err == nil)
	return err
}

func (k *killServer) confirm() (string, error) {
	measured, err := k.seenDead()
	if err == nil {
		k.killed.Store(true)
	}
	return measured, err
}

func (k *killServer) seenDead() (string, error) {
	name := shardName(k.shard)
	// One failure could be a broken connection to a living server.
	for range 2 {
		switch now, err := k.nodes.Node(k.victim.Address); {
		case err != nil:
		case now.RunID != k.victim.RunID:
			return name + " restarted", nil
		default:
			return name + " answering reads", fmt.Errorf("shard %d still answers, and %s has not restarted", k.shard, now.Address)
		}
	}
	switch now, err := k.nodes.Primary(k.shard); {
	case err != nil:
		return name + " failing reads", nil
	case now.Address == k.victim.Address && now.RunID == k.victim.RunID:
		return name + " answering reads", fmt.Errorf("shard %d still answers reads", k.shard)
	default:
		return name + " lost its primary", nil
	}
}

// inForce allows for an address that moves to the promoted replica, as a managed service's does. That one was up before the kill.
func (k *killServer) inForce(elapsed time.Duration) error {
	switch now, err := k.nodes.Node(k.victim.Address); {
	case err != nil:
		return nil
	case now.RunID == k.victim.RunID:
		return gone("%s answers again", now.Address)
	case now.Uptime <= elapsed+time.Second:
		return gone("%s has been restarted", now.Address)
	default:
		return nil
	}
}

func (k *killServer) recovered() error {
	if identities, ok := k.system.Cache.(control.CacheIdentities); ok && k.killed.Load() {
		identities.Reidentify(k.victim.Address)
	}
	kept, err := k.system.Cache.Planted(k.shard, k.marker)
	if err != nil {
		return fmt.Errorf("shard %d still fails reads: %w", k.shard, err)
	}
	if err := k.atFullStrength(k.nodes, k.shard, k.healthy); err != nil {
		return err
	}
	now, err := k.nodes.Primary(k.shard)
	if err != nil {
		return fmt.Errorf("shard %d fails reads again: %w", k.shard, err)
	}
	how := "came back empty"
	switch {
	case now.Address != k.victim.Address && kept:
		how = now.Address + " took over with its data"
	case now.Address != k.victim.Address:
		how = now.Address + " took over without its latest writes"
	case now.RunID == k.victim.RunID:
		how = "the same process still serves it"
	case kept:
		how = "came back with its data"
	case now.Loaded > 0:
		how = fmt.Sprintf("came back with older data from disk (entries: %s)", units.Count(now.Loaded))
	}
	k.returned.Store(&how)
	return nil
}

func (k *killServer) howRecovered() string {
	if how := k.returned.Load(); how != nil {
		return *how
	}
	return ""
}

// restartShard undoes kill-shard on a server that cachedrill started.
type restartShard struct {
	Shard int `json:"restart_shard"`
}

func (restartShard) needs() Resources { return Resources{Processes: true} }

func (u restartShard) apply(system control.System) error { return system.Processes.Restart(u.Shard) }

func (u restartShard) byHand() string {
	return fmt.Sprintf("nothing to run: shard %d belongs to a temporary cluster that cachedrill removes when it exits", u.Shard)
}
