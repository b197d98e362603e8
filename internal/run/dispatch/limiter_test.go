package dispatch

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// plainTarget answers one request at a time, once serve has returned.
type plainTarget struct{ serve func(size int) }

func (t plainTarget) Do(*target.Request, *target.Reply) { t.serve(1) }
func (plainTarget) Close()                              {}

// batchTarget has one node, which may be one of several.
type batchTarget struct {
	plainTarget
	sharded bool
}

func (t batchTarget) Sharded() bool                          { return t.sharded }
func (batchTarget) NodeOf(*target.Request) int               { return 0 }
func (t batchTarget) DoBatch(_ int, batch []target.Exchange) { t.serve(len(batch)) }

func testLimiter(c clock.Clock, to target.Target, capacity int) *limiter {
	plan := &results.Plan{Duration: time.Minute, Tick: time.Minute, Workloads: []results.Workload{{Name: "reads"}}}
	recorder := results.NewRecorder(io.Discard, *plan, func(text string) string { return text })
	return New(Config{Clock: c, Plan: plan, Recorder: recorder, Target: to, Written: &writes.Keys{}}, nil, capacity).limiter
}

func TestTheLimiterAdmitsOnlyItsCapacityAndSaysWhoFilledIt(t *testing.T) {
	for name, c := range map[string]struct {
		newTarget func(plainTarget) target.Target
		batches   []int
	}{
		"one at a time":    {func(p plainTarget) target.Target { return p }, []int{1, 1, 1, 1}},
		"in batches":       {func(p plainTarget) target.Target { return batchTarget{p, false} }, []int{4}},
		"one shard's half": {func(p plainTarget) target.Target { return batchTarget{p, true} }, []int{2}},
	} {
		virtual := clock.NewVirtual()
		var batches []int
		var late, punctual results.Fate
		l := testLimiter(virtual, c.newTarget(plainTarget{func(size int) {
			batches = append(batches, size)
			virtual.Sleep(time.Second)
		}}), 4)
		send := func(count int, due time.Duration) (last results.Fate) {
			lane := &Lane{}
			lane.next.Due = due
			var c *call
			for range count {
				c = l.spare.take(lane)
				l.add(c, virtual.Now())
			}
			l.flush(virtual.Now())
			return c.outcome.Fate
		}
		err := virtual.Run(func() {
			virtual.Sleep(time.Second)
			send(6, virtual.Now())
			virtual.Sleep(100 * time.Millisecond)
			punctual, late = send(1, virtual.Now()), send(1, 0)
			l.wait()
		})
		if err != nil || !slices.Equal(batches, c.batches) || punctual != results.Dropped || late != results.Lost || l.all != (inFlight{}) {
			t.Errorf("%s: %v; sent %v, then %v on time and %v late, and left %+v", name, err, batches, punctual, late, l.all)
		}
	}
}

func TestARequestAllocatesNothingOnItsWayThroughTheLimiter(t *testing.T) {
	served := make(chan int)
	plain := plainTarget{func(size int) { served <- size }}
	for name, to := range map[string]target.Target{"one at a time": plain, "in batches": batchTarget{plain, false}} {
		wall, lane := clock.NewReal(), &Lane{}
		lane.next.ID = []byte("k1")
		l := testLimiter(wall, to, 1000)
		allocations := testing.AllocsPerRun(1000, func() {
			l.add(l.spare.take(lane), wall.Now())
			l.flush(wall.Now())
			<-served
		})
		l.wait()
		if allocations > 0 {
			t.Errorf("%s: %v allocations for each request", name, allocations)
		}
	}
}
