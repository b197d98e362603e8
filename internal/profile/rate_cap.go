package profile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/workloads"
)

// MaxRate is the most that a trial of explore may send in all: the stated max_rate, or else the profile's own cap or peak.
func (p *Profile) MaxRate() float64 {
	base := p.loaded()
	if base.Explore != nil && base.Explore.MaxRate != nil {
		return float64(*base.Explore.MaxRate)
	}
	return cmp.Or(base.RateCap(), base.requestPeak())
}

func (p *Profile) requestPeak() float64 {
	return workloads.PeakRate(p.WithLinks(p.Workloads), p.Catalog(), p.Duration, p.Scale())
}

// RateCap is the rate that all of a run's requests must stay under, or 0. It rises with --scale, as the workloads do.
func (p *Profile) RateCap() float64 {
	if p.Cap == nil {
		return 0
	}
	return float64(*p.Cap) * max(p.Scale(), 1)
}

// checkRateCap refuses a cap that the workloads would pass, since they never wait for it.
func (p *Profile) checkRateCap() error {
	const rounding = 1.001
	err := checkRateLimit(p.Cap)
	if err == nil && p.Cap != nil && p.requestPeak() > p.RateCap()*rounding {
		return fmt.Errorf("the workloads alone peak at %s; raise it, or remove it", units.Rate(p.requestPeak()))
	}
	return err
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
