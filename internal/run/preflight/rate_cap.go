package preflight

import (
	"github.com/cachedrill/cachedrill/internal/run/ratecap"
	"github.com/cachedrill/cachedrill/internal/target"
)

// capRate comes before the first request, so that preflight keeps to the profile's cap too.
func (r *PreparedRun) capRate() {
	env := r.Env
	env.RateCap = ratecap.New(env.Clock, r.Profile.RateCap())
	pacer, paces := env.Target.(target.Pacer)
	if paces && env.RateCap != nil {
		pacer.Pace(env.RateCap.Wait)
	}
}

// CappedLoad is what the workloads take of the rate cap. It is 0 in a run that has none.
func (r *PreparedRun) CappedLoad() float64 {
	if r.Env.RateCap == nil {
		return 0
	}
	p := r.Profile
	return p.Scale() * ratecap.Load(p.WithLinks(p.Workloads), p.Catalog(), p.Duration)
}
