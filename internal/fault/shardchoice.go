package fault

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// Shard is a shard's number, or a word that says how to find one.
type Shard int

// Busiest is the shard that gets the most requests just before the step. It is far from any number that a slip could give.
const Busiest = math.MinInt32

// Each is the next shard in each repetition of the step.
const Each = Busiest + 1

// UnmarshalText reads a number, busiest or each.
func (s *Shard) UnmarshalText(text []byte) error {
	typed := strings.TrimSpace(string(text))
	number, err := strconv.ParseInt(typed, 10, 16)
	switch {
	case strings.EqualFold(typed, "busiest"):
		*s = Busiest
	case strings.EqualFold(typed, "each"):
		*s = Each
	case err != nil:
		return fmt.Errorf("%q names no shard; write a number from 0, or busiest, or each", text)
	default:
		*s = Shard(number)
	}
	return nil
}

// MarshalText writes what UnmarshalText reads.
func (s Shard) MarshalText() ([]byte, error) {
	switch s {
	case Busiest:
		return []byte("busiest"), nil
	case Each:
		return []byte("each"), nil
	}
	return []byte(strconv.Itoa(int(s))), nil
}

const (
	// Traffic is measured for trafficWindow, or for as little as minTrafficWindow if the step leaves no more.
	trafficWindow    = 2 * time.Second
	minTrafficWindow = 500 * time.Millisecond
	// earliestChoice is the first `at` that leaves time to watch the load, and then to get ready.
	earliestChoice = 2 * minTrafficWindow
)

func (s Step) picksBusiest() bool { return s.Shard != nil && *s.Shard == Busiest }

// onShard is the step with its shard given by number.
func (s Step) onShard(shard int) Step {
	s.Shard, s.ShardOf = new(Shard(shard)), ""
	return s
}

// shardChoice stands for a fault whose shard is known only under load. Preflight has prepared the fault
// on every shard, so any of them may be chosen. chooseShard then puts that one in this one's place.
type shardChoice struct {
	// fault is the candidate for shard 0, which has the same lead time as the others.
	fault
	candidates []fault
	// name is what the shard is called until it is chosen.
	name string
	// traffic is set to choose the busiest shard, and pool to choose the one that holds key.
	traffic control.CacheTraffic
	pool    control.CachePool
	key     string
}

// prepareFault prepares the step's fault, or a shardChoice if its shard is not known yet.
func prepareFault(s Step, system control.System) (fault, error) {
	choice, prepare := &shardChoice{}, s.kind().prepare
	pool, pooled := system.Cache.(control.CachePool)
	traffic, counts := system.Cache.(control.CacheTraffic)
	switch {
	case s.picksBusiest() && !counts:
		return nil, problem.At("shard", "the requests to each shard cannot be counted; give cache.url, or the shard's number")
	case s.picksBusiest():
		choice.name, choice.traffic = "the busiest shard", traffic
	case s.ShardOf != "" && pooled:
		key, err := system.CacheKey(s.ShardOf)
		if err == nil {
			_, err = pool.Holders(key)
		}
		if err != nil {
			return nil, problem.At("shard_of", "cannot find the shard of %q: %v", s.ShardOf, err)
		}
		choice.name, choice.pool, choice.key = fmt.Sprintf("the shard of %q", s.ShardOf), pool, key
	default:
		return prepare(s, system)
	}
	shards, err := pickShards(Step{}, system)
	if err != nil {
		return nil, err
	}
	if choice.traffic != nil {
		_, err = choice.requests(len(shards))
	}
	if err != nil {
		return nil, problem.At("shard", "%v", err)
	}
	for _, shard := range shards {
		candidate, err := prepare(s.onShard(shard), system)
		if err != nil {
			return nil, err
		}
		choice.candidates = append(choice.candidates, candidate)
	}
	choice.fault = choice.candidates[0]
	if len(shards) == 1 {
		return choice.fault, nil
	}
	return choice, nil
}

func (c *shardChoice) asked() string {
	return strings.Replace(c.fault.asked(), shardName(0), c.name, 1)
}

func (c *shardChoice) parts() (all []string) {
	for _, candidate := range c.candidates {
		all = append(all, candidate.parts()...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// scope has every server that could be chosen.
func (c *shardChoice) scope() control.Scope { return scopeOf(c.candidates) }

func (c *shardChoice) requests(shards int) ([]int64, error) {
	totals := make([]int64, shards)
	for shard := range totals {
		var err error
		totals[shard], err = c.traffic.Requests(shard)
		if err != nil {
			return nil, fmt.Errorf("cannot count the requests to shard %d: %w", shard, err)
		}
	}
	return totals, nil
}

// chosenShard is the outcome of a shardChoice.
type chosenShard struct {
	number int
	why    string
}

// chooseShard comes before the fault is armed, so the undo that is journalled is the chosen shard's.
func (r *stepRun) chooseShard() error {
	choice, open := r.fault.(*shardChoice)
	if !open {
		return nil
	}
	due := max(r.At-choice.leadTime(), min(r.At/2, earliestChoice))
	choose := r.findHolder
	if choice.traffic != nil {
		choose = r.findBusiest
	}
	chosen, err := choose(choice, due)
	if err != nil {
		return err
	}
	r.fault = choice.candidates[chosen.number]
	if address := addressOf(r.system.Cache, chosen.number); address != "" {
		chosen.why = address + ", " + chosen.why
	}
	name := shardName(chosen.number)
	r.state.Asked = strings.Replace(r.fault.asked(), name, fmt.Sprintf("%s (%s)", name, chosen.why), 1)
	return nil
}

func (r *stepRun) findHolder(choice *shardChoice, due time.Duration) (chosenShard, error) {
	if !clock.Until(r.clock, due, r.stop) {
		return chosenShard{}, errStopped
	}
	return poll(&r.poller, max(r.At, r.clock.Now())+armGrace, 0, func() (chosenShard, error) {
		shard, err := choice.pool.ShardOf(choice.key)
		if err != nil {
			return chosenShard{}, fmt.Errorf("cannot find %s: %w", choice.name, err)
		}
		return chosenShard{shard, fmt.Sprintf("which held %q", r.ShardOf)}, nil
	})
}

func (r *stepRun) findBusiest(choice *shardChoice, due time.Duration) (chosenShard, error) {
	countAt := func(moment time.Duration) ([]int64, error) {
		if !clock.Until(r.clock, moment, r.stop) {
			return nil, errStopped
		}
		return poll(&r.poller, r.clock.Now()+armGrace, 0, func() ([]int64, error) { return choice.requests(len(choice.candidates)) })
	}
	before, err := countAt(due - trafficWindow)
	if err != nil {
		return chosenShard{}, err
	}
	after, err := countAt(max(due, r.clock.Now()+minTrafficWindow))
	if err != nil {
		return chosenShard{}, err
	}
	var total int64
	for shard := range after {
		// A lower count means that the server has started again from 0.
		if after[shard] >= before[shard] {
			after[shard] -= before[shard]
		}
		total += after[shard]
	}
	if total == 0 {
		return chosenShard{}, errors.New("no shard got a request before the step, so none is the busiest; check cache.url, or start later")
	}
	most := slices.Max(after)
	why := fmt.Sprintf("the busiest, with %s of %s", units.Percent(float64(most)/float64(total)), units.Counted(total, "request"))
	return chosenShard{slices.Index(after, most), why}, nil
}
