package shop

import (
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

const cacheAside = "cache-aside"

// designs lists the places where the cache can sit. A shop has one, which
// wraps the plain steps before any defence does.
var designs = []struct {
	name string
	wrap func(*server)
}{
	{cacheAside, func(*server) {}},
	{writeBehindName, writeBehind},
	{"read-through", readThrough},
	{"write-through", writeThrough},
	{"refresh-ahead", refreshingReadThrough},
	{fullCopyName, fullCopy},
}

// Designs returns the names of all designs.
func Designs() []string {
	names := make([]string, len(designs))
	for i, d := range designs {
		names[i] = d.name
	}
	return names
}

func (s *server) follow(design string) {
	for _, d := range designs {
		if d.name == design {
			d.wrap(s)
		}
	}
}

func (c *Config) validateDesign() error {
	if known := Designs(); !slices.Contains(known, c.Design) {
		return problem.At("design", "the shop has no design %q; %s", c.Design, problem.Suggest(c.Design, known))
	}
	return nil
}
