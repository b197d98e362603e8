//go:build !race

package services

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/internal/target/httptarget"
	"github.com/cachedrill/cachedrill/results"
)

var (
	seeds     = flag.Uint64("seeds", 1000, "how many services to try")
	firstSeed = flag.Uint64("first-seed", 1, "the first one's seed; with -seeds 1 its design, profile and verdict are printed")
)

// trueCauses lists, for each bug, the causes that say something true of it.
var trueCauses = map[Bug][]diagnose.Kind{
	InvalidatesNothing: {"no-invalidation", "never-invalidated"},
	ExpiresLate:        {"ttl", "no-invalidation", "never-invalidated", "stale-edge"},
	LosesSome:          {"never-invalidated"},
	InvalidatesLate:    {"invalidator-lag", "stale-edge"},
	OneServerMisses:    {"stale-server"},
	KeepsGzipCopy:      {"stale-variant"},
	KeepsPlainCopy:     {"stale-variant"},
	EdgeNotPurged:      {"stale-edge", "no-invalidation", "never-invalidated"},
	EdgePurgedFirst:    {"stale-refill", "refill-race"},
	KeepsOldFill:       {"refill-race"},
	ServesReplica:      {"replica-lag"},
	GarblesValue:       {"wrong-value"},
	SharesEntry:        {"wrong-key"},
	LosesInPause:       {"lost-in-fault", "never-invalidated"},
	LetsHerdThrough:    {"herd"},
	HoldsTooFew:        {"small-cache"},
	LacksKeys:          {"missing-keys"},
}

// trial is one service, drilled once.
type trial struct {
	seed   uint64
	design Design
	drill  Drill
	truth  Truth
	// verdict is the run's, and reason that of the first bound that has it. cause is that of any bound, or a wrong one if there is one.
	verdict assertions.Verdict
	reason  string
	cause   diagnose.Kind
}

func try(seed uint64) (trial, error) {
	random := rand.New(rand.NewPCG(seed, 0))
	t := trial{seed: seed, drill: NewDrill(random)}
	t.design = NewDesign(random, t.drill)
	drilled, truth, err := drillService(seed, random, t.design, t.drill)
	if err != nil {
		return t, err
	}
	recording, judgement := drilled.Recording, drilled.Judgement
	t.truth, t.verdict, t.reason = truth, judgement.Verdict, strings.Join(judgement.Doubts, "; ")
	if i := slices.IndexFunc(judgement.Results, func(r assertions.Result) bool { return r.Verdict == t.verdict }); i >= 0 {
		t.reason = judgement.Results[i].Reason
	}
	for _, cause := range diagnose.Explain(recording, judgement) {
		if cause != nil && (t.cause == "" || t.causeIsTrue()) {
			t.cause = cause.Kind
		}
	}
	if *seeds == 1 {
		fmt.Printf("%+v\n%+v\n%s", t.design, t.truth, t.drill.Profile(t.design))
		err = report.NewView(drilled).Terminal(os.Stdout, report.Style{})
	}
	return t, err
}

func drillService(seed uint64, random *rand.Rand, d Design, drill Drill) (report.Run, Truth, error) {
	p, err := profile.Parse("service.yaml", []byte(drill.Profile(d)), profile.Options{Seed: &seed})
	if err != nil {
		return report.Run{}, Truth{}, err
	}
	virtual := clock.NewVirtual()
	service := New(d, virtual, random, drill.Bound)
	recording, err := record(p, virtual, service)
	if err != nil {
		return report.Run{}, Truth{}, err
	}
	return report.Run{Recording: recording, Judgement: assertions.Judge(recording, p.Assertions)}, service.Truth, nil
}

// record drills the service through the real HTTP client.
func record(p *profile.Profile, virtual *clock.Virtual, service *Service) (*results.Recording, error) {
	return recordThrough(p, virtual, service, service.Handle)
}

func recordThrough(p *profile.Profile, virtual *clock.Virtual, service *Service, handle fasthttp.RequestHandler) (*results.Recording, error) {
	inputs := p.TargetInputs()
	inputs.Clock = virtual
	client, err := httptarget.NewInProcess(p.Target, inputs, handle)
	if err != nil {
		return nil, err
	}
	env := &run.Environment{Clock: virtual, Target: client, TargetConfig: p.Target, Simulated: true}
	env.System.Cache, env.System.CacheDisposable = SharedCache{service}, true
	env.Signals = map[string]signals.Source{}
	for name, signal := range p.Signals {
		env.Signals[name], err = signal.Open(p.Secrets().Env, signals.Systems{Page: service.Metrics})
		if err != nil {
			return nil, err
		}
	}
	var file bytes.Buffer
	deadlock := virtual.Run(func() {
		stop := run.NewStop(virtual)
		var prepared *preflight.PreparedRun
		prepared, err = preflight.Prepare(p, env, stop)
		if err != nil {
			return
		}
		// The first report comes a second into the load, and the first write a second later.
		_, err = engine.Run(prepared, &file, stop, engine.Options{Progress: func(progress live.Progress) {
			if service.Truth.From == clock.Forever {
				service.Begin(virtual.Now()-progress.Elapsed, p.Duration)
			}
		}})
	})
	if err != nil || deadlock != nil {
		return nil, fmt.Errorf("%w %w", err, deadlock)
	}
	return results.Read(&file)
}

