package predict

import "github.com/cachedrill/cachedrill/internal/resource"

// Loss is what a system has to do without. The zero value is a healthy system.
type Loss struct {
	// Shards are down, and their reads go to the database.
	Shards []int
	// Replicas counts the database replicas that are down.
	Replicas int
}

// Limit is the scale at which a resource runs out.
type Limit struct {
	Resource resource.Resource
	// Part names the shard that runs out first, for the cache and the network.
	Part  string
	Scale float64
	Loss  Loss
}
