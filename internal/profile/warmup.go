package profile

import (
	"cmp"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/workloads"
)

// WarmUp is load that comes before time zero, and that no bound sees.
type WarmUp struct {
	For           time.Duration     `yaml:"for" doc:"How long it lasts; with until_hit_ratio, how long it may last. Default 5m."`
	UntilHitRatio *assertions.Limit `yaml:"until_hit_ratio" doc:"End it once the hit ratio has been this high for three seconds."`
}

const longestWaitForHits = 5 * time.Minute

// UnmarshalText reads the short form, which is only a time.
func (w *WarmUp) UnmarshalText(text []byte) (err error) {
	w.For, err = units.ParseDuration(string(text))
	return err
}

// WarmUpProfile returns the warm-up as a run of its own, or nil if there is none. It
// sends the zipf and hot-key workloads that start first, steadily at their opening rates.
func (p *Profile) WarmUpProfile() *Profile {
	if p.WarmUp == nil {
		return nil
	}
	warm := *p
	// With the same seed it would cache exactly the keys that the run then asks for.
	warm.Seed, warm.Duration = ^p.Seed, cmp.Or(p.WarmUp.For, longestWaitForHits)
	warm.WarmUp, warm.Chaos, warm.Assertions, warm.Workloads = nil, nil, nil, nil
	first := p.Duration
	for _, w := range p.Workloads {
		if w.Type != workloads.Zipf && w.Type != workloads.HotKey || w.At > first {
			continue
		}
		if w.At < first {
			first, warm.Workloads = w.At, nil
		}
		for _, stage := range w.Stages {
			w.Rate = cmp.Or(w.Rate, stage.Rate)
		}
		w.At, w.For, w.Stages = 0, 0, nil
		warm.Workloads = append(warm.Workloads, w)
	}
	return &warm
}

// WatchesLive reports whether an abort rule or the warm-up needs the named signal during the run.
func (p *Profile) WatchesLive(signal string) bool {
	return signal == metric.HitRatio.Name || slices.ContainsFunc(p.Abort, func(r live.Rule) bool { return r.Metric == signal })
}

func (p *Profile) checkWarmUp() error {
	warm := p.WarmUpProfile()
	switch {
	case warm == nil:
		return nil
	case p.WarmUp.For == 0 && p.WarmUp.UntilHitRatio == nil:
		return problem.At("", "it does not say when it ends; give for, until_hit_ratio or both")
	case warm.Duration < shortestRun || warm.Duration > longestRun:
		return problem.At("for", "%s is out of range; write a time from 10ms to 168h", warm.Duration)
	case len(warm.Workloads) == 0:
		return problem.At("", "it repeats the zipf and hot-key workloads, and there is none; add one, or remove warm_up")
	case p.WarmUp.UntilHitRatio == nil:
		return nil
	case warm.Duration < 3*time.Second:
		return problem.At("for", "the hit ratio must hold for three seconds; allow more time than that")
	}
	goal := assertions.Assertion{Metric: metric.HitRatio.Name, Min: p.WarmUp.UntilHitRatio}
	if problems := problem.All(goal.Validate(warm.Plan())); len(problems) > 0 {
		return problem.At("until_hit_ratio", "%s", problems[0].Message)
	}
	return nil
}
