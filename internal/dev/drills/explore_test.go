//go:build !race

package drills_test

import (
	"cmp"
	"errors"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/internal/run/runner/trials"
	"github.com/cachedrill/cachedrill/internal/search/explore"
	"github.com/cachedrill/cachedrill/profiles/builtin"
	"github.com/cachedrill/cachedrill/workloads"
)

var (
	exploreAll    = flag.Bool("explore", false, "explore every drill, and not only a few cheap ones")
	exploreBudget = flag.Duration("budget", 10*time.Minute, "the budget of each exploration")
)

// cheapToExplore are the drills that are explored without the flag.
var cheapToExplore = []string{"refill-race", "read-your-writes", "cold-start"}

// item is a workload, a chaos step or a bound, as the file has it.
type item = map[string]any

// unscheduled loads a drill without its schedule, by one rule for all:
//
//   - The reads that start at 0s stay. Later ones go.
//   - Writes keep their keys and routes, and lose their times.
//   - The chaos steps go. Every fault that the shop can simulate is allowed, by its type alone.
//   - The rate may go up to the drill's own peak.
//   - The bounds stay. One on a workload that went goes with it, and one during such a workload holds throughout.
//     One that names a chaos step applies to every fault of that step's type.
func unscheduled(t *testing.T, name string, naive bool) *profile.Profile {
	t.Helper()
	original, err := profile.Load(name, profile.Options{Naive: naive})
	check(t, err)
	text, err := builtin.YAML(name)
	check(t, err)
	var file struct {
		Workloads, Assertions []item
		Naive                 item `yaml:",omitempty"`
		Explore               item
		Rest                  item `yaml:",inline"`
	}
	check(t, yaml.Unmarshal(text, &file))

	gone := map[any]bool{}
	for _, w := range original.Workloads {
		gone[w.Name] = !w.Writes() && w.At > 0
	}
	file.Workloads = slices.DeleteFunc(file.Workloads, func(w item) bool { return gone[w["name"]] })
	for _, w := range file.Workloads {
		if w["type"] == string(workloads.Write) {
			delete(w, "at")
			delete(w, "for")
		}
	}
	maps.DeleteFunc(file.Naive, func(path string, _ any) bool { return !strings.HasPrefix(path, "shop.") })
	delete(file.Rest, "chaos")

	named := map[any]bool{}
	file.Assertions = slices.DeleteFunc(file.Assertions, func(bound item) bool { return gone[bound["workload"]] })
	for _, bound := range file.Assertions {
		for _, scope := range []string{"during", "except", "after"} {
			named[bound[scope]] = true
			if gone[bound[scope]] {
				delete(bound, scope)
			}
		}
	}
	var faults []item
	for _, kind := range fault.Types() {
		needs := fault.Step{Type: kind}.Needs()
		if needs.Network || needs == (fault.Resources{}) || kind == "fail-origin" && !original.UsesEdge() {
			continue // the shop has no proxy, runs no command and takes no purge; and only an edge has an origin
		}
		if fault.Has(kind, fault.ChangesSettings|fault.LosesReplica) {
			continue // only a profile can say what to set, and the drills have no replica to spare
		}
		allowed := item{"type": kind}
		for _, step := range original.Chaos {
			if step.Type == kind && named[step.Name] {
				allowed["name"] = step.Name
			}
		}
		faults = append(faults, allowed)
	}
	file.Explore = item{"faults": faults, "max_rate": workloads.Rate(original.PeakRate()).String()}

	text, err = yaml.Marshal(file)
	check(t, err)
	path := filepath.Join(t.TempDir(), "unscheduled.yaml")
	check(t, os.WriteFile(path, text, 0o600))
	p, err := profile.Load(path, profile.Options{Naive: naive})
	check(t, err)
	return p
}

// exploreUntil stops at the first finding that is wanted.
func exploreUntil(t *testing.T, p *profile.Profile, wanted func(explore.Finding) bool) *explore.Report {
	t.Helper()
	errFound := errors.New("found")
	report, err := explore.Run(t.Context(), p, new(trials.Simulation), explore.Options{
		Budget: *exploreBudget, Simulated: true,
		Save: func(r *explore.Report) error {
			if slices.ContainsFunc(r.Findings, wanted) {
				return errFound
			}
			return nil
		},
	})
	if !errors.Is(err, errFound) {
		check(t, err)
	}
	return report
}

