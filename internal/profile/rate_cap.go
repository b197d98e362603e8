package profile

import (
	"slices"

	"github.com/cachedrill/cachedrill/workloads"
)

// MaxRate is the most that a trial of explore may send in all: the stated max_rate, or else the profile's own peak.
func (p *Profile) MaxRate() float64 {
	base := p.loaded()
	if base.Explore != nil && base.Explore.MaxRate != nil {
		return float64(*base.Explore.MaxRate)
	}
	return workloads.PeakRate(base.WithLinks(base.Workloads), base.Catalog(), base.Duration, base.Scale())
}

// RateCap is the rate that all of a run's requests must stay under, or 0. Only a trial of explore has one.
func (p *Profile) RateCap() float64 {
	if p.base == nil {
		return 0
	}
	return p.MaxRate()
}

// FollowsLink reports whether each read of a route takes two requests: one for a link, and one to follow it.
func (p *Profile) FollowsLink(route string) bool { return p.Target.Reads[route].Follow != nil }

// WithLinks lists a workload once more if its reads or its read-backs follow a link, so that the list's rate is that of its requests.
func (p *Profile) WithLinks(all []workloads.Workload) []workloads.Workload {
	withLinks := slices.Clone(all)
	for _, w := range all {
		if p.FollowsLink(w.ReadBack) || !w.Writes() && p.FollowsLink(p.RouteOf(w)) {
			w.ReadBack = ""
			withLinks = append(withLinks, w)
		}
	}
	return withLinks
}
