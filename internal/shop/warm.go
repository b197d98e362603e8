package shop

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// WarmMode is a named starting state of the cache.
type WarmMode uint8

const (
	// WarmSteady is the cache after the catalog's traffic has run for a long time.
	WarmSteady WarmMode = iota
	// WarmNone is an empty cache.
	WarmNone
	// WarmAll is every product, loaded just now.
	WarmAll
)

// Warm is what the cache holds at the start. Top, if given, overrides Mode.
type Warm struct {
	Mode WarmMode
	Top  *int64        `yaml:"top" doc:"How many of the most popular products a job loaded together."`
	Age  time.Duration `yaml:"age" doc:"How long before the start they were loaded. Default 0s."`
	Rest string        `yaml:"rest" enum:"none,steady" doc:"What the cache holds of the other products. Default none."`
}

// UnmarshalText reads the name of a mode.
func (w *Warm) UnmarshalText(text []byte) error {
	modes := map[string]WarmMode{"steady": WarmSteady, "none": WarmNone, "all": WarmAll}
	mode, known := modes[strings.ToLower(strings.TrimSpace(string(text)))]
	if !known {
		return fmt.Errorf("%q is not a way to warm the cache; write steady, none, all or {top: 10000, age: 300s}", text)
	}
	*w = Warm{Mode: mode}
	return nil
}

func (w *Warm) validate() error {
	switch {
	case w.Top == nil && w.Age != 0:
		return problem.At("top", "age does not say which products were loaded; add top, such as top: 10000")
	case w.Top == nil && w.Rest != "":
		return problem.At("top", "rest does not say which products were loaded; add top, such as top: 10000")
	case w.Top != nil && *w.Top < 1:
		return problem.At("top", "%d loads nothing; write a number from 1 up, or warm: none", *w.Top)
	}
	return nil
}

// Preload is an entry that the cache holds at the start.
type Preload struct {
	// Key may be empty in UnnamedPreloads.
	Key   string
	Entry Entry
	// Rank is its product's, and Part its place in Config.PageEntries.
	Rank int64
	Part int
	// TTL is the time that it has left.
	TTL time.Duration
	// Age is the time since it was stored, and clock.Forever if it has always been there.
	Age time.Duration
	// Rate is its reads a second before the start, and 0 if they are not known.
	Rate float64
}

// Preloads lists the cache's starting contents, most popular first. readRate gives
// a product's steady reads a second; if it is nil, all are read constantly.
func (s *Shop) Preloads(catalog Catalog, readRate func(rank int64) float64) iter.Seq[Preload] {
	return func(yield func(Preload) bool) {
		for p := range s.UnnamedPreloads(catalog, readRate) {
			if p.Key == "" {
				p.Key = s.entries[p.Part].key(catalog.ID(p.Rank))
			}
			if !yield(p) {
				return
			}
		}
	}
}

// UnnamedPreloads is Preloads without the keys that follow from a rank and a part. The model
// needs none of those, and spelling them out would double a large shop's start-up.
func (s *Shop) UnnamedPreloads(catalog Catalog, readRate func(rank int64) float64) iter.Seq[Preload] {
	return func(yield func(Preload) bool) {
		warm, count := s.config.Warm, catalog.Len()
		if s.config.Design == fullCopyName {
			warm = Warm{Mode: WarmAll}
		}
		var loaded int64 // by a job, all at once
		if warm.Top != nil {
			warm.Mode, loaded = WarmSteady, min(count, *warm.Top)
			if warm.Rest != "steady" {
				count = loaded
			}
		}
		if warm.Mode == WarmNone {
			return
		}
		random, steps := rand.New(rand.NewPCG(s.seed, warmStream)), s.server(0).entries
		versioned := s.config.uses(keyPerVersionName)
		stale := make([]time.Duration, len(steps))
		for i, e := range steps {
			stale[i] = s.config.staleWindow(e.settings().TTL)
		}
		for rank := int64(1); rank <= count; rank++ {
			p := Preload{Rank: rank, Entry: Entry{Kind: Copy, Product: Original(rank)}}
			if readRate != nil {
				p.Rate = readRate(rank)
			}
			for i, e := range steps {
				life := e.lifetime(p.Entry) - stale[i]
				// An entry that would have expired before the start was refilled at once.
				left := life - warm.Age%life
				p.Age = life - left
				if warm.Mode == WarmSteady && rank > loaded {
					presence, phase := random.Float64(), random.Float64()
					if readRate != nil && presence >= shareCached(p.Rate, life) {
						continue
					}
					left = time.Duration(phase * float64(life))
					p.Age = life - left
					if life == clock.Forever {
						p.Age = life
					}
				}
				if life == clock.Forever {
					left = life
				}
				p.Part, p.Key, p.TTL = i, "", max(left+stale[i], time.Millisecond)
				if versioned && i == 0 {
					p.Key = versionedKey(e.key(catalog.ID(rank)), p.Entry.Version)
				}
				if !yield(p) {
					return
				}
			}
		}
	}
}

// shareCached is the share of time that a key spends in the cache: one lifetime,
// then on average 1/rate waiting for the read that refills it.
func shareCached(rate float64, life time.Duration) float64 {
	return 1 - 1/(1+rate*life.Seconds())
}
