package shop

import (
	"errors"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

const maxCopies = 64

// KeySplitting holds the settings of the key-splitting defence.
type KeySplitting struct {
	Keys   []string `yaml:"keys" doc:"The ids of the hot products. The defence needs at least one."`
	Copies int      `yaml:"copies" doc:"How many cache keys each has; no more than there are servers are used. Default 8."`
}

// SetDefaults gives each of the reference shop's servers a copy of its own.
func (c *KeySplitting) SetDefaults() { *c = KeySplitting{Copies: 8} }

func (c *KeySplitting) validate(chosen bool) error {
	var problems problem.List
	problems.Add("copies", between(c.Copies, 2, maxCopies))
	if chosen && len(c.Keys) == 0 {
		problems.Addf("keys", "key-splitting has nothing to split; list the hot products, such as keys: [k7]")
	}
	return problems.Err()
}

// keySplitting caches a hot product under several keys, which hash to different
// shards. The copy's number goes inside the braces: outside them it would leave the slot as it is.
//
// Each server reads and fills one copy, and a write must invalidate them all. That is
// why the hot products are listed, not detected: every writer has to know them.
func keySplitting(s *server) {
	config := s.shop.config.KeySplitting
	copies := min(config.Copies, s.shop.config.Servers)
	hot := map[string]bool{}
	for _, id := range config.Keys {
		hot[id] = true
	}
	numbered := func(key string, n int) string { return strings.TrimSuffix(key, "}") + "#" + strconv.Itoa(n) + "}" }
	for _, e := range s.entries {
		own := func(key string) string {
			if hot[e.idIn(key)] {
				return numbered(key, s.index%copies)
			}
			return key
		}
		lookup, fill := e.lookup, e.fill
		e.aroundLookup(func(key string) Lookup { return lookup(own(key)).as(key) })
		e.fill = func(m miss) (Answer, error) {
			m.key = own(m.key)
			return fill(m)
		}
	}
	invalidate := s.invalidate
	s.invalidate = func(key string, written Product) error {
		// One dead shard must not leave the copies on the others stale.
		err := invalidate(key, written)
		for n := 0; n < copies && hot[idIn(key)]; n++ {
			err = errors.Join(err, invalidate(numbered(key, n), written))
		}
		return err
	}
}
