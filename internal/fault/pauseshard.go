package fault

import (
	"cmp"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

const (
	// stallWait is far more than a working cache takes for a read.
	stallWait = 300 * time.Millisecond
	minPause  = time.Second
	// pauseOverhang is how long the last renewal may outlast the undo.
	pauseOverhang = time.Second
)

var pauseShardKind = kind{
	name:    "pause-shard",
	needs:   Resources{Cache: true},
	effects: StallsCache,
	undo:    savedAs[resumeShard]("cache", "resume_shard"),
	fill:    fillShard,
	validate: func(s Step, length time.Duration) error {
		if length < minPause {
			return problem.At("for", "a pause of %s cannot be told from a busy server; make it at least 1s", units.Duration(length))
		}
		return validateOneShard(s, "pause")
	},
	prepare: func(s Step, system control.System) (fault, error) {
		pauser, shards, err := capableShards[control.CachePauser](s, system)
		if err != nil {
			return nil, err
		}
		p := &pauseShard{blastRadius: blastRadius{system: system, shards: shards, marker: s.Name}, shardUse: newShardUse(system, shards), pauser: pauser, shard: shards[0]}
		if s.delegated() {
			return p, nil
		}
		if err := pauser.CanPause(p.shard); err != nil {
			return nil, problem.At("type", "cannot pause shard %d: %v", p.shard, err)
		}
		p.length = cmp.Or(s.heldFor(), cmp.Or(system.RunLength, clock.Forever)-s.At)
		return p, problem.Under("for", p.checkDownAfter())
	},
}

// pauseShard keeps a shard's connections open and its data intact, and lets it answer nothing.
type pauseShard struct {
	blastRadius
	shardUse
	pauser  control.CachePauser
	shard   int
	address string
	// length is 0 if cachedrill does not do the pausing.
	length time.Duration
}

func (p *pauseShard) asked() string       { return shardName(p.shard) + " paused" }
func (p *pauseShard) variables() []string { return shardVariables(p.shard, p.address) }
func (p *pauseShard) inject() error       { return p.pauser.Pause(p.shard) }

// checkDownAfter refuses a pause that would end in a failover, which ending the pause does not undo.
func (p *pauseShard) checkDownAfter() error {
	watched, isWatched := p.system.Cache.(control.CacheWatched)
	if !isWatched || p.length == 0 {
		return nil
	}
	downAfter, err := watched.DownAfter(p.shard)
	if err != nil {
		return fmt.Errorf("cannot tell whether the pause would cause a failover: %w", err)
	}
	maxPause := downAfter - pauseOverhang
	if downAfter == 0 || p.length <= maxPause {
		return nil
	}
	remedy := "raise down-after-milliseconds"
	if maxPause >= minPause {
		remedy = "set `for` to " + units.Duration(maxPause) + " or less"
	}
	return permanentError{fmt.Errorf("a primary that is silent for %s is replaced by Sentinel, and ending the pause would not undo that; %s, or use a failover step",
		units.Duration(downAfter), remedy)}
}

func (p *pauseShard) arm() (undoAction, error) {
	if err := p.checkDownAfter(); err != nil {
		return nil, err
	}
	p.address = addressOf(p.system.Cache, p.shard)
	var undo resumeShard
	undo.Cache.Shard = p.shard
	return undo, p.takesWrites(p.shard)
}

func (p *pauseShard) confirm() (string, error) {
	// One slow read could be a busy machine.
	for range 2 {
		switch stalls, err := p.pauser.Stalls(p.shard, stallWait); {
		case err != nil:
			return shardName(p.shard) + " failing reads", fmt.Errorf("shard %d fails reads instead of holding them: %w", p.shard, err)
		case !stalls:
			return shardName(p.shard) + " answering reads", fmt.Errorf("shard %d still answers reads", p.shard)
		}
	}
	return shardName(p.shard) + " holding reads", nil
}

// inForce sends nothing to a server that cachedrill paused itself: the connection that renews the pause knows.
func (p *pauseShard) inForce(time.Duration) error {
	if p.length > 0 {
		if err := p.pauser.PauseBroke(p.shard); err != nil {
			return gone("the pause could not be renewed: %w", err)
		}
		return nil
	}
	// A server that is frozen for long fails reads too, as the connections to it time out.
	if stalls, err := p.pauser.Stalls(p.shard, stallWait); !stalls && err == nil {
		return gone("shard %d answers reads again", p.shard)
	}
	return nil
}

func (p *pauseShard) recovered() error { return p.takesWrites(p.shard) }

// resumeShard undoes pause-shard. A pause ends with the process that made it, so no other process
// needs to connect for it, and the shard can go by its number.
type resumeShard struct {
	Cache struct {
		Shard int `json:"resume_shard"`
	} `json:"cache"`
}

func (resumeShard) needs() Resources { return Resources{} }

func (u resumeShard) apply(system control.System) error {
	if pauser, pauses := system.Cache.(control.CachePauser); pauses {
		pauser.Resume(u.Cache.Shard)
	}
	return nil
}

func (resumeShard) byHand() string {
	return "nothing to run: the pause ends within a second of cachedrill's exit"
}
