package shop

import (
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	// streamBatch is the most changes that one query fetches.
	streamBatch = 256
	// maxUnapplied is how many changes may be in flight or awaiting a retry. Until it is
	// reached, a dead shard does not hold up the changes for the others.
	maxUnapplied = 256
	retryPause   = 100 * time.Millisecond
	// paceSlack is how much lost time the pace makes up for, since real sleeps overshoot.
	paceSlack = 20 * time.Millisecond

	minInvalidatorRate, maxInvalidatorRate = 1, 1_000_000
)

// StreamConfig holds the settings of every invalidator.
type StreamConfig struct {
	Throughput Throughput    `yaml:"throughput" doc:"The most changes that an invalidator applies, or none for no ceiling. Default 1000/s."`
	Poll       time.Duration `yaml:"poll" doc:"How long an invalidator that has caught up waits before it looks again. Default 50ms."`
}

// SetDefaults describes the reference invalidator.
func (c *StreamConfig) SetDefaults() {
	*c = StreamConfig{Throughput: 1000, Poll: 50 * time.Millisecond}
}

func (c *StreamConfig) validate() error {
	var problems problem.List
	if c.Throughput != 0 && (c.Throughput < minInvalidatorRate || c.Throughput > maxInvalidatorRate) {
		problems.Addf("throughput", "%s is out of range; write a rate from %s to %s, or none",
			c.Throughput, units.Rate(minInvalidatorRate), units.Rate(maxInvalidatorRate))
	}
	problems.Add("poll", lasting(c.Poll, time.Minute))
	return problems.Err()
}

// invalidator applies each change of a stream at least once. Changes overlap and are
// retried, so apply must give the same result in any order: a delete does, and a versioned write.
type invalidator struct {
	clock  clock.Clock
	closed clock.Event
	config StreamConfig
	stream Stream
	from   Role
	apply  func(Change) error

	mu sync.Mutex
	// started is the last change that was handed to apply.
	started Position
	// unapplied are the changes that apply has yet to succeed with.
	unapplied []unapplied
	// backlog is when the oldest change after started was committed, and clock.Forever if there is none.
	backlog time.Duration
	// rewinds changes when started is moved back, which voids the batch in hand.
	rewinds int
	missed  int64
}

type unapplied struct {
	position  Position
	committed time.Duration
}

// tail starts an invalidator, which runs until the shop closes and counts towards its InvalidatorLag.
// It may be called only while the shop is being built.
func (s *Shop) tail(stream Stream, from Role, apply func(Change) error) {
	v := &invalidator{
		clock: s.clock, closed: s.closed, config: s.config.Stream,
		stream: stream, from: from, apply: apply, backlog: clock.Forever,
	}
	s.invalidators = append(s.invalidators, v)
	s.background = append(s.background, v.run)
}

func (v *invalidator) run() {
	var nextTurn time.Duration
	for !v.closed.Fired() {
		batch, fetched, rewinds := v.fetch()
		for i, change := range batch {
			if !v.awaitTurn(&nextTurn) || !v.start(change, batch[i+1:], fetched, rewinds) {
				break
			}
		}
		if len(batch) == 0 {
			v.closed.Wait(v.config.Poll)
		}
	}
}

func (v *invalidator) fetch() (batch []Change, fetched time.Duration, rewinds int) {
	v.mu.Lock()
	after, rewinds := v.started, v.rewinds
	v.mu.Unlock()

	asked := v.clock.Now()
	batch, err := v.stream.Changes(v.from, after, streamBatch)
	waiting := batch
	if err == nil && len(batch) == 0 && v.from == Replica {
		// A replica that has stalled looks idle. Only the primary knows which changes are outstanding.
		waiting, err = v.stream.Changes(Primary, after, 1)
	}
	fetched = v.clock.Now()

	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case err != nil:
		// Anything may have been committed since, so a stream that is down must not read as no lag.
		v.backlog = min(v.backlog, asked)
		return nil, fetched, rewinds
	case len(waiting) == 0:
		v.backlog = clock.Forever
	default:
		v.backlog = fetched - waiting[0].Age
	}
	return batch, fetched, rewinds
}

// awaitTurn holds the pace and the number in flight. It reports false if the shop closed.
func (v *invalidator) awaitTurn(next *time.Duration) bool {
	for v.full() {
		if v.closed.Wait(time.Millisecond) {
			return false
		}
	}
	if v.config.Throughput == 0 {
		return true
	}
	turn := max(*next, v.clock.Now()-paceSlack)
	*next = turn + time.Duration(float64(time.Second)/float64(v.config.Throughput))
	return clock.Until(v.clock, turn, v.closed)
}

func (v *invalidator) full() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.unapplied) >= maxUnapplied
}

// start applies a change in a task of its own, unless the invalidator was rewound since it was fetched.
func (v *invalidator) start(change Change, rest []Change, fetched time.Duration, rewinds int) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if rewinds != v.rewinds {
		return false
	}
	entry := unapplied{change.Position, fetched - change.Age}
	v.missed += int64(change.Position - v.started - 1)
	v.started, v.unapplied = change.Position, append(v.unapplied, entry)
	if len(rest) > 0 {
		v.backlog = fetched - rest[0].Age
	}
	v.clock.Go(func() {
		for v.apply(change) != nil {
			if v.closed.Wait(retryPause) {
				return
			}
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		i := slices.Index(v.unapplied, entry)
		v.unapplied = slices.Delete(v.unapplied, i, i+1)
	})
	return true
}

// applied is the position up to which every change has been applied.
func (v *invalidator) applied() Position {
	v.mu.Lock()
	defer v.mu.Unlock()
	position := v.started
	for _, u := range v.unapplied {
		position = min(position, u.position-1)
	}
	return position
}

// rewind applies the changes after a position again. It returns how far the invalidator had come.
func (v *invalidator) rewind(to Position) (was Position) {
	v.mu.Lock()
	defer v.mu.Unlock()
	was, v.started = v.started, min(v.started, to)
	v.rewinds++
	return was
}

// StreamCounters is the state of the shop's invalidators.
type StreamCounters struct {
	// Followed is false if the shop has none.
	Followed bool
	// Lag is the age of the oldest change that one of them has yet to land.
	Lag time.Duration
	// Missed counts the changes that passed out of retention before they were read.
	Missed int64
}

func (s *Shop) streamCounters() (c StreamCounters) {
	for _, v := range s.invalidators {
		v.mu.Lock()
		oldest := v.backlog
		for _, u := range v.unapplied {
			oldest = min(oldest, u.committed)
		}
		c = StreamCounters{true, max(c.Lag, v.clock.Now()-oldest), c.Missed + v.missed}
		v.mu.Unlock()
	}
	return c
}
