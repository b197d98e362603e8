package valkeycache

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/shop"
)

// surveyEvery is how old a shard's count of entries and evictions can be.
const surveyEvery = 250 * time.Millisecond

// shard is a primary and its replicas.
type shard struct {
	addrs   []string
	servers []valkey.Client
	// leader is the server that is believed to be the primary.
	leader atomic.Int32
	// lastServer is the last that answered as the primary.
	lastServer atomic.Int32
	inFlight   atomic.Int64
	downUntil  atomic.Int64

	operations, entries, evictions, refused, failovers atomic.Int64
	replicaReads                                       [shop.MaxCacheReplicas]atomic.Int64
}

type request func(context.Context, valkey.Client) valkey.ValkeyResult

func (s *shard) primary() valkey.Client { return s.servers[s.leader.Load()] }

// send follows a failover. A server that is down passes the next call to its neighbour,
// which either has taken over or names the one that it takes for the primary.
func (s *shard) send(ctx context.Context, r request) (valkey.ValkeyMessage, error) {
	asked := s.leader.Load()
	reply, err := r(ctx, s.servers[asked]).ToMessage()
	if refusal, answered := valkey.IsValkeyErr(err); answered {
		if addr, moved := refusal.IsMoved(); moved && slices.Contains(s.addrs, addr) {
			asked = int32(slices.Index(s.addrs, addr))
			s.leader.Store(asked)
			reply, err = r(ctx, s.servers[asked]).ToMessage()
		}
	}
	if err == nil || valkey.IsValkeyNil(err) {
		s.servedBy(asked)
		return reply, nil
	}
	if isDown(err) {
		s.leader.CompareAndSwap(asked, (asked+1)%int32(len(s.servers)))
	}
	return reply, err
}

// servedBy counts first: calls that race may count one failover twice, but none returns before it is counted.
func (s *shard) servedBy(server int32) {
	if s.lastServer.Load() != server {
		s.failovers.Add(1)
		s.lastServer.Store(server)
	}
}

// Failovers implements shop.Cache.
func (c *Cache) Failovers(shard int) int64 { return c.shards[shard].failovers.Load() }

// isDown tells a dead or restarting server from a slow one, or one that refused a command.
func isDown(err error) bool {
	if refusal, answered := valkey.IsValkeyErr(err); answered {
		return refusal.IsClusterDown()
	}
	return !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, os.ErrDeadlineExceeded)
}

// isFull also knows the refusal inside a script's error.
func isFull(err error) bool {
	refusal, answered := valkey.IsValkeyErr(err)
	return answered && strings.Contains(refusal.Error(), "OOM ")
}

// Counters implements shop.Cache.
func (c *Cache) Counters() []shop.ShardCounters {
	all := make([]shop.ShardCounters, len(c.shards))
	for i, s := range c.shards {
		all[i] = shop.ShardCounters{
			Operations: s.operations.Load(), Entries: s.entries.Load(),
			Evictions: s.evictions.Load(), RefusedWrites: s.refused.Load(),
		}
		for replica := range s.replicaReads {
			all[i].ReplicaReads[replica] = s.replicaReads[replica].Load()
			all[i].Operations += all[i].ReplicaReads[replica]
		}
	}
	return all
}

// survey asks in the background, so that a shard which hangs cannot hold up the shop's metrics.
func (s *shard) survey(ctx context.Context) {
	evicted := make([]int64, len(s.servers))
	ticker := time.NewTicker(surveyEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		asked := s.leader.Load()
		state, err := ask(ctx, s.servers[asked], "stats", "keyspace", "replication")
		switch {
		case err != nil && !isDown(err):
		case err != nil || !strings.Contains(string(state), "role:master"):
			s.entries.Store(0)
			// A failover must be noticed even if nobody calls the shard.
			s.leader.CompareAndSwap(asked, (asked+1)%int32(len(s.servers)))
		default:
			s.servedBy(asked)
			total := state.number("evicted_keys:")
			if total < evicted[asked] {
				evicted[asked] = 0 // it restarted
			}
			s.evictions.Add(total - evicted[asked])
			s.entries.Store(state.number("db0:keys="))
			evicted[asked] = total
		}
	}
}

// info is a reply to INFO.
type info string

func ask(ctx context.Context, server valkey.Client, sections ...string) (info, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	text, err := server.Do(ctx, server.B().Info().Section(sections...).Build()).ToString()
	return info(text), err
}

// number reads the digits after a line's start, and is 0 if there is no such line.
func (i info) number(start string) int64 {
	_, rest, _ := strings.Cut(string(i), "\n"+start)
	n, _ := strconv.ParseInt(rest[:max(strings.IndexAny(rest, ",\r"), 0)], 10, 64)
	return n
}
