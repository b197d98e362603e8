package capacity

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/resource"
	"github.com/cachedrill/cachedrill/internal/traffic/predict"
)

// Planner adds a Plan to each variant of a simulated search that has ended. Each of the plan's
// cases is a further variant, searched from arithmetic and without repeats while the budget lasts.
type Planner struct {
	// Budget is the work of the whole command, the search itself included.
	Budget float64
	// Workers and Busy are as in Search.
	Workers int
	Busy    func() int
	// Given has the overrides that the user gave every variant.
	Given []string
	// Load returns a variant's profile with further overrides, and Limit what runs out first in it by arithmetic.
	Load  func(variant int, set []string) (*profile.Profile, error)
	Limit func(*profile.Profile) predict.Limit
	// RunTrial makes a trial of such a profile, with a seed that far past its own.
	RunTrial func(ctx context.Context, step Step, set []string, seedsUsed int) (*Trial, error)
	// Mask takes the secrets out of overrides.
	Mask func(set []string) []string
	// Progress is told of each case that ends, once the report has it.
	Progress func(line string) error
}

const outOfBudget = "the budget ran out"

// topic is the part of a plan that a case belongs to. The budget goes to the lower ones first.
type topic int

const (
	aboutLoss topic = iota
	aboutCalibration
	aboutLikelyFix
	aboutRecovery
	aboutSeed
	aboutCurve
	aboutOtherFix
)

func (t topic) isFix() bool { return t == aboutLikelyFix || t == aboutOtherFix }

// question is a case and its search.
type question struct {
	topic topic
	name  string
	// set has the overrides, and shown the same without secrets.
	set, shown []string
	// notBefore puts it behind its topic in the order of worth.
	notBefore topic
	// skip says why it cannot be tried.
	skip string
	// anchored is set if the case differs only in sizes. Arithmetic is then trusted for how much the limit changes, and not for where it is.
	anchored bool
	// predicted is the limit by arithmetic, and start a first scale for a case that has none.
	predicted predict.Limit
	start     float64

	variant, seed int
	profile       *profile.Profile
	// usual is the duration of the variant's own profile.
	usual    time.Duration
	settings Settings
	trials   []Trial
}

// Run spends the budget in rounds. Who gets how much in a round depends only on the rounds before, so the workers change nothing.
func (pl Planner) Run(ctx context.Context, r *Report) error {
	var questions []*question
	for variant := range r.Variants {
		asked, err := pl.ask(r, variant)
		if err != nil {
			return err
		}
		questions = append(questions, asked...)
	}
	slices.SortStableFunc(questions, func(a, b *question) int { return cmp.Compare(a.turn(), b.turn()) })
	r.takeAnswers(questions)
	for ctx.Err() == nil {
		round := admit(questions, pl.Budget-r.Work)
		if len(round) == 0 {
			break
		}
		search := Search{
			Workers: pl.Workers, Busy: pl.Busy, Discard: func(Step) {},
			RunTrial: func(ctx context.Context, step Step) (*Trial, error) {
				q := round[step.Variant]
				step.Variant = q.variant
				return pl.RunTrial(ctx, step, q.set, q.seed+step.Repeat)
			},
			Keep: func(i int, trial Trial) error {
				q := round[i]
				trial.Dir = ""
				q.trials, r.Work = append(q.trials, trial), r.Work+trial.Work
				if q.wants() > 0 || q.topic == aboutCurve || q.topic == aboutSeed {
					return nil
				}
				r.takeAnswers(questions)
				return pl.Progress(q.progress(r.Variants[q.variant]))
			},
		}
		for _, q := range round {
			search.Variants, search.Made = append(search.Variants, q.settings), append(search.Made, q.trials)
		}
		err := search.Run(ctx)
		r.takeAnswers(questions)
		if err != nil {
			return err
		}
	}
	return nil
}

// turn is its place in the order of worth. The first seed comes early, since the fixes are measured against it.
func (q *question) turn() topic {
	if q.topic == aboutSeed && q.seed == 0 {
		return aboutCalibration
	}
	return max(q.topic, q.notBefore)
}

// wants is the scale of the next trial, whatever it costs, or 0 if the search is over.
func (q *question) wants() float64 {
	if q.skip != "" || len(q.trials) >= maxTrials {
		return 0
	}
	scale, _ := q.settings.choose(levelsOf(q.trials))
	return scale
}

// admit shares out what is left of the budget, in order of worth. What a search does not use comes back for the next round.
func admit(questions []*question, left float64) (round []*question) {
	// A search from a good guess takes a pass, a failure and one trial to spare.
	const usualTrials = 3
	for _, q := range questions {
		scale := q.wants()
		next := q.settings.cost.at(scale) + 1 // so that rounding cannot keep the trial from being made
		switch {
		case scale == 0:
		case next <= left:
			share := min(usualTrials*next, left)
			q.settings.allowance, left = workOf(q.trials)+share, left-share
			round = append(round, q)
		case len(round) > 0:
			return round // it may yet fit into what those before it leave
		}
	}
	return round
}

