package connect

import (
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/traffic/predict"
)

// Limits gives the --scale at which each resource runs out, lowest first, while healthy and during the profile's own losses.
// It contacts nothing, and returns nothing if the profile does not say enough.
func Limits(p *profile.Profile) []predict.Limit { return nil }

// BusiestShard is the shard of a shop that gets the most lookups at the peak.
func BusiestShard(p *profile.Profile) int { return 0 }
