package stack

import (
	"context"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/shop/stack/valkeycache"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
)

const (
	// fewestVoters is the smallest cluster in which a majority of the primaries outlives one of them.
	fewestVoters = 3
	// fewestShardEntries is where a server's buffers, which share its maxmemory, start to outweigh its entries.
	fewestShardEntries = 250
)

// checkLocalCache refuses what only the models can do.
func checkLocalCache(config shop.CacheConfig) error {
	const useModels = "or use --stack embedded or simulate"
	var usual shop.CacheConfig
	usual.SetDefaults()
	var problems problem.List
	if config.Policy == shop.ExactLRU {
		problems.Addf("policy", "Valkey has no %s, as it only samples its keys; write %s, %s", shop.ExactLRU, shop.AllKeysLRU, useModels)
	}
	if config.MaxOps != 0 {
		problems.Addf("max_ops", "a real server's ceiling comes from the machine and cannot be set; remove this key, %s", useModels)
	}
	if config.ReplicaLag != usual.ReplicaLag {
		problems.Addf("replica_lag", "a real replica's lag cannot be set; remove this key, %s", useModels)
	}
	if config.FailoverTime != usual.FailoverTime {
		problems.Addf("failover_time", "the local cluster holds its own elections; remove this key, %s", useModels)
	}
	if config.RejoinTime != usual.RejoinTime {
		problems.Addf("rejoin_time", "a real node takes its own time; remove this key, %s", useModels)
	}
	if config.Replicas > 0 && config.Shards < fewestVoters {
		problems.Addf("replicas", "a real replica needs the votes of most primaries to take over; write shards: %d or more, %s", fewestVoters, useModels)
	}
	if fewest := int64(config.Shards) * fewestShardEntries; config.MaxEntries != 0 && config.MaxEntries < fewest {
		problems.Addf("max_entries", "maxmemory cannot hold a real server to so few entries; write at least %s (%d a shard), %s",
			units.Count(fewest), fewestShardEntries, useModels)
	}
	return problems.Err()
}

func (s *Stack) startCache(ctx context.Context, o Options) (*valkeycache.Cache, error) {
	config := o.Shop.Cache
	cluster, err := servers.StartValkeyCluster(ctx, servers.ValkeyOptions{Shards: config.Shards, Replicas: config.Replicas})
	if err != nil {
		return nil, err
	}
	s.onClose(cluster.Close)
	// Faults get connections of their own, so that they never queue behind the load.
	nodes, err := valkeyctl.Open(driver.CacheConfig{URL: cluster.URL()})
	if err != nil {
		return nil, err
	}
	s.onClose(nodes.Close)
	cache, err := valkeycache.Open(cluster.Addrs(), config.Shards)
	if err != nil {
		return nil, err
	}
	s.onClose(cache.Close)
	s.CacheURL, s.System.Cache = cluster.URL(), nodes
	s.System.Processes = localProcesses{cluster: cluster, control: nodes, cache: cache, replicas: config.Replicas}
	if config.Replicas > 0 {
		s.System.ShopReplicas = cache
	}

	s.CacheSize, err = cache.Configure(ctx, o.Shop, o.Catalog)
	if err != nil {
		return nil, err
	}
	if config.MaxEntries != 0 {
		verb := "held"
		if s.CacheSize.Reckoned {
			verb = "should hold"
		}
		o.say(fmt.Sprintf("max_entries is %s: the full cache %s %s, at %d bytes each",
			units.Count(config.MaxEntries), verb, units.Count(s.CacheSize.Entries), s.CacheSize.EntryBytes))
	}
	return cache, nil
}

// localProcesses is the Processes of the local cluster.
type localProcesses struct {
	cluster  *servers.ValkeyCluster
	control  *valkeyctl.Control
	cache    *valkeycache.Cache
	replicas int
}

// Kill first undoes any earlier election, since the cluster kills only the server that began as the primary.
func (p localProcesses) Kill(shard int) error {
	if p.replicas > 0 {
		if now, err := p.control.Primary(shard); err == nil && now.Address != p.cluster.Addrs()[shard] {
			if err := p.handBack(shard); err != nil {
				return err
			}
		}
	}
	return p.cluster.Kill(shard)
}

// handBack waits for the deposed server to follow, since a replica that never reached its primary stands in no election.
func (p localProcesses) handBack(shard int) error {
	const limit, every = 10 * time.Second, 20 * time.Millisecond
	if err := p.control.Reinstate(control.Leader{Address: p.cluster.Addrs()[shard]}); err != nil {
		return err
	}
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(every) {
		if healthy, err := p.control.Healthy(shard); err == nil && healthy > p.replicas {
			return nil
		}
	}
	return fmt.Errorf("the replicas of shard %d were not in step %s after its first primary took over again", shard, limit)
}

// Restart has the settings in place before the server accepts keys, which takes it two seconds.
func (p localProcesses) Restart(shard int) error {
	if err := p.cluster.Restart(shard); err != nil {
		return err
	}
	return p.cache.Reconfigure(context.Background(), shard)
}
