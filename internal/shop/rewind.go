package shop

import (
	"errors"
	"sync/atomic"
	"time"
)

const (
	rewindName    = "rewind"
	longestRewind = time.Hour
	// rewindLook is how often the shards are looked at, and each invalidator's place is noted.
	rewindLook = 100 * time.Millisecond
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
	shop, lookup := s.shop, s.lookup
	if s.index == 0 {
		shop.replayed = make([]atomic.Int64, shop.config.Cache.Shards)
		shop.background = append(shop.background, shop.rewindAfterFailovers)
	}
	s.lookup = func(key string) (Entry, error) {
		found, err := lookup(key)
		// Afterwards, since this very call may have found the new primary.
		if shard, _ := shop.cache.ShardOf(key); err == nil && shop.cache.Failovers(shard) != shop.replayed[shard].Load() {
			return Entry{}, errRewinding
		}
		return found, err
	}
}

func (s *Shop) rewindAfterFailovers() {
	trails := make([]trail, len(s.invalidators))
	rewoundFor := make([]int64, len(s.replayed))
	for !s.closed.Wait(rewindLook) {
		failedOver := false
		for shard, known := range rewoundFor {
			rewoundFor[shard] = s.cache.Failovers(shard)
			failedOver = failedOver || rewoundFor[shard] != known
		}
		caughtUp := true
		for i, v := range s.invalidators {
			t := &trails[i]
			t.note(s.clock.Now(), v.landed(), s.config.Rewind.Window)
			if failedOver {
				t.goal = max(t.goal, v.rewind(t.furthestBack()))
			}
			caughtUp = caughtUp && v.landed() >= t.goal
		}
		for shard := 0; caughtUp && shard < len(rewoundFor); shard++ {
			s.replayed[shard].Store(rewoundFor[shard])
		}
	}
}

// trail is where an invalidator has been within the window.
type trail struct {
	// places begins with the latest one from before the window.
	places []place
	// goal is how far it had come when it was rewound.
	goal Position
}

type place struct {
	at     time.Duration
	landed Position
}

func (t *trail) note(now time.Duration, landed Position, window time.Duration) {
	if t.places == nil {
		t.places = []place{{}}
	}
	t.places = append(t.places, place{now, landed})
	for t.places[1].at <= now-window {
		t.places = t.places[1:]
	}
}

// furthestBack need not be the first place: there may have been a rewind since.
func (t *trail) furthestBack() Position {
	position := t.places[0].landed
	for _, p := range t.places {
		position = min(position, p.landed)
	}
	return position
}
