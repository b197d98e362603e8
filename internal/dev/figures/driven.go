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

// invalidatorBacklog changes 2,500 prices a second for 20 s, and watches the lag until the run ends.
func invalidatorBacklog(s *sheet, r *rig) (failed error) {
	const changes, length = 50_000, 20 * time.Second
	r.clock.Go(func() {
		for n := range int64(changes) {
			r.until(length / changes * time.Duration(n))
			r.clock.Go(func() {
				if _, err := r.Shop.SetPrice(r.profile.Catalog().ID(n+1), 3900); err != nil && failed == nil {
					failed = err
				}
			})
		}
	})
	var worst, lag time.Duration
	for ; r.clock.Now() < r.profile.Duration; r.clock.Sleep(10 * time.Millisecond) {
		lag = r.Shop.Counters().Stream.Lag
		worst = max(worst, lag)
	}
	if lag > 0 {
		return errors.New("the invalidator did not catch up")
	}
	s.add("How far behind 50,000 changes in 20 s leave an invalidator of 1,000/s", worst.Seconds(), between("30 s", seconds, 29, 31))
	return failed
}

// viewedInTheSale is k7's share of the catalog and the sale together, until just before the second flush.
const viewedInTheSale = "{name: k7, type: hot-key, key: k7, rate: 12236/s, for: 19990ms}"

// lostViews compares the pages that were served with the views that the database has in the end.
func lostViews(s *sheet, r *rig) error {
	var served int64
	r.onAnswer = func(read, shop.Source) { served++ }
	r.until(19995 * time.Millisecond)
	killed := r.System.Processes.Kill(shardB)
	r.until(25 * time.Second)
	restarted := r.System.Processes.Restart(shardB)
	r.until(31 * time.Second)
	stored, err := r.Shop.Views("k7")
	s.add("Views lost from a write-behind counter whose node dies 10 s after a flush", float64(served-stored), near(119_465, count, 3))
	return errors.Join(killed, restarted, err)
}
