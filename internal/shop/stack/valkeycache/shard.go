package valkeycache

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
)

// pollEvery is how old a shard's count of entries and evictions can be.
const pollEvery = 250 * time.Millisecond

// shard is a primary and its replicas.
type shard struct {
	addrs   []string
	servers []valkey.Client
	// primaryIndex is the server that is believed to be the primary.
	primaryIndex atomic.Int32
	// lastServer is the last that answered as the primary.
	lastServer atomic.Int32
	inFlight   atomic.Int64
	downUntil  atomic.Int64

	operations, entries, evictions, refused, failovers atomic.Int64
	sentBytes, usedBytes                               atomic.Int64
	replicaReads                                       [shop.MaxCacheReplicas]atomic.Int64
}

type request func(context.Context, valkey.Client) valkey.ValkeyResult

func (s *shard) primary() valkey.Client { return s.servers[s.primaryIndex.Load()] }

// send follows a failover. A server that is down passes the next call to its neighbour,
// which either has taken over or names the one that it takes for the primary.
func (s *shard) send(ctx context.Context, r request) (valkey.ValkeyMessage, error) {
	asked := s.primaryIndex.Load()
	reply, err := r(ctx, s.servers[asked]).ToMessage()
	if refusal, answered := valkey.IsValkeyErr(err); answered {
		if addr, moved := refusal.IsMoved(); moved && slices.Contains(s.addrs, addr) {
			asked = int32(slices.Index(s.addrs, addr))
			s.primaryIndex.Store(asked)
			reply, err = r(ctx, s.servers[asked]).ToMessage()
		}
	}
	if err == nil || valkey.IsValkeyNil(err) {
		s.servedBy(asked)
		return reply, nil
	}
	if isDown(err) {
		s.primaryIndex.CompareAndSwap(asked, (asked+1)%int32(len(s.servers)))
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
			SentBytes: s.sentBytes.Load(), UsedBytes: s.usedBytes.Load(),
		}
		for replica := range s.replicaReads {
			all[i].ReplicaReads[replica] = s.replicaReads[replica].Load()
			all[i].Operations += all[i].ReplicaReads[replica]
		}
	}
	return all
}

// pollStats asks in the background, so that a shard which hangs cannot hold up the shop's metrics.
func (s *shard) pollStats(ctx context.Context) {
	evicted, sent := make([]int64, len(s.servers)), make([]int64, len(s.servers))
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		asked := s.primaryIndex.Load()
		state, err := readInfo(ctx, s.servers[asked], "stats", "keyspace", "memory", "replication")
		switch {
		case err != nil && !isDown(err):
		case err != nil || !strings.Contains(string(state), "role:master"):
			s.entries.Store(0)
			s.usedBytes.Store(0)
			// A failover must be noticed even if nobody calls the shard.
			s.primaryIndex.CompareAndSwap(asked, (asked+1)%int32(len(s.servers)))
		default:
			s.servedBy(asked)
			s.evictions.Add(growth(&evicted[asked], state.number("evicted_keys:")))
			s.sentBytes.Add(growth(&sent[asked], state.number("total_net_output_bytes:")))
			s.usedBytes.Store(state.number("used_memory:"))
			s.entries.Store(state.number("db0:keys="))
		}
	}
}

// growth is how far a server's counter has risen since it was last read.
func growth(last *int64, now int64) int64 {
	before := *last
	*last = now
	if now < before {
		return now // it restarted
	}
	return now - before
}

// info is a reply to INFO.
type info string

func readInfo(ctx context.Context, server valkey.Client, sections ...string) (info, error) {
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

var errNoReplica = errors.New("the cache shard has no such replica")

// GetFromReplica implements shop.Cache.
func (c *Cache) GetFromReplica(key string, replica int) (shop.Entry, error) {
	s := c.shards[model.ShardOf(key, len(c.shards))]
	if replica < 0 || replica >= len(s.servers)-1 {
		return shop.Entry{}, errNoReplica
	}
	s.replicaReads[replica].Add(1)
	defer s.inFlight.Add(-1)
	if s.inFlight.Add(1) > maxInFlight {
		return shop.Entry{}, errShardBusy
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	// READONLY is for this read alone. Left on the shared connection, it would let a
	// replica answer the calls that are meant for a dead primary.
	n := s.servers[(int(s.primaryIndex.Load())+1+replica)%len(s.servers)]
	return entryIn(n.DoMulti(ctx, n.B().Readonly().Build(), n.B().Get().Key(key).Build(), n.B().Readwrite().Build())[1].ToMessage())
}

// CutReplicas implements control.ShopReplicas. A replica whose link was dropped, and which offers
// a password that its primary does not want, keeps its data and its vote but cannot link up again.
// Stopping its process would not do: the socket would hold the writes for it.
func (c *Cache) CutReplicas(shard int, cut bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), loadTimeout)
	defer cancel()
	var errs []error
	for _, n := range c.shards[shard].servers {
		var err error
		if cut {
			err = cutOff(ctx, n)
		} else {
			err = setPrimaryPassword(ctx, n, "")
		}
		if !cut && err != nil && isDown(err) {
			continue // A server that is down restarts without the password.
		}
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("the replicas of cache shard %d: %w", shard, err)
	}
	return nil
}

func cutOff(ctx context.Context, n valkey.Client) error {
	state, err := readInfo(ctx, n, "replication")
	if err != nil || strings.Contains(string(state), "role:master") {
		return err
	}
	if err := setPrimaryPassword(ctx, n, "cut-off"); err != nil {
		return err
	}
	return n.Do(ctx, n.B().ClientKill().TypeMaster().Build()).Error()
}

func setPrimaryPassword(ctx context.Context, n valkey.Client, password string) error {
	return n.Do(ctx, n.B().ConfigSet().ParameterValue().ParameterValue("masterauth", password).Build()).Error()
}

// Replicates implements control.ShopReplicas.
func (c *Cache) Replicates(shard int, wait time.Duration) (reached bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), wait+callTimeout)
	defer cancel()
	key := c.keyOn(shard)
	// WAIT holds up its connection, so it must not be the one that the shop shares.
	err = c.shards[shard].primary().Dedicated(func(n valkey.DedicatedClient) error {
		replies := n.DoMulti(ctx,
			n.B().Set().Key(key).Value("").Px(time.Second).Build(),
			n.B().Wait().Numreplicas(1).Timeout(wait.Milliseconds()).Build())
		acknowledged, err := replies[1].AsInt64()
		reached = acknowledged > 0
		return errors.Join(replies[0].Error(), err)
	})
	return reached && err == nil, err
}

func (c *Cache) keyOn(shard int) string {
	for n := 0; ; n++ {
		key := fmt.Sprint("cachedrill:replicates:", n)
		if home, _ := c.ShardOf(key); home == shard {
			return key
		}
	}
}
