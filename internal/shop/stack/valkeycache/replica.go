package valkeycache

import (
	"context"
	"errors"

	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
)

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
	n := s.servers[(int(s.leader.Load())+1+replica)%len(s.servers)]
	reply, err := n.DoMulti(ctx, n.B().Readonly().Build(), n.B().Get().Key(key).Build(), n.B().Readwrite().Build())[1].ToMessage()
	if reply.IsNil() {
		return shop.Entry{}, nil
	}
	if err != nil {
		return shop.Entry{}, err
	}
	text, err := reply.ToString()
	if err != nil {
		return shop.Entry{}, err
	}
	return decode(text)
}
