package main

import (
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/shop/stack"
	"github.com/cachedrill/cachedrill/workloads"
)

// rig is the modelled shop under a profile's reads, for figures that a recording
// does not hold, such as those of one shard. The profile's chaos is not applied.
type rig struct {
	*stack.Modelled
	clock   *clock.Virtual
	profile *profile.Profile
	// onAnswer is told of each read that did not fail, as it ends.
	onAnswer func(read, shop.Source)
}

type read struct {
	id   string
	rank int64
	due  time.Duration
}

// driven runs script in virtual time from zero, beside the profile's reads.
func driven(text string, script func(*sheet, *rig) error) func(*sheet) error {
	return func(s *sheet) error {
		p, err := parse(text)
		if err != nil {
			return err
		}
		r := &rig{clock: clock.NewVirtual(), profile: p, onAnswer: func(read, shop.Source) {}}
		r.Modelled, err = stack.Model(r.clock, connect.ShopOptions(p))
		if err != nil {
			return err
		}
		deadlock := r.clock.Run(func() {
			for _, w := range p.Workloads {
				r.clock.Go(func() { r.send(w) })
			}
			err = script(s, r)
		})
		return errors.Join(deadlock, err)
	}
}

func (r *rig) send(w workloads.Workload) {
	p := r.profile
	stream := w.Stream(workloads.Options{Catalog: p.Catalog(), Duration: p.Duration, Seed: p.Seed, Workloads: p.Workloads})
	for request := new(workloads.Request); stream.Next(request); {
		r.until(request.Due)
		next := read{string(request.ID), request.Rank, request.Due}
		r.clock.Go(func() {
			if answer, err := r.Shop.Read(next.id); err == nil {
				r.onAnswer(next, answer.Source)
			}
		})
	}
}

func (r *rig) until(at time.Duration) { r.clock.Sleep(at - r.clock.Now()) }

// replicaAt waits for a moment, and returns the replica's counters then.
func (r *rig) replicaAt(at time.Duration) shop.PoolCounters {
	r.until(at)
	return r.Shop.Counters().Pools[shop.Replica]
}

func (r *rig) shardOf(id string) int {
	return model.ShardOf(shop.CacheKey(id), r.profile.Shop.Cache.Shards)
}

func (r *rig) entries() (total int64, err error) {
	for shard := range r.profile.Shop.Cache.Shards {
		held, err := r.System.Cache.Entries(shard)
		if err != nil {
			return 0, err
		}
		total += held
	}
	return total, nil
}
