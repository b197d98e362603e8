package shop

import (
	"slices"
	"strings"
)

// InForce names the defences that are on, the design, and the other keys that defend, so that no verdict advises them.
func (c *Config) InForce() []string {
	names := slices.Clone(c.Defences)
	add := func(name string, on bool) {
		if on {
			names = append(names, name)
		}
	}
	add(c.Design, c.Design != cacheAside)
	add("cache.replicas", c.Cache.Replicas > 0)
	add("cache.policy", strings.HasSuffix(c.Cache.Policy, "-lfu"))
	add("edge.purge", c.Edge.Purge)
	add("edge.versioned_urls", c.Edge.VersionedURLs)
	return names
}
