package assertions

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/results"
)

// The properties run on one seed, unless the command line or the environment gives another.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.nofailfile": "true"} {
		if os.Getenv(strings.ToUpper(strings.ReplaceAll(name, ".", "_"))) != "" {
			continue
		}
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// tenths draws coarse times, so that ties are common.
func tenths(t *rapid.T, label string, least, most int) time.Duration {
	return time.Duration(rapid.IntRange(least, most).Draw(t, label)) * 100 * ms
}

// read is one observation. It returned the write of that index, or the original for -1.
type read struct {
	sent, end time.Duration
	write     int
}

// drawHistory draws writes to k7, and reads that return any value sent before their end.
// The writes land in the order of rank, which is that of sending unless they overlap.
func drawHistory(t *rapid.T) (r run, reads []read, rank []int) {
	r = newRun(30 * sec)
	overlap := rapid.Bool().Draw(t, "overlap")
	count := rapid.IntRange(1, 5).Draw(t, "writes")
	var at time.Duration
	var landed []time.Duration
	for i := range count {
		sent := at + tenths(t, "pause", 0, 20)
		lands := sent + tenths(t, "lands", 0, 8) + time.Duration(i+1)
		ended := roundUp(lands, 100*ms) + tenths(t, "returns", 0, 8)
		r.wrote(fmt.Sprint(i), ended, sentAt(sent))
		if (overlap || i == count-1) && rapid.IntRange(0, 3).Draw(t, "fails") == 0 {
			uncertain(&r.Writes[i])
		}
		at = ended
		if overlap {
			at, r.Writes[i].Version = sent, version(int64(lands))
		}
		landed = append(landed, lands)
	}
	for _, lands := range landed {
		rank = append(rank, slices.Index(slices.Sorted(slices.Values(landed)), lands))
	}

	reads = []read{{-2 * sec, -sec, -1}}
	for range rapid.IntRange(0, 12).Draw(t, "reads") {
		sent := tenths(t, "sent", 0, 200)
		end := sent + tenths(t, "took", 1, 10)
		possible := []int{-1}
		for i, lands := range landed {
			if lands <= end {
				possible = append(possible, i)
			}
		}
		slices.Reverse(possible)
		reads = append(reads, read{sent, end, rapid.SampledFrom(possible).Draw(t, "returned")})
	}
	return r, reads, rank
}

func (r run) sawAll(reads []read) run {
	r.Sightings = nil
	for _, one := range reads {
		text := fmt.Sprint(one.write)
		if i := slices.IndexFunc(r.Sightings, func(s results.Sighting) bool { return s.Value.Text == text }); i >= 0 {
			s := &r.Sightings[i]
			s.FirstEnd, s.LastSent = min(s.FirstEnd, one.end), max(s.LastSent, one.sent)
		} else {
			r.saw(text, one.end, one.sent)
		}
	}
	return r
}

func TestStaleWindowAgreesWithEveryReadJudgedAlone(t *testing.T) {
	seen := map[Verdict]int{}
	rapid.Check(t, func(t *rapid.T) {
		r, reads, rank := drawHistory(t)
		bound, from := tenths(t, "bound", 0, 50), tenths(t, "from", 0, 20)

		var age time.Duration
		lastKnown, unseen := -never, false
		for i, w := range r.Writes {
			known := never
			if w.Outcome == results.Acknowledged {
				known = w.Ended
			}
			for _, one := range reads {
				if one.write == i {
					known = min(known, one.end)
				}
			}
			unseen = unseen || known == never && w.Due >= from
			if known == never || w.Due < from {
				continue
			}
			lastKnown = max(lastKnown, known)
			for _, one := range reads {
				if one.write < 0 || rank[one.write] < rank[i] {
					age = max(age, one.sent-known)
				}
			}
		}
		want := Inconclusive
		switch {
		case age > bound:
			want = Fail
		case !unseen && lastKnown != -never && slices.ContainsFunc(reads, func(one read) bool { return one.sent > lastKnown+bound }):
			want = Pass
		}

		got := Judge(r.sawAll(reads).Recording, []Assertion{{Metric: "stale_window", Max: &Limit{bound.Seconds(), Seconds}, From: from}}).Results[0]
		if observed := toDuration(*cmp.Or(got.Observed, new(0.0))); got.Verdict != want || observed != age {
			t.Fatalf("got %s and %s (%s), want %s and %s", got.Verdict, observed, got.Reason, want, age)
		}
		seen[want]++
	})
	if len(seen) != 3 {
		t.Errorf("the histories gave only %v", seen)
	}
}

// drawRun draws three seconds of mostly healthy traffic, with a counter and a step.
func drawRun(t *rapid.T) run {
	r := newRun(3*sec).step("lag", sec, 1500*ms, tenths(t, "recovery", 0, 5))
	some := func(label string) int64 { return rapid.SampledFrom([]int64{0, 0, 0, 1, 4, 60}).Draw(t, label) }
	for at := time.Duration(0); at < 3*sec; at += sec {
		r.cell(at+tenths(t, "at", 0, 9), catalog, hits(500), misses(some("misses")), degraded(some("degraded")), refused(some("refused")),
			timeouts(some("timeouts")), took(some("slow"), 300*ms), delayed(some("delayed"), 200*ms), lost(some("lost")))
	}
	return r.queries(100, float64(rapid.IntRange(0, 1000).Draw(t, "peak")), 1, 2)
}

