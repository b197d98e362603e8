//go:build !race

package services

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/internal/search/explore"
	"github.com/cachedrill/cachedrill/workloads"
)

var (
	// A sound service takes every trial that it may have, and so costs several times as much as one with a bug.
	exploreBuggy  = flag.Int("explore-buggy", 4, "how many services with a bug to explore, from -first-seed; with one in all its trials are printed")
	exploreSound  = flag.Int("explore-sound", 1, "how many sound ones")
	exploreTrials = flag.Int("explore-trials", 30, "the trials that each exploration may make, and as many random schedules")
)

// generated is a System that starts its service afresh for each trial.
type generated struct {
	seed   uint64
	design Design
	drill  Drill
}

func (g generated) Try(_ context.Context, p *profile.Profile) (*explore.Trial, error) {
	virtual := clock.NewVirtual()
	recording, err := record(p, virtual, New(g.design, virtual, rand.New(rand.NewPCG(g.seed, p.Seed)), g.drill.Bound))
	if err != nil {
		return nil, explore.RefusedError{Err: err}
	}
	judgement := assertions.Judge(recording, p.Assertions)
	return &explore.Trial{Recording: recording, Judgement: judgement, Causes: diagnose.Explain(recording, judgement)}, nil
}

// exploration says at which trial each method first broke a bound, or 0 if it did not.
type exploration struct {
	generated
	aimed, random int
	report        *explore.Report
}

// drawServices takes the seeds in order until it has enough of each kind.
func drawServices(buggy, sound int) (all []generated) {
	wanted := map[bool]int{false: buggy, true: sound}
	for seed := *firstSeed; len(all) < buggy+sound; seed++ {
		random := rand.New(rand.NewPCG(seed, 0))
		g := generated{seed: seed, drill: NewDrill(random)}
		g.design, g.drill.Explores = NewDesign(random, g.drill), true
		if wanted[g.design.Bug == NoBug] > 0 {
			wanted[g.design.Bug == NoBug]--
			all = append(all, g)
		}
	}
	return all
}

func exploreService(ctx context.Context, g generated) (exploration, error) {
	x := exploration{generated: g}
	p, err := profile.Parse("service.yaml", []byte(x.drill.Profile(x.design)), profile.Options{Seed: &g.seed})
	if err != nil {
		return x, err
	}

	found := errors.New("found")
	x.report, err = explore.Run(ctx, p, x.generated, explore.Options{
		Budget: time.Duration(*exploreTrials) * explore.SimulatedTrial, Simulated: true,
		Save: func(r *explore.Report) error {
			if len(r.Findings) > 0 {
				return found
			}
			return nil
		},
	})
	if errors.Is(err, found) {
		x.aimed, err = len(x.report.Trials), nil
	}
	if *exploreBuggy+*exploreSound == 1 {
		fmt.Printf("%+v\n%s%+v\n%+v\n%+v\n", x.design, x.drill.Profile(x.design), x.report.Trials, x.report.Tried, x.report.NotTried)
		for _, f := range x.report.Findings {
			fmt.Printf("%s, %s: %s\n%+v\n", f.Metric, f.Cause, f.Trial.Judgement.Results[f.Result].Reason, f.Schedule)
		}
	}
	if err == nil && x.design.Bug != NoBug {
		x.random, err = tryAtRandom(ctx, p, g, rand.New(rand.NewPCG(g.seed, 1)))
	}
	return x, err
}

// tryAtRandom returns the number of the first random schedule that breaks a bound. One that is refused costs no trial.
func tryAtRandom(ctx context.Context, p *profile.Profile, system explore.System, random *rand.Rand) (int, error) {
	allowance, err := explore.NewAllowance(p)
	if err != nil {
		return 0, err
	}
	for made, drawn := 0, 0; made < *exploreTrials; drawn++ {
		if drawn > 100**exploreTrials {
			return 0, fmt.Errorf("random schedules are refused: %w", err)
		}
		s := randomSchedule(allowance, random)
		var drill *profile.Profile
		var trial *explore.Trial
		err = allowance.Check(s)
		if err == nil {
			drill, err = p.WithSchedule(s)
		}
		if err == nil {
			trial, err = system.Try(ctx, drill)
		}
		if err != nil {
			continue
		}
		made++
		if trial.Judgement.Verdict == assertions.Fail {
			return made, nil
		}
	}
	return 0, nil
}