// mustFailAgain saves a finding as a profile, and simulates that file.
func mustFailAgain(t *testing.T, f explore.Finding) {
	t.Helper()
	dir := t.TempDir()
	text, err := f.Profile.Standalone("A finding.", dir)
	check(t, err)
	path := filepath.Join(dir, "finding.yaml")
	check(t, os.WriteFile(path, text, 0o600))
	_, j := simulate(t, path, profile.Options{})
	if !breaks(j, f.Metric) {
		t.Errorf("the finding of %q on %s does not fail again:\n%s", f.Aim, f.Metric, text)
	}
}

func breaks(j assertions.Judgement, metric string) bool {
	return slices.ContainsFunc(j.Results, func(r assertions.Result) bool { return r.Verdict == assertions.Fail && r.Assertion.Metric == metric })
}

// isCured reports whether the drill's defences keep a finding's schedule from breaking the drill's metric.
// If not, the finding is of the same kind as the drill's, but harsher or by another way.
func (d drill) isCured(t *testing.T, f explore.Finding) bool {
	t.Helper()
	defended, err := unscheduled(t, d.name, false).WithSchedule(f.Schedule)
	check(t, err)
	trial, err := new(trials.Simulation).Try(t.Context(), defended)
	check(t, err)
	return !breaks(trial.Judgement, d.fails)
}

// isShownBy wants the drill's own cause, under the drill's own metric: with every fault allowed, some bound always breaks.
func (d drill) isShownBy(f explore.Finding) bool {
	for i, result := range f.Trial.Judgement.Results {
		cause := cmp.Or(f.Trial.Causes[i], &diagnose.Cause{}).Kind
		if result.Verdict == assertions.Fail && result.Assertion.Metric == d.fails && cause == f.Cause && slices.Contains(d.causes, string(cause)) {
			return true
		}
	}
	return false
}

func TestSweepExploreFindsTheNaiveFailures(t *testing.T) {
	slow.Skip(t)
	var explored, found, cured atomic.Int64
	t.Cleanup(func() {
		t.Logf("found %d of %d, and the defences cure %d of those", found.Load(), explored.Load(), cured.Load())
		if int(explored.Load()) == len(drills) && found.Load()*26 < explored.Load()*22 {
			t.Error("that is under 22 in 26")
		}
	})
	for _, d := range drills {
		cheap := slices.Contains(cheapToExplore, d.name)
		if !cheap && !*exploreAll {
			continue
		}
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			report := exploreUntil(t, unscheduled(t, d.name, true), d.isShownBy)
			explored.Add(1)
			i := slices.IndexFunc(report.Findings, d.isShownBy)
			switch {
			case i >= 0:
				found.Add(1)
				t.Logf("found in trial %d, by %s", len(report.Trials), report.Findings[i].Aim)
				mustFailAgain(t, report.Findings[i])
				if d.isCured(t, report.Findings[i]) {
					cured.Add(1)
				} else {
					t.Log("the defences do not cure it")
				}
			case cheap:
				t.Errorf("not found in %d trials", len(report.Trials))
				fallthrough
			default:
				logFindings(t, report)
			}
		})
	}
}

func logFindings(t *testing.T, report *explore.Report) {
	t.Helper()
	t.Logf("%d trials, %d findings", len(report.Trials), len(report.Findings))
	for _, f := range report.Findings {
		var steps []string
		for _, w := range f.Schedule.Workloads {
			steps = append(steps, w.Name)
		}
		for _, s := range f.Schedule.Chaos {
			steps = append(steps, s.Type)
		}
		t.Logf("%s (%s) by %s: %v", f.Metric, f.Cause, f.Aim, steps)
		if f.Result >= 0 {
			t.Log("    " + f.Trial.Judgement.Results[f.Result].Reason)
		}
	}
}

// A drill's defences are against its own failure, so other schedules do break it. docs/shop/defences.md says how.
func TestSweepExploresFindingsOnDefendedDrillsFailAgain(t *testing.T) {
	if !*exploreAll {
		t.Skip("it takes many minutes; give -explore")
	}
	for _, d := range drills {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			report := exploreUntil(t, unscheduled(t, d.name, false), func(explore.Finding) bool { return false })
			logFindings(t, report)
			for _, f := range report.Findings {
				mustFailAgain(t, f)
			}
		})
	}
}
