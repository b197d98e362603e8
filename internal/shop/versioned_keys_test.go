package shop_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

func TestKeyPerVersionBoundsALostInvalidation(t *testing.T) {
	for _, beside := range []string{"jitter", "leases", "single-flight", "xfetch", "stale-while-revalidate", "capped-fills", "circuit-breaker"} {
		config := warmed(shop.WarmAll, "key-per-version", beside)
		config.LoseInvalidations, config.Servers = 1, 2
		w := newWorld(t, config, 10, 1)
		w.run(func() {
			w.traffic(50, 4*time.Second, only("k7"))
			w.until(1200 * ms)
			written := w.write("k7", 3900)
			acknowledged := w.clock.Now()
			w.tasks.Wait()
			within(t, "stale beside "+beside, w.staleFor("k7", written.Version, acknowledged), 500*ms, time.Second)
		})
		within(t, "misses beside "+beside, w.Counters().Answers[shop.Miss], 1, 6)
	}
}

func TestKeyPerVersionOutlivesALaggingReplica(t *testing.T) {
	w := newWorld(t, warmed(shop.WarmAll, "key-per-version"), 10, 1)
	w.run(func() {
		w.lag(200 * ms)
		w.traffic(50, 3*time.Second, only("k7"))
		w.until(500 * ms)
		written := w.write("k7", 3900)
		acknowledged := w.clock.Now()
		w.tasks.Wait()
		within(t, "stale", w.staleFor("k7", written.Version, acknowledged), 200*ms, 1200*ms)
	})
}

func TestListingsFollowWritesOnlyIfVersioned(t *testing.T) {
	for defence, want := range map[string]string{
		"versioned-fill":     "MISS HIT MISS; old HIT HIT HIT",
		"versioned-listings": "MISS HIT MISS; new MISS HIT HIT",
	} {
		w := newWorld(t, defaults(defence), 25, 1)
		w.run(func() {
			// k1 to k20 share a listing. The lag would spoil a refill from the replica.
			w.lag(time.Second)
			sources := func() (string, shop.Answer) {
				var answers [3]shop.Answer
				for i, id := range []string{"k7", "k20", "k25"} {
					var err error
					answers[i], err = w.ReadListed(id)
					must(t, err)
				}
				if answers[1].Product != shop.Original(20) || answers[2].Product != shop.Original(25) {
					t.Errorf("the rows are %+v", answers)
				}
				return answers[0].Source.String() + " " + answers[1].Source.String() + " " + answers[2].Source.String(), answers[0]
			}
			before, _ := sources()
			written := w.write("k7", 3900)
			after, listed := sources()
			if got := before + map[bool]string{true: "; new ", false: "; old "}[listed.Product == written] + after; got != want {
				t.Errorf("%s: got %s, want %s", defence, got, want)
			}
			if absent, err := w.ReadListed("k26"); err != nil || absent.Exists() {
				t.Errorf("an unknown product is listed as %+v, %v", absent, err)
			}
		})
	}
}

func TestVersionedKeysAndRegionsRefuseWhatCannotWork(t *testing.T) {
	for key, spoil := range map[string]func(*shop.Config){
		"defences":           func(c *shop.Config) { c.Defences = []string{"key-per-version", "versioned-fill"} },
		"design":             func(c *shop.Config) { c.Defences, c.Design = []string{"key-per-version"}, "write-through" },
		"listings.size":      func(c *shop.Config) { c.Listings.Size = 0 },
		"region.replica_lag": func(c *shop.Config) { c.Region.ReplicaLag = time.Hour },
	} {
		config := defaults()
		spoil(&config)
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: got %v", key, err)
		}
	}
	if config := defaults("bloom-filter"); config.CheckRegion() == nil {
		t.Error("a region may have a filter that hears of nothing")
	}
}