// causeIsTrue holds "no invalidation at all" against the writes that were in fact invalidated.
func (t trial) causeIsTrue() bool {
	switch {
	case t.design.Bug == LosesSome && t.cause == "no-invalidation":
		return t.truth.Invalidated == 0
	case t.cause == "stale-edge" && t.design.Edge.TTL == 0:
		return false
	// Such an edge is purged, and fills again from an origin that the replica keeps stale.
	case t.design.Bug == KeepsOldFill && t.cause == "stale-refill":
		return t.design.Edge.TTL > 0
	// A service that has no cache but its edge, and invalidates nothing, is one whose edge is not purged.
	case t.design.Bug == InvalidatesNothing && t.design.Local.TTL+t.design.Shared.TTL == 0:
		return slices.Contains(trueCauses[EdgeNotPurged], t.cause)
	}
	return slices.Contains(trueCauses[t.design.Bug], t.cause)
}

func TestSweepVerdictsAgreeWithTheServicesTruth(t *testing.T) {
	slow.Skip(t)
	trials := make([]trial, *seeds)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range trials {
		group.Go(func() (err error) {
			if trials[i], err = try(*firstSeed + uint64(i)); err != nil {
				return fmt.Errorf("seed %d: %w", trials[i].seed, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}

	var sound, soundPassed, broken, brokenFailed, failures, causes, rightCauses int
	outcomes := map[string][]uint64{}
	for _, trial := range trials {
		outcome := fmt.Sprintf("%-32s %-12s", trial.design.Bug, trial.verdict)
		switch truth := trial.truth; {
		case trial.verdict == assertions.Pass && truth.Broken != "":
			outcome = "FALSE PASS " + outcome
		case trial.verdict == assertions.Fail && truth.Served <= trial.drill.Bound && !truth.ServedWrong && !truth.Overloaded,
			trial.verdict == assertions.Fail && trial.design.Bug == NoBug:
			outcome = "FALSE FAIL " + outcome
		case trial.cause != "" && !trial.causeIsTrue():
			outcome += " wrong cause:"
		}
		outcome += " " + string(trial.cause)
		if trial.verdict == assertions.Fail && !trial.design.HitHeader {
			outcome += " (no hit header)"
		}
		outcomes[outcome] = append(outcomes[outcome], trial.seed)
		count := func(n *int, counts bool) {
			if counts {
				*n++
			}
		}
		count(&sound, trial.design.Bug == NoBug)
		count(&soundPassed, trial.design.Bug == NoBug && trial.verdict == assertions.Pass)
		count(&broken, trial.truth.Broken != "")
		count(&brokenFailed, trial.truth.Broken != "" && trial.verdict == assertions.Fail)
		count(&failures, trial.verdict == assertions.Fail)
		count(&causes, trial.cause != "")
		count(&rightCauses, trial.causeIsTrue())
	}
	for _, outcome := range slices.Sorted(maps.Keys(outcomes)) {
		log, seeds := t.Logf, outcomes[outcome]
		if strings.HasPrefix(outcome, "FALSE") {
			log = t.Errorf
		}
		log("%5d × %s; seeds %v", len(seeds), outcome, seeds[:min(len(seeds), 4)])
	}
	for _, share := range []struct {
		what                    string
		part, whole, minPercent int
	}{
		{"sound services passed", soundPassed, sound, 98},
		{"broken services failed, and were not merely inconclusive", brokenFailed, broken, 0},
		{"failures got a cause", causes, failures, 80},
		{"causes were right", rightCauses, causes, 98},
	} {
		log := t.Logf
		if 100*share.part < share.minPercent*share.whole {
			log = t.Errorf
		}
		log("%d of %d %s", share.part, share.whole, share.what)
	}
}

// In each of these, the late purge of an earlier write empties the whole cache just in time for a later one.
func TestAnEarlierWritesPurgeHidesNoLateInvalidation(t *testing.T) {
	for _, seed := range []uint64{101149, 101334, 102684, 109887} {
		got, err := try(seed)
		if err != nil || got.design.Bug != InvalidatesLate || !got.design.PurgesAll || got.verdict == assertions.Pass {
			t.Errorf("seed %d: %s is %s (%v)", seed, got.design.Bug, got.verdict, err)
		}
	}
}

// In such a service another key's write hides a lost invalidation from every reader. Few seeds draw one, so they are picked out.
func TestSweepAPurgeOfEverythingHidesNoLostInvalidation(t *testing.T) {
	slow.Skip(t)
	// Every restore of this one happens to be invalidated.
	picked := []uint64{123668}
	for seed := *firstSeed; uint64(len(picked)) <= *seeds/50; seed++ {
		random := rand.New(rand.NewPCG(seed, 0))
		d := NewDesign(random, NewDrill(random))
		if d.Bug == LosesSome && d.PurgesAll {
			picked = append(picked, seed)
		}
	}
	for _, seed := range picked {
		got, err := try(seed)
		if err != nil || !got.design.PurgesAll || got.truth.Broken != "" && got.verdict == assertions.Pass {
			t.Errorf("seed %d is %s, and the truth is %q (%v)", seed, got.verdict, got.truth.Broken, err)
		}
	}
}