// ask lists the cases of one variant, each with its search.
func (pl Planner) ask(r *Report, variant int) (questions []*question, err error) {
	v := r.Variants[variant]
	if v.Outcome == unfinished || v.Outcome == inconclusive {
		return nil, nil
	}
	p, err := pl.Load(variant, nil)
	if err != nil {
		return nil, err
	}
	all := slices.Concat(losses(p, r.Settings.costOf(p).length(v.Scale) < p.Duration), calibrationEnds(p, slices.Concat(pl.Given, v.Set)), seeds(v, p.Seed), curve(v))
	if v.FailsAt != nil {
		all = append(all, fixes(p, v.Answer)...)
	}
	for _, q := range all {
		q.variant, q.profile, q.usual, q.shown = variant, p, p.Duration, pl.Mask(q.set)
		if q.skip == "" && len(q.set) > 0 {
			changed, err := pl.Load(variant, q.set)
			switch {
			case err == nil:
				q.profile = changed
			case q.topic.isFix():
				continue // it does not go with this shop
			default:
				q.skip, _, _ = strings.Cut(err.Error(), "\n")
			}
		}
		if q.skip == "" {
			pl.aim(q, r.Settings, v)
		}
		questions = append(questions, q)
	}
	return questions, nil
}

// aim works out where a case's search starts and ends.
func (pl Planner) aim(q *question, main Settings, v Variant) {
	switch {
	case q.anchored && v.FailsAt != nil && !v.usedUp:
		// Arithmetic knows only when a resource is used up, and a bound broke before that.
	case q.anchored, q.topic == aboutLoss:
		q.predicted = pl.Limit(q.profile)
	case q.topic == aboutRecovery:
		// Arithmetic knows only the load at which a flush overloads nothing. A system recovers from more than that.
		q.start = 2 * pl.Limit(q.profile).Scale
	}
	if q.topic == aboutLoss && v.Predicted > 0 && q.predicted.Scale == v.Predicted {
		q.anchored, q.notBefore = true, aboutRecovery // it is not what limits the shop
	}
	s := Settings{Max: main.Max, Growth: main.Growth, Precision: main.Precision, once: true, cost: main.costOf(q.profile)}.Guided(q.predicted.Scale)
	if q.anchored && v.Predicted > 0 && v.Outcome == found {
		q.predicted.Scale *= v.Scale / v.Predicted
		s.Guess = min(roundDown(q.predicted.Scale), s.Max)
	}
	q.predicted.Scale = roundDown(q.predicted.Scale)
	s.Start = min(cmp.Or(s.Guess, roundDown(q.start), v.Scale, main.Start), s.Max)
	switch {
	case q.topic == aboutCurve:
		s.Max, s.floor = s.Start, s.Start
	case q.topic == aboutSeed:
		s.Guess = s.Start
	case q.topic.isFix():
		// A fix that fails just above the first failure buys nothing that a search could tell from chance.
		s.floor = min(roundDown(*v.FailsAt*(1+s.Precision)), s.Max)
		if s.Guess >= *v.FailsAt {
			s.floor = min(s.floor, s.Guess) // unless arithmetic expects that much
			break
		}
		if s.Guess > 0 {
			q.notBefore = aboutOtherFix
		}
		s.Start, s.Guess = s.floor, 0
	default:
		s.floor = roundDown(min(s.Start, main.Start) / maxDescent)
	}
	q.settings = s
}

// calibrationEnds leaves out the values that the user has set.
func calibrationEnds(p *profile.Profile, given []string) (questions []*question) {
	isGiven := func(setting string) bool {
		path, _, _ := strings.Cut(setting, "=")
		return slices.ContainsFunc(given, func(own string) bool {
			ownPath, _, _ := strings.Cut(own, "=")
			return strings.HasPrefix(path+".", strings.TrimSpace(ownPath)+".")
		})
	}
	for _, q := range []*question{{name: "worst case", set: p.Calibration.Worst()}, {name: "best case", set: p.Calibration.Best()}} {
		q.topic, q.anchored, q.set = aboutCalibration, true, slices.DeleteFunc(q.set, isGiven)
		if len(q.set) > 0 {
			questions = append(questions, q)
		}
	}
	return questions
}

// seeds has a search for each of a few seeds. Each goes on from the main search's trials with that seed.
func seeds(v Variant, first uint64) (questions []*question) {
	const count = 5
	if v.Outcome != found {
		return nil
	}
	for seed := range count {
		q := &question{topic: aboutSeed, name: fmt.Sprint("seed ", first+uint64(seed)), seed: seed}
		q.trials = slices.DeleteFunc(slices.Clone(v.Trials), func(t Trial) bool { return t.Seed != first+uint64(seed) })
		questions = append(questions, q)
	}
	return questions
}

