package shop_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

func (w *world) exists(id string) bool {
	answer, err := w.Read(id)
	must(w.t, err)
	return answer.Exists()
}

func TestFilterStopsMostAbsentIDsAndNoProduct(t *testing.T) {
	config := defaults("bloom-filter")
	config.Warm.Mode = shop.WarmNone
	w := newWorld(t, config, 300, 1)
	must(t, w.clock.Run(func() {
		for n := 1; n <= 2300; n++ {
			if got := w.exists(fmt.Sprint("k", n)); got != (n <= 300) {
				t.Errorf("k%d exists: %t", n, got)
			}
		}
	}))
	within(t, "queries", w.Counters().Pools[shop.Replica].Demand, 300, 320)
}

func TestFilterThatIsBehindHidesANewProductUnlessBypassed(t *testing.T) {
	for _, c := range []struct {
		lag      time.Duration
		defences []string
		found    bool
	}{
		{0, []string{"bloom-filter"}, true},
		{time.Second, []string{"bloom-filter"}, false},
		{time.Second, []string{"bloom-filter", "bypass-uncertain-filter"}, true},
	} {
		config := defaults(c.defences...)
		config.Filter.UpdateLag = c.lag
		w := newWorld(t, config, 10, 1)
		must(t, w.clock.Run(func() {
			_, err := w.Create("new", 7)
			must(t, err)
			if w.exists("new") != c.found {
				t.Errorf("%v: the product was found at once: %t", c, !c.found)
			}
			w.clock.Sleep(c.lag)
			found, before := w.exists("new"), w.Counters().Pools[shop.Replica].Demand
			if !found || w.exists("other") || w.Counters().Pools[shop.Replica].Demand != before {
				t.Errorf("%v: the filter did not catch up and go back to work", c)
			}
		}))
	}
}
