package trend

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/compare"
	"github.com/cachedrill/cachedrill/internal/report/figures"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/results"
)

// night is a real run of a minute, with a bounded p99 of 100ms, an unbounded p99.9 and a hit ratio.
func night(number int, r *rand.Rand) *run {
	noisy := func(level, noise float64) float64 { return level * math.Exp(noise*r.NormFloat64()) }
	return &run{
		Profile: "nightly", Verdict: assertions.Pass, Scale: 1, Duration: 60, Labels: results.Labels{"commit": fmt.Sprint("c", number)},
		Started: time.Date(2026, 3, number, 2, 0, 0, 0, time.UTC), dir: fmt.Sprint("nights/", number), values: profile.Values{"workloads.all.rate": "10/s"},
		Figures: []figures.Figure{
			{Name: "latency p99", Metric: "latency", Unit: assertions.Seconds, Value: noisy(0.1, 0.02), Bounded: true},
			{Name: "latency p99.9", Metric: "latency", Unit: assertions.Seconds, Value: noisy(0.5, 0.4)},
			{Name: "hit ratio", Metric: "hit_ratio", Unit: assertions.Ratio, LowIsBad: true, Value: 1 - noisy(0.001, 0.05)},
		},
	}
}

func series(count int, edit func(i int, r *run)) Series {
	random := rand.New(rand.NewPCG(1, 2))
	var runs []*run
	for i := range count {
		runs = append(runs, night(i, random))
		edit(i, runs[i])
	}
	slices.Reverse(runs)
	return choose(runs, nil)
}

func TestTheMargin(t *testing.T) {
	const pass, fail, unknown = assertions.Pass, assertions.Fail, assertions.Inconclusive
	from := func(first int, edit func(*run)) func(int, *run) {
		return func(i int, r *run) {
			if i >= first {
				edit(r)
			}
		}
	}
	times := func(factor float64) func(*run) { return func(r *run) { r.Figures[0].Value *= factor } }
	for name, c := range map[string]struct {
		count int
		edit  func(int, *run)
		want  assertions.Verdict
	}{
		"steady":            {30, from(0, times(1)), pass},
		"too few":           {12, from(0, times(1)), unknown},
		"creeping":          {20, func(i int, r *run) { r.Figures[0].Value *= math.Pow(1.02, float64(i)) }, fail},
		"a step":            {30, from(20, times(1.3)), fail},
		"a step within it":  {40, from(20, times(1.07)), pass},
		"better":            {30, from(15, times(0.5)), pass},
		"two bad nights":    {30, from(28, times(3)), pass},
		"three bad nights":  {30, from(27, times(3)), unknown},
		"mended since":      {40, func(i int, r *run) { r.Figures[0].Value *= float64(1 + i/15%2) }, pass},
		"twice the misses":  {30, from(20, func(r *run) { r.Figures[2].Value -= 0.001 }), fail},
		"half the misses":   {30, from(20, func(r *run) { r.Figures[2].Value += 0.0005 }), pass},
		"no longer there":   {30, from(25, func(r *run) { r.Figures = r.Figures[:2] }), unknown},
		"only at least":     {30, from(25, func(r *run) { r.Figures[0].AtLeast = true }), unknown},
		"noisy and bounded": {30, from(0, func(r *run) { r.Figures[1].Bounded = true }), unknown},
		"noisy and alone":   {30, from(0, func(r *run) { r.Figures = r.Figures[1:] }), unknown},
		"one of another":    {30, from(29, func(r *run) { r.Scale = 2 }), pass},
		"five of another":   {30, from(25, func(r *run) { r.values["workloads.all.rate"] = "5/s" }), unknown},
		"another system":    {30, from(25, func(r *run) { r.values["target.url"] = "http://other" }), pass},
		"a bound removed": {30, func(i int, r *run) {
			if i < 20 {
				r.values["assertions.0.metric"] = "lag"
				r.Figures = append(r.Figures, figures.Figure{Name: "lag", Metric: "lag", Value: 1, Bounded: true})
			}
		}, pass},
	} {
		s := series(c.count, c.edit)
		got := s.Follow(compare.Margin{Stated: true, Share: 0.1})
		if got.Verdict() != c.want {
			var text strings.Builder
			_ = got.Terminal(&text, report.Style{})
			t.Errorf("%s: want %s:\n%s", name, c.want, &text)
		}
		if got := s.Follow(compare.Margin{}).Verdict(); got != pass {
			t.Errorf("%s: %s without a margin", name, got)
		}
	}
}

func TestAShiftNamesItsRunPastAGap(t *testing.T) {
	got := series(30, func(i int, r *run) {
		if i >= 20 {
			r.Figures[2].Value = 0.9
		} else if i == 3 {
			r.Figures = r.Figures[:2]
		}
	}).Follow(compare.Margin{})
	f := got.Figures[2]
	if f.Values[3] != nil || f.Direction != report.Worse || !slices.Equal(got.Story(f), []string{"99.901% → 90% at 20 (2026-03-20 02:00 UTC, commit=c20)"}) {
		t.Errorf("%q of %+v", got.Story(f), f)
	}
}

func TestSimulatedRunsGoByNumberOrElseByFileTime(t *testing.T) {
	for _, dirs := range [][]string{{"night-9/out", "night-10/out", "night-11/out"}, {"f3", "a", "c"}} {
		var want []string
		s := series(3, func(i int, r *run) {
			r.dir, r.Started, r.written = dirs[i], time.Time{}, r.Started
			if strings.HasPrefix(r.dir, "night") {
				r.written = r.written.AddDate(-i, 0, 0)
			}
			want = append(want, strings.TrimSuffix(r.dir, "/out"))
		})
		if !slices.Equal(s.names(), want) {
			t.Errorf("%q, want %q", s.names(), want)
		}
	}
}

func TestACopyIsNoFurtherEvidence(t *testing.T) {
	s := series(3, func(i int, r *run) {
		if i > 0 {
			r.Started, r.Labels = time.Unix(2e9, 0), nil
		}
	})
	if len(s.runs) != 2 || s.skipped[0].Kind != report.SkipCopy {
		t.Errorf("%d runs, and skipped %+v", len(s.runs), s.skipped)
	}
}

// The points of a long incident take several megabytes.
func TestALongSummaryIsNoDamage(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		saved.ProfileFile: "workloads: [{name: reads}]",
		saved.SummaryFile: `{"verdict": "pass", "duration": 1, "figures": []}` + strings.Repeat(" ", 4<<20),
	} {
		err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)
		if err != nil {
			t.Fatal(err)
		}
	}
	if r := readRun(dir); r.skip != nil {
		t.Error(r.skip)
	}
}
