package shop

import (
	"errors"
	"sync/atomic"
	"time"
)

const (
	rewindName = "rewind"
	maxRewind  = time.Hour
	// rewindPollInterval is how often the shards are checked for a failover, and each invalidator's position is recorded.
	rewindPollInterval = 100 * time.Millisecond
)

var errRewinding = errors.New("the cache shard has a new primary, which may lack invalidations")

// RewindConfig holds the settings of the rewind defence.
type RewindConfig struct {
	Window time.Duration `yaml:"window" doc:"How far back the stream is replayed after a failover. It must cover the cache replica's lag and the election. Default 30s."`
}

// SetDefaults outlasts any replica that the local cluster would still promote.
func (c *RewindConfig) SetDefaults() { c.Window = 30 * time.Second }

// rewind replays the latest changes whenever a cache shard gets a new primary.
//
// A cache's replication is asynchronous, so a promoted replica can lack invalidations that
// its primary acknowledged. The old values are back, and no invalidator has cause to
// retry. Repeating an invalidation is harmless, so it is enough to go back too far.
// Until the replay is done the shard counts as still down, or the old values would show meanwhile.
func rewind(s *server) {
	shop := s.shop
	if s.index == 0 {
		shop.replayed = make([]atomic.Int64, shop.config.Cache.Shards)
		shop.background = append(shop.background, shop.rewindAfterFailovers)
	}
	// Afterwards, since this very call may have found the new primary.
	distrust := func(got Lookup) Lookup {
		shard, _ := shop.cache.ShardOf(got.Key)
		if got.Err == nil && shop.cache.Failovers(shard) != shop.replayed[shard].Load() {
			return Lookup{Key: got.Key, Err: errRewinding}
		}
		return got
	}
	// The other entries are never invalidated, so they have nothing to lose.
	s.entries[0].afterLookup(distrust)
}

func (s *Shop) rewindAfterFailovers() {
	trails := make([]positionHistory, len(s.invalidators))
	rewoundFor := make([]int64, len(s.replayed))
	for !s.closed.Wait(rewindPollInterval) {
		failedOver := false
		for shard, known := range rewoundFor {
			rewoundFor[shard] = s.cache.Failovers(shard)
			failedOver = failedOver || rewoundFor[shard] != known
		}
		caughtUp := true
		for i, v := range s.invalidators {
			t := &trails[i]
			t.record(s.clock.Now(), v.applied(), s.config.Rewind.Window)
			if failedOver {
				t.goal = max(t.goal, v.rewind(t.furthestBack()))
			}
			caughtUp = caughtUp && v.applied() >= t.goal
		}
		for shard := 0; caughtUp && shard < len(rewoundFor); shard++ {
			s.replayed[shard].Store(rewoundFor[shard])
		}
	}
}

// positionHistory is where an invalidator has been within the window.
type positionHistory struct {
	// positions begins with the latest one from before the window.
	positions []timedPosition
	// goal is how far it had come when it was rewound.
	goal Position
}

type timedPosition struct {
	at      time.Duration
	applied Position
}

func (t *positionHistory) record(now time.Duration, applied Position, window time.Duration) {
	if t.positions == nil {
		t.positions = []timedPosition{{}}
	}
	t.positions = append(t.positions, timedPosition{now, applied})
	for t.positions[1].at <= now-window {
		t.positions = t.positions[1:]
	}
}

// furthestBack need not be the first position: there may have been a rewind since.
func (t *positionHistory) furthestBack() Position {
	position := t.positions[0].applied
	for _, p := range t.positions {
		position = min(position, p.applied)
	}
	return position
}
