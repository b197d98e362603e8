package stack

import (
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/target"
)

// Workers, shards, their links and the pool all queue here, so anything that was given back early would show.
func TestRunningAheadChangesNoReply(t *testing.T) {
	type outcome struct {
		ended  time.Duration
		status int
		hit    bool
	}
	play := func(via target.Via, defences []string) ([]outcome, shop.Counters) {
		o, v := options(t, 50, defences...), clock.NewVirtual()
		o.Shop.Entries = map[string]shop.EntryConfig{"product": {Size: 4 * units.KB}, "stock": {TTL: new(shop.TTL(100 * time.Millisecond))}}
		o.Shop.Servers, o.Shop.Workers, o.Shop.PageTime.Median = 2, 6, time.Millisecond
		o.Shop.Cache.MaxOps, o.Shop.Cache.Bandwidth, o.Shop.Database.Connections = 3000, 6e6, 3
		m, err := Model(v, o)
		must(t, err)
		d := &direct{shop: m.Shop, clock: v, timeout: time.Minute, primary: -1, scan: -1}
		outcomes, random, pages := make([]outcome, 1000), rand.New(rand.NewPCG(1, 1)), clock.NewGroup(v)
		must(t, v.Run(func() {
			for i := range outcomes {
				request := target.Request{ID: []byte(o.Catalog.ID(1 + random.Int64N(10))), Via: via}
				pages.Go(func() {
					var reply target.Reply
					d.Do(&request, &reply)
					outcomes[i] = outcome{v.Now(), reply.Status, reply.Hit}
				})
				v.Sleep(time.Duration(random.Int64N(int64(time.Millisecond))))
			}
			v.Sleep(time.Minute - v.Now())
		}))
		return outcomes, m.Shop.Counters()
	}
	for _, defences := range [][]string{nil, {"single-flight", "local-cache"}, {"xfetch", "circuit-breaker"}} {
		ahead, aheadCounted := play(target.AnyBrowser, defences)
		inStep, counted := play(target.WatchedBrowser, defences)
		if !reflect.DeepEqual(ahead, inStep) || !reflect.DeepEqual(aheadCounted, counted) {
			t.Errorf("with %v the replies differ, or the counters:\n%+v\n%+v", defences, aheadCounted, counted)
		}
		if defences == nil && (counted.Workers.Waited == 0 || counted.Answers[shop.Hit] == 0 || counted.Answers[shop.Miss] == 0) {
			t.Errorf("the load was too light to show anything: %+v", counted)
		}
	}
}