// randomSchedule is the ordinary traffic with one to four steps of any kind that is allowed, each at any time that leaves it
// long enough to show. Reads pick their key as visitors do, and writes and faults from all that they may.
func randomSchedule(a *explore.Allowance, random *rand.Rand) profile.Schedule {
	s := profile.Schedule{Duration: 12 * time.Second, Seed: random.Uint64N(1e6), Workloads: slices.Clone(a.Traffic)}
	for i := range 1 + random.IntN(4) {
		name, at, length := fmt.Sprint("step", i), between(random, time.Second, 6*time.Second), between(random, time.Second, 3*time.Second)
		key := fmt.Sprint("k", int(math.Pow(Keys, random.Float64())))
		read := workloads.Workload{Name: name, Read: a.Reads[0], At: at, For: length, Rate: workloads.Rate(1 + random.IntN(int(a.MaxRate)))}
		switch kind := random.IntN(3); {
		case kind == 0 && len(a.Faults) > 0:
			step := a.Place(pick(random, a.Faults...), key, at, length)
			step.Name = name
			s.Chaos = append(s.Chaos, step)
		case kind == 1 || len(a.Writes) == 0:
			read.Type = pick(random, workloads.HotKey, workloads.Scan, workloads.Enumeration)
			if read.Type == workloads.HotKey {
				read.Key = key
			}
			s.Workloads = append(s.Workloads, read)
		default:
			write := a.Writes[0]
			write.Name, write.At, write.Keys = name, at, []string{pick(random, write.Keys...)}
			s.Workloads = append(s.Workloads, write)
		}
	}
	return a.Fit(s)
}

func TestSweepExploreFindsThePlantedBugs(t *testing.T) {
	slow.Skip(t)
	services := drawServices(*exploreBuggy, *exploreSound)
	all := make([]exploration, len(services))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range all {
		group.Go(func() (err error) {
			all[i], err = exploreService(t.Context(), services[i])
			if err != nil {
				return fmt.Errorf("seed %d: %w", all[i].seed, err)
			}
			t.Logf("seed %d, %s: %s; first failure at trial %d, and at random %d", all[i].seed, all[i].design.Bug, all[i].report.Verdict, all[i].aimed, all[i].random)
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}

	outcomes := map[string][]uint64{}
	for _, x := range all {
		outcome := fmt.Sprintf("%-32s %-12s", x.design.Bug, x.report.Verdict)
		if x.design.Bug != NoBug {
			outcome += fmt.Sprintf(" found at random: %t", x.random > 0)
		} else if x.aimed > 0 {
			t.Errorf("seed %d: a sound service has a finding on %s, by %s", x.seed, x.report.Findings[0].Metric, x.report.Findings[0].Aim)
		}
		outcomes[outcome] = append(outcomes[outcome], x.seed)
	}
	for _, outcome := range slices.Sorted(maps.Keys(outcomes)) {
		seeds := outcomes[outcome]
		t.Logf("%5d × %s; seeds %v", len(seeds), outcome, seeds[:min(len(seeds), 6)])
	}

	planted := slices.DeleteFunc(slices.Clone(all), func(x exploration) bool { return x.design.Bug == NoBug })
	var aimed, random int
	for _, trials := range []int{*exploreTrials / 6, *exploreTrials / 3, *exploreTrials * 2 / 3, *exploreTrials} {
		aimed, random = 0, 0
		for _, x := range planted {
			if x.aimed > 0 && x.aimed <= trials {
				aimed++
			}
			if x.random > 0 && x.random <= trials {
				random++
			}
		}
		t.Logf("within %d trials, explore found %d of %d planted bugs, and random schedules %d", trials, aimed, len(planted), random)
	}
	// A few services may all have bugs that any write shows, so only many can tell the two apart.
	if 100*aimed < 90*len(planted) || aimed < random || len(planted) >= 100 && aimed == random {
		t.Error("explore must find 90% of the bugs, and more than random schedules do")
	}
}
