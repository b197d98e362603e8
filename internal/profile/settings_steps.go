package profile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/results"
)

// timedStep is one repetition of a step, with its key in the profile and the time for which it acts.
type timedStep struct {
	fault.Step
	key  string
	acts results.Span
}

func (s timedStep) actsAt(moment time.Duration) bool {
	return s.acts.From <= moment && moment < s.acts.To
}

// checkShopSteps follows the shop's settings through the run. It refuses a step that would leave
// the shop with settings that are not valid, or act on a replica or a shard that is not there by then.
func (l *loader) checkShopSteps() error {
	if l.Shop == nil {
		return nil
	}
	var problems problem.List
	for i, step := range l.AllowedFaults() {
		problems.Add("", l.checkTimedSteps([]timedStep{{step, allowedFaultKey(i), results.Span{To: clock.Forever}}}))
	}
	var steps []timedStep
	for i, step := range l.Chaos {
		for _, repetition := range step.Repetitions(l.Duration) {
			acts := repetition.Planned(l.Duration).Span
			if len(step.Set) > 0 && step.For == nil {
				acts.To = l.Duration
			}
			steps = append(steps, timedStep{repetition, fmt.Sprint("chaos.", i), acts})
		}
	}
	slices.SortStableFunc(steps, func(a, b timedStep) int { return cmp.Compare(a.At, b.At) })
	if len(steps) <= maxItems { // more are refused anyway
		problems.Add("", l.checkTimedSteps(steps))
	}
	return problems.Err()
}

// checkTimedSteps looks at each moment at which a step begins or ends, and stops at the first with a problem.
func (l *loader) checkTimedSteps(steps []timedStep) error {
	var moments []time.Duration
	for _, s := range steps {
		if len(s.Set) > 0 || fault.Has(s.Type, fault.LosesReplica) {
			moments = append(moments, s.acts.From, s.acts.To)
		}
	}
	slices.Sort(moments)
	moments = slices.Compact(moments)
	for i := 0; i+1 < len(moments); i++ {
		config, err := l.shopAt(moments[i], steps)
		if err != nil {
			return err
		}
		for _, s := range steps {
			err := l.checkStepUnder(s, config, results.Span{From: moments[i], To: moments[i+1]})
			if err != nil {
				return problem.Under(s.key, err)
			}
		}
	}
	return nil
}

// shopAt returns the settings that are in force at a moment. It blames a problem on the latest step.
func (l *loader) shopAt(moment time.Duration, steps []timedStep) (shop.Config, error) {
	config, latest := *l.Shop, timedStep{}
	for _, s := range steps {
		if len(s.Set) == 0 || !s.actsAt(moment) {
			continue
		}
		var err error
		config, err = config.With(s.Set)
		if err != nil {
			return config, problem.Under(s.key+".set", err)
		}
		latest = s
	}
	if latest.key == "" {
		return config, nil
	}
	var problems problem.List
	for _, p := range problem.All(config.CheckChangeFrom(l.Shop)) {
		if latest.setsPartOf(p.Key) {
			problems.Add(latest.key+".set", p)
		} else {
			problems.Addf(latest.key+".set", "from %s on, shop.%s would not fit: %s", units.Moment(moment), p.Key, p.Message)
		}
	}
	return config, problems.Err()
}

func (s timedStep) setsPartOf(key string) bool {
	for path := range s.Set {
		if strings.HasPrefix(key+".", path+".") {
			return true
		}
	}
	return false
}

// checkStepUnder checks a step against the settings that are in force for a span.
func (l *loader) checkStepUnder(s timedStep, config shop.Config, span results.Span) error {
	// shardsLead is time enough for any fault on the cache to get ready.
	const shardsLead = 5 * time.Second
	switch {
	case fault.Has(s.Type, fault.LosesReplica) && s.actsAt(span.From) && s.LostReplica() >= config.Database.Replicas:
		return problem.At("replica", "there is no replica %d at %s, as the shop has %s; count from 0, or raise shop.database.replicas",
			s.LostReplica(), units.Moment(span.From), units.Counted(config.Database.Replicas, "replica"))
	case s.Needs().Cache && config.Cache.Shards != l.Shop.Cache.Shards && s.acts.From < span.To+shardsLead && s.acts.To >= span.From:
		return problem.At("at", "%s finds its shards before the run, and a set step has changed their number from %s; end this step before that, or start it %s after they are put back",
			s.Type, units.Moment(span.From), units.Duration(shardsLead))
	default:
		return nil
	}
}
