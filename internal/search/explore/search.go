package explore

import (
	"errors"
	"math"
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
)

// parent is a schedule that was tried, from which others are drawn.
type parent struct {
	schedule profile.Schedule
	// near has its nearness to each bound that it did not break.
	near     map[int]float64
	suspects []string
	// children counts the trials that were drawn from it.
	children int
}

// pool has every schedule that was tried and is safe to vary.
type pool struct{ parents []*parent }

func (p *pool) add(o *outcome, simulated bool) {
	if o.Judgement.Aborted != "" && !simulated {
		return
	}
	added := &parent{schedule: o.schedule, near: map[int]float64{}, suspects: suspects(o.Trial)}
	strain := strainOf(o.Recording)
	for i, r := range o.Judgement.Results {
		if r.Verdict != assertions.Fail {
			added.near[o.bounds[i]] = nearness(r, strain)
		}
	}
	p.parents = append(p.parents, added)
}

// nearest is the schedule that came closest to a bound. Each child that it has had counts against it, so that a dead end is left.
func (p *pool) nearest(bound int) (best *parent) {
	const fade = 0.85
	bestScore := 0.0
	for _, candidate := range p.parents {
		near, judged := candidate.near[bound]
		score := (0.01 + near) * math.Pow(fade, float64(candidate.children))
		if judged && score >= bestScore {
			best, bestScore = candidate, score
		}
	}
	return best
}

// search varies what came nearest to each bound in turn, and shrinks what that finds, until the budget ends.
func (e *explorer) search() {
	// Drafts and refusals take nothing of the budget, so they are counted, or a profile that allows nothing more would never end.
	const patience, setback = 200, 40
	for barren := 0; barren < patience && e.err == nil && len(e.pool.parents) > 0; barren++ {
		from, limit := e.chooseParent(), e.Budget-e.reserved(30)
		if e.spent+e.cost(from.schedule.Duration) > limit {
			barren += setback
			continue
		}
		var s profile.Schedule
		ok := false
		if e.searched.trials%3 == 0 && barren <= 1 {
			s, ok = e.crowdNextKey()
		}
		if !ok {
			s, ok = e.mutated(from)
		}
		if !ok {
			continue
		}
		known, rows := len(e.findings), len(e.rows)
		o, err := e.try(Searching, searchName, s, limit)
		if err != nil {
			if errors.Is(err, ErrBudget) || len(e.rows) > rows {
				barren += setback
			}
			continue
		}
		barren = 0
		from.children++
		e.weigh(&e.searched, o)
		if len(e.findings) > known {
			e.refine(e.spent + max(e.left()*2/3, min(e.left(), e.reserved(30))))
		}
	}
}

func (e *explorer) chooseParent() *parent {
	// One draw in four ignores nearness, since a failure that gives no warning is near to nothing.
	if len(e.decided) > 0 && e.random.IntN(4) > 0 {
		best := e.pool.nearest(e.random.IntN(len(e.decided)))
		if best != nil {
			return best
		}
	}
	return oneOf(e.random, e.pool.parents)
}

// foregone reports whether a schedule had better not be tried, since it has all that a known failure needs. A few are
// tried even so, as two failures may need the same: any write, say.
func (e *explorer) foregone(s profile.Schedule) bool {
	has, again := e.ingredients(s), e.random.IntN(10) > 0
	return slices.ContainsFunc(e.findings, func(f *finding) bool {
		return containsAll(has, f.needs) && (f.harmful || again && len(f.needs) > 0)
	})
}
