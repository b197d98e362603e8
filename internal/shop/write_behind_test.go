package shop_test

import (
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

func behindWorld(t *testing.T) *world {
	config := defaults()
	config.Design, config.Behind.FlushEvery = "write-behind", time.Second
	return newWorld(t, config, 10, 1)
}

func (w *world) stores(id string, want shop.Product) {
	w.t.Helper()
	if got, err := w.ReadPrimary(id); err != nil || got != want {
		w.t.Errorf("at %v the database has %+v for %s, %v; want %+v", w.clock.Now(), got, id, err, want)
	}
}

func TestWriteBehindStoresEachPriceUnderTheVersionThatItAcknowledged(t *testing.T) {
	w := behindWorld(t)
	must(t, w.clock.Run(func() {
		var last shop.Product
		for price := range int64(3) {
			w.tasks.Go(func() { last, _ = w.SetPrice("k7", price+1) })
		}
		w.tasks.Wait()
		w.stores("k7", shop.Original(7))
		if got, err := w.Read("k7"); err != nil || got.Product != last || last.Version != shop.Original(7).Version+3 {
			t.Errorf("read %+v, %v after %+v", got, err, last)
		}
		w.clock.Sleep(2 * time.Second)
		w.stores("k7", last)
		if _, left, _ := w.cache.GetWithTTL(w.Key("k7")); left > 600*time.Second {
			t.Errorf("the flushed entry has %v left", left)
		}

		last, _ = w.SetPrice("k7", 9)
		deleted, err := w.Delete("k7")
		if err != nil || deleted.Version != last.Version+1 {
			t.Errorf("a delete gave %+v, %v after %+v", deleted, err, last)
		}
		w.clock.Sleep(2 * time.Second)
		w.stores("k7", deleted)
	}))
}

func TestWriteBehindLosesOnlyWhatTheDeadShardHeld(t *testing.T) {
	w := behindWorld(t)
	must(t, w.clock.Run(func() {
		_, err := w.SetPrice("k7", 1)
		must(t, err)
		kept, _ := w.SetPrice("k1", 1)
		shard, _ := w.cache.ShardOf(w.Key("k7"))
		must(t, w.cache.Kill(shard))
		w.clock.Sleep(2 * time.Second)
		must(t, w.cache.Restart(shard))
		w.clock.Sleep(5 * time.Second)
		w.stores("k1", kept)
		w.stores("k7", shop.Original(7))

		again, _ := w.SetPrice("k7", 2)
		w.clock.Sleep(2 * time.Second)
		w.stores("k7", again)
	}))
}

func TestWriteBehindRefusesADefenceThatWouldReplaceAWaitingPrice(t *testing.T) {
	config := defaults("stale-while-revalidate")
	config.Design = "write-behind"
	if config.Validate() == nil {
		t.Error("it was accepted")
	}
}

func TestAPreviewUsesTheCacheOnlyForItsVersionOrLater(t *testing.T) {
	w := newWorld(t, defaults("at-least-version"), 10, 1)
	must(t, w.clock.Run(func() {
		written, err := w.db.SetPrice("k7", 1)
		must(t, err)
		for version, want := range []shop.Answer{{Product: shop.Original(7), Source: shop.Hit}, {Product: written, Source: shop.Miss}} {
			if got, err := w.Preview(shop.Request{ID: "k7"}, written.Version-1+int64(version)); err != nil || got != want {
				t.Errorf("got %+v, %v; want %+v", got, err, want)
			}
		}
	}))
}
