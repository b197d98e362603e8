package shop_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/shop"
)

func TestDesignsAtAHotKeysExpiry(t *testing.T) {
	cost := func(design string) (queries, misses int64) {
		config := using(design)
		config.TTL = shop.TTL(600 * ms)
		w := newWorld(t, config, 10, 1)
		w.run(func() { w.traffic(2000, 800*ms, only("k7")) })
		return w.replica().Queries, w.Counters().Answers[shop.Miss]
	}
	for design, want := range map[string]struct{ fewestQueries, maxQueries, fewestMisses, maxMisses int64 }{
		"cache-aside":   {25, 70, 25, 70},
		"read-through":  {1, 2, 25, 70},
		"refresh-ahead": {1, 2, 0, 0},
	} {
		queries, misses := cost(design)
		within(t, design+": queries", queries, want.fewestQueries, want.maxQueries)
		within(t, design+": misses", misses, want.fewestMisses, want.maxMisses)
	}
}

func TestReadThroughHasNoWayPastADeadShard(t *testing.T) {
	for design, queries := range map[string]int64{"cache-aside": 1, "read-through": 0} {
		w := newWorld(t, using(design), 10, 1)
		w.run(func() {
			must(t, w.cache.Kill(w.shardOf("k7")))
			if o := w.read("k7"); (o.err == nil) != (queries > 0) || w.replica().Demand != queries {
				t.Errorf("%s gave %+v after %d queries", design, o, w.replica().Demand)
			}
		})
	}
}

func TestWriteThroughCachesWhatWasWrittenAndNothingElse(t *testing.T) {
	for _, names := range [][]string{{"write-through"}, {"write-through", "versioned-fill"}, {"overwrite"}} {
		config := using(names...)
		config.Warm.Mode = shop.WarmNone
		w := newWorld(t, config, 10, 1)
		w.run(func() {
			written := w.write("k7", 3900)
			if o := w.read("k7"); o.Answer != (shop.Answer{Product: written, Source: shop.Hit}) || w.read("k6").Source != shop.Miss {
				t.Errorf("%v gave %+v", names, w.seen)
			}
			w.until(601 * time.Second)
			if w.read("k7").Source != shop.Miss {
				t.Errorf("%v: the written copy outlived the TTL", names)
			}
		})
	}
}

func TestWritePathsThatMakeNoSenseAreRefused(t *testing.T) {
	refused := func(config shop.Config, key string) {
		t.Helper()
		got := problem.All(config.Validate())
		if len(got) != 1 || got[0].Key != key || !strings.Contains(got[0].Message, "; ") || strings.Contains(got[0].Message, "%!") {
			t.Errorf("%s with %v gave %v, want one problem at %s", config.Design, config.Defences, got, key)
		}
	}
	refused(using("write-through", "double-delete"), "defences")
	refused(using("delete-before-commit", "versioned-fill"), "defences")
	refused(using("fill-if-absent", "leases"), "defences")
	refused(using("refresh-ahead", "overwrite"), "defences")
	must(t, new(using("refresh-ahead", "overwrite", "versioned-fill")).Validate())
	for key, spoil := range map[string]func(*shop.Config){
		"slow_reader.key":     func(c *shop.Config) { c.SlowReader.Pause = time.Second },
		"slow_writer.pause":   func(c *shop.Config) { c.SlowWriter.Key = "k7" },
		"double_delete.after": func(c *shop.Config) { c.DoubleDelete.After = time.Hour },
	} {
		config := defaults()
		spoil(&config)
		refused(config, key)
	}
}