// curve fills the charts in below the limit, since a good guess leaves few trials there.
func curve(v Variant) (questions []*question) {
	for _, share := range []float64{0.25, 0.5, 0.7, 0.85} {
		near := func(t Trial) bool { return t.Scale > (share-0.07)*v.Scale && t.Scale < (share+0.07)*v.Scale }
		if v.Scale > 0 && !slices.ContainsFunc(v.Trials, near) {
			questions = append(questions, &question{topic: aboutCurve, start: share * v.Scale})
		}
	}
	return questions
}

// answer is the case as far as its search has come.
func (q *question) answer(v Variant) Case {
	a := q.settings.answer(q.trials)
	c := Case{
		Name: q.name, Set: q.shown, Basis: partial, Scale: a.Scale, PeakRate: a.PeakRate, FailsAt: a.FailsAt,
		Predicted: q.predicted.Scale, Resource: a.Resource, GivesFirst: a.GivesFirst, Trials: len(q.trials),
	}
	c.Shortened = q.profile.Duration < q.usual || a.passed.Shortened > 0
	switch {
	case q.skip != "":
		return Case{Name: q.name, Basis: notTried, Note: q.skip}
	case a.Outcome == inconclusive && a.Scale == 0 && a.FailsAt == nil:
		c.Basis, c.Note = notTried, q.trials[0].Reason
	case a.Outcome == inconclusive:
		c.Note = a.Reason
	case a.Outcome != unfinished:
		c.Basis = simulated
	case a.Scale > 0 || a.FailsAt != nil:
	case c.Predicted == 0:
		c.Basis, c.Note = notTried, outOfBudget
	default:
		c.Basis, c.Scale, c.PeakRate = arithmetic, c.Predicted, peakAt(q.profile, c.Predicted)
		if q.predicted.Resource != resource.Unknown {
			c.Resource = &q.predicted.Resource
		}
	}
	// A fix is tried with the first seed, whose own limit may be above the answer, which is that of the worst seed.
	without := v.Scale
	if c.Basis != arithmetic {
		without = max(without, v.firstSeedLimit)
	}
	switch {
	case !q.topic.isFix():
	case c.Basis == simulated && c.FailsAt != nil && c.Scale <= without*(1+q.settings.Precision):
		c.Gain = new(0.0)
		if without > 0 {
			c.under = max(*c.FailsAt/without-1, q.settings.Precision)
		}
		isOld := slices.ContainsFunc(v.broken, func(b report.TrialBound) bool { return b.Bound == a.GivesFirst })
		if len(a.broken) > 0 && !isOld && a.Resource == nil {
			c.Note = "breaks " + a.broken[0].Metric // as a longer lifetime does to a bound on staleness
		}
	case c.Scale > without && without > 0, c.Basis == arithmetic && without > 0:
		c.Gain = new(c.Scale/without - 1)
	}
	return c
}

func (q *question) progress(v Variant) string {
	c := q.answer(v)
	figure := c.limit()
	if q.topic.isFix() {
		figure = c.gain()
	}
	return fmt.Sprintf("Tried: %s: %s.", strings.Join(append([]string{q.name}, v.Set...), ", "), figure)
}

// takeAnswers writes every variant's plan afresh.
func (r *Report) takeAnswers(questions []*question) {
	for i := range r.Variants {
		v := &r.Variants[i]
		v.Plan, v.Curve = Plan{}, nil
		first := slices.IndexFunc(questions, func(q *question) bool { return q.variant == i && q.topic == aboutSeed && q.seed == 0 })
		if first >= 0 {
			v.firstSeedLimit = questions[first].answer(*v).Scale
		}
		for _, q := range questions {
			if q.variant == i {
				v.take(q)
			}
		}
		rankFixes(v.Fixes)
		r.conclude(v)
	}
	r.sumUp()
}

func (v *Variant) take(q *question) {
	switch c := q.answer(*v); q.topic {
	case aboutLoss:
		v.Losses = append(v.Losses, c)
	case aboutCalibration:
		v.Calibration = append(v.Calibration, c)
	case aboutRecovery:
		v.Recovery = &c
	case aboutSeed:
		if c.Basis == simulated {
			v.Seeds = append(v.Seeds, c)
		}
	case aboutCurve:
		v.Curve = append(v.Curve, slices.DeleteFunc(slices.Clone(q.trials), func(t Trial) bool { return t.Verdict == assertions.Inconclusive })...)
	case aboutLikelyFix, aboutOtherFix:
		v.Fixes = append(v.Fixes, c)
	}
}