// drawBounds draws an assertion, and the same one with a looser bound.
func drawBounds(t *rapid.T) (tight, loose Assertion) {
	a := Assertion{Every: rapid.SampledFrom([]time.Duration{0, sec}).Draw(t, "every")}
	if rapid.Bool().Draw(t, "except") {
		a.Except = []string{"lag"}
	}
	a.Metric = rapid.SampledFrom([]string{"latency", "error_ratio", "hit_ratio", "degraded_ratio", "db_qps"}).Draw(t, "metric")
	if a.Metric == "latency" {
		a.Percentile = rapid.SampledFrom([]float64{50, 95, 99, 100}).Draw(t, "percentile")
	}
	at := func(x float64) Assertion {
		b := a
		switch a.Metric {
		case "latency":
			b.Max = &Limit{x, Seconds}
		case "db_qps":
			b.Max = &Limit{2000 * x, PerSecond}
		case "hit_ratio":
			b.Min = &Limit{1 - x, Ratio}
		default:
			b.Max = &Limit{x / 2, Ratio}
		}
		return b
	}
	x := float64(rapid.IntRange(1, 400).Draw(t, "bound")) / 1000
	return at(x), at(x + float64(rapid.IntRange(0, 400).Draw(t, "slack"))/1000)
}

func verdictOf(r run, a Assertion) Verdict { return Judge(r.Recording, []Assertion{a}).Verdict }

func TestALooserBoundNeverGetsAWorseVerdict(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := drawRun(t)
		tight, loose := drawBounds(t)
		if before, after := verdictOf(r, tight), verdictOf(r, loose); after.outranks(before) {
			t.Fatalf("%s is a %s, but %s a %s", tight, before, loose, after)
		}
	})
}

func TestLosingEvidenceNeverMakesAPass(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := drawRun(t)
		a, _ := drawBounds(t)
		before := verdictOf(r, a)
		switch rapid.IntRange(0, 4).Draw(t, "loss") {
		case 0:
			r.End = nil
		case 1:
			r.Steps[0].Confirmed = false
		case 2:
			r.Steps[0].Recovered = false
		case 3:
			from := tenths(t, "from", 0, 25)
			r.failSamples("db_qps", from, from+tenths(t, "for", 6, 20))
		case 4:
			c := &r.Cells[rapid.IntRange(0, 2).Draw(t, "cell")]
			*c = results.Cell{At: c.At, Counts: results.Counts{Due: c.Due, Lost: c.Due}}
		}
		if before != Pass && verdictOf(r, a) == Pass {
			t.Fatalf("%s was a %s and now passes", a, before)
		}
	})
}

func TestLosingReadsNeverMakesAStaleWindowFail(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, reads, _ := drawHistory(t)
		before := verdictOf(r.sawAll(reads), oneSecond)
		kept := reads[:rapid.IntRange(1, len(reads)).Draw(t, "kept")]
		if before != Fail && verdictOf(r.sawAll(kept), oneSecond) == Fail {
			t.Fatalf("a %s became a fail", before)
		}
	})
}

func TestADamagedRecordingGivesFiniteFigures(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := drawRun(t).saw("old", -sec, 2*sec).wrote("new", sec)
		a, _ := drawBounds(t)
		odd := func(label string) time.Duration {
			return rapid.SampledFrom([]time.Duration{-sec, 0, 1, 7 * ms, 2 * sec, time.Hour}).Draw(t, label)
		}
		samples := r.Samples["db_qps"]
		for range 3 {
			rapid.SampledFrom([]func(){
				func() { r.Plan.Tick = odd("tick") },
				func() { r.End = &results.End{At: odd("end")} },
				func() { r.Cells[0].Workload, r.Writes[0].Workload = -1, 99 },
				func() { r.Cells[1].Counts = results.Counts{Due: int64(odd("due"))} },
				func() {
					r.Cells[2].Latency, r.Cells[1].Service = results.Histogram{}, results.Histogram{Buckets: []byte{0xff}}
				},
				func() { r.Steps[0].Began, r.Steps[0].RecoveredAt = odd("began"), odd("recovered") },
				func() { samples[rapid.IntRange(0, 12).Draw(t, "sample")].At = odd("at") },
				func() { samples[4].Value = math.Inf(1) },
				func() { r.Samples["db_qps"] = samples[:1] },
			}).Draw(t, "damage")()
		}
		for _, got := range Judge(r.Recording, []Assertion{a, oneSecond}).Results {
			if got.Reason == "" || got.Observed != nil && (math.IsNaN(*got.Observed) || math.IsInf(*got.Observed, 0)) {
				t.Fatalf("got %+v", got)
			}
		}
	})
}
