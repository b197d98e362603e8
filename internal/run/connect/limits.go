package connect

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/traffic/predict"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// Limits gives the --scale at which each resource runs out, lowest first, while healthy and during the profile's own losses.
// It contacts nothing, and returns nothing if the profile does not say enough.
func Limits(p *profile.Profile) []predict.Limit { return Assumptions(p, control.System{}).Limits() }

// forecast finds a profile's limits. Spans with the same peak share the work of dividing it among the shards.
type forecast struct {
	profile *profile.Profile
	system  predict.System
	reads   []workloads.Workload
	loads   []predict.Load
	divided []*predict.Traffic
}

func newForecast(p *profile.Profile, a run.Assumptions) *forecast {
	reads := slices.DeleteFunc(slices.Clone(p.Workloads), func(w workloads.Workload) bool { return !a.Cached(w.Read) })
	return &forecast{profile: p, system: a.System, reads: reads}
}

func (f *forecast) during(span results.Span) *predict.Traffic {
	p := f.profile
	load := predict.Peak(f.reads, p.Catalog(), p.Duration, span.From, span.To)
	alike := func(a, b workloads.Workload) bool { return a.Name == b.Name && a.Rate == b.Rate }
	known := slices.IndexFunc(f.loads, func(other predict.Load) bool { return slices.EqualFunc(load, other, alike) })
	if known >= 0 {
		return f.divided[known]
	}
	traffic := predict.NewTraffic(load, p.Catalog(), f.system)
	f.loads, f.divided = append(f.loads, load), append(f.divided, traffic)
	return traffic
}

// limits has a resource under a loss only if it then runs out sooner than when healthy.
func (f *forecast) limits() []predict.Limit {
	const clearlySooner = 0.99
	if f.system.TTL == 0 {
		return nil
	}
	healthy := f.during(results.Span{To: f.profile.Duration}).Limits(predict.Loss{})
	limits := slices.Clone(healthy)
	for _, loss := range f.losses() {
		for _, limit := range f.during(loss.span).Limits(loss.Loss) {
			if !slices.ContainsFunc(healthy, func(h predict.Limit) bool { return h.Resource == limit.Resource && clearlySooner*h.Scale < limit.Scale }) {
				limits = append(limits, limit)
			}
		}
	}
	predict.SortLimits(limits)
	return limits
}

// timedLoss is what is lost at the start of a span.
type timedLoss struct {
	predict.Loss
	span results.Span
}

// losses has each distinct loss once, with a span that covers all the times at which it comes.
func (f *forecast) losses() (all []timedLoss) {
	p := f.profile
	var single []timedLoss
	if p.Shop != nil && p.Shop.Warm.Mode == shop.WarmNone {
		single = append(single, timedLoss{predict.Loss{Cold: true}, results.Span{To: time.Second}})
	}
	for _, step := range p.Chaos {
		span := step.Planned(p.Duration).Span
		span.To = max(span.To, span.From+time.Second)
		loss := f.lossOf(step, span)
		if !loss.Healthy() {
			single = append(single, timedLoss{loss, span})
		}
	}
	for _, next := range single {
		var loss predict.Loss
		for _, other := range single {
			if other.span.From <= next.span.From && next.span.From < other.span.To {
				loss = predict.Loss{Shards: append(loss.Shards, other.Shards...), Replicas: loss.Replicas + other.Replicas, Cold: loss.Cold || other.Cold}
			}
		}
		slices.Sort(loss.Shards)
		loss.Shards = slices.Compact(loss.Shards)
		same := slices.IndexFunc(all, func(l timedLoss) bool {
			return slices.Equal(l.Shards, loss.Shards) && l.Replicas == loss.Replicas && l.Cold == loss.Cold
		})
		if same < 0 {
			all = append(all, timedLoss{loss, next.span})
		} else {
			all[same].span = results.Span{From: min(all[same].span.From, next.span.From), To: max(all[same].span.To, next.span.To)}
		}
	}
	return all
}

// lossOf takes the busiest shard for a step that comes to each in turn.
func (f *forecast) lossOf(step fault.Step, span results.Span) predict.Loss {
	switch {
	case fault.Has(step.Type, fault.LosesReplica):
		return predict.Loss{Replicas: 1}
	case step.Type == "deploy", step.Type == "flush" && step.Shard == nil && step.ShardOf == "" && step.Pattern == "":
		return predict.Loss{Cold: true}
	case step.Type != "kill-shard":
		return predict.Loss{}
	case step.ShardOf != "" && f.system.ShardOf != nil:
		return predict.Loss{Shards: []int{f.system.ShardOf(step.ShardOf)}}
	case step.Shard != nil && *step.Shard >= 0:
		return predict.Loss{Shards: []int{int(*step.Shard)}}
	}
	return predict.Loss{Shards: []int{f.during(span).BusiestShard()}}
}
