package diagnose_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/internal/report/html"
	"github.com/cachedrill/cachedrill/results"
)

const length = 12

// The workloads of a made-up run. Their names mislead on purpose.
const (
	pages = iota
	guesses
	batch
	origin
)

// reads are n alike requests in each second from "from" up to "to". Without a key, each has its own.
type reads struct {
	workload, from, to, n int
	key                   string
	how                   results.Outcome
}

var (
	hit         = results.Outcome{Marks: results.Marks{Hit: true, HitField: true}}
	slowHit     = results.Outcome{Marks: hit.Marks, Ended: 600 * time.Millisecond}
	miss        = results.Outcome{Marks: results.Marks{HitField: true}}
	timeout     = results.Outcome{Fate: results.TimedOut}
	lateTimeout = results.Outcome{Fate: results.TimedOut, Ended: 3 * time.Second}
	crash       = results.Outcome{Fate: results.Unexpected, Cause: "status 500"}
	notFound    = results.Outcome{Fate: results.Unexpected, Cause: "status 404", FalseAbsent: true}
	loggedOut   = results.Outcome{Fate: results.Unexpected, Cause: "status 401"}
	lost        = results.Outcome{Fate: results.Lost}
)

// turning is a healthy 200 reads a second, of which 100 end otherwise for a time.
func turning(from, to int, how results.Outcome, more ...reads) []reads {
	return append([]reads{
		{pages, 0, length, 97, "", hit}, {pages, 0, length, 3, "", miss},
		{pages, 0, from, 100, "", hit}, {pages, from, to, 100, "", how}, {pages, to, length, 100, "", hit},
	}, more...)
}

// onlyKey is 200 reads a second of one key, which end otherwise from 4s to 6s.
func onlyKey(how results.Outcome) []reads {
	return []reads{{pages, 0, 4, 200, "k7", hit}, {pages, 4, 6, 200, "k7", how}, {pages, 6, length, 200, "k7", hit}}
}

func healthy(more ...reads) []reads { return turning(0, 0, hit, more...) }

type story struct {
	name  string
	reads []reads
	// fault lasts from 4s to 6s.
	fault string
	// signal counts 100 a second from 4s to 6s.
	signal string
	// metric is broken in second "at", and judged from second "from".
	metric   string
	at, from int
	want     diagnose.Kind
	says     string
}

func sec(n int) time.Duration { return time.Duration(n) * time.Second }

func (s story) record(t *testing.T) *results.Recording {
	plan := results.Plan{Profile: "stampede", Duration: sec(length), Tick: time.Second, Workloads: []results.Workload{
		{Name: "scan", Type: "replay", Route: "page", Span: results.Span{To: sec(length)}},
		{Name: "sale", Type: "enumeration", Route: "page", Absent: true, Span: results.Span{To: sec(length)}},
		{Name: "bot", Type: "scan", Route: "page", Span: results.Span{From: sec(4), To: sec(6)}},
		{Name: "edge", Type: "hot-key", Route: "origin", Span: results.Span{To: sec(length)}},
	}, Signals: []results.Signal{{Name: s.signal, Kind: results.Counter}}}
	if s.fault != "" {
		plan.Steps = []results.PlannedStep{{Name: "x", Type: s.fault, Evicts: s.fault == "flush" || s.fault == "purge" || s.fault == "kill-shard"}}
	}
	var file bytes.Buffer
	recorder := results.NewRecorder(&file, plan, func(text string) string { return text })
	recorder.Step(results.Step{Name: "x", Began: sec(4), Confirmed: true, ConfirmedAt: sec(4), Undone: true, UndoneAt: sec(6)})
	for second := range length {
		recorder.Sample(results.Sample{Signal: s.signal, At: sec(second), Value: 100 * float64(min(max(second-4, 0), 2))})
		for group, r := range s.reads {
			due := second - int(r.how.Ended/time.Second) // a read is recorded when it ends
			for i := 0; i < r.n && r.from <= due && due < r.to; i++ {
				o := r.how
				o.Workload, o.Key, o.Due, o.Sent = r.workload, []byte(r.key), sec(due), sec(due)
				o.Ended += o.Sent + time.Millisecond
				if r.key == "" {
					o.Key = fmt.Append(nil, "k", second, "-", group, "-", i)
				}
				recorder.Request(&o)
			}
		}
		if _, err := recorder.Flush(sec(second + 1)); err != nil {
			t.Fatal(err)
		}
	}
	recording, err := results.Read(&file)
	if err != nil {
		t.Fatal(err)
	}
	return recording
}

func (s story) judgement() assertions.Judgement {
	a := assertions.Assertion{Metric: s.metric, Max: &assertions.Limit{Value: 0.1}}
	if s.metric == "hit_ratio" {
		a.Min, a.Max = &assertions.Limit{Value: 0.9}, nil
	}
	return assertions.Judgement{Results: []assertions.Result{{
		Assertion: a, Verdict: assertions.Fail,
		When: &results.Span{From: sec(s.at), To: sec(s.at + 1)}, Scope: []results.Span{{From: sec(s.from), To: sec(length)}},
	}}}
}

// explain returns the first bound's cause, in words.
func explain(rec *results.Recording, judgement assertions.Judgement) *report.Cause {
	return report.NewView(report.Run{Recording: rec, Judgement: judgement}).Bounds[0].Cause
}

func TestCausesAndSilence(t *testing.T) {
	const hits, errors = "hit_ratio", "error_ratio"
	bot := reads{guesses, 4, 6, 300, "", miss}
	collapse := turning(4, length, timeout)
	for _, s := range []story{
		{name: "one key", reads: healthy(reads{pages, 4, 5, 150, "k7", miss}), metric: hits, at: 4, want: diagnose.Herd, says: `"k7"`},
		{name: "one key timing out", reads: healthy(reads{pages, 4, 5, 150, "k7", timeout}), metric: errors, at: 4, want: diagnose.Herd},
		{name: "the only key timing out", reads: onlyKey(timeout), signal: "db_demand", metric: errors, at: 4, want: diagnose.Herd},
		{name: "the only key timing out much later", reads: onlyKey(lateTimeout), signal: "db_demand", metric: errors, at: 4, want: diagnose.Herd},
		{name: "more traffic", reads: healthy(reads{pages, 4, 6, 3300, "", hit}, reads{pages, 4, 6, 50, "", miss}), signal: "db_demand", metric: "db_demand", at: 5, want: diagnose.RisingLoad},
		{name: "keys that never existed, and the hit ratio", reads: turning(0, length, notFound), metric: hits, at: 0, want: diagnose.MissingKeys},
		{name: "many keys", reads: turning(4, 6, miss), metric: hits, at: 5, want: diagnose.ManyKeys, says: "against 3/s"},
		{name: "absent ids", reads: healthy(bot), signal: "db_demand", metric: "db_demand", at: 5, want: diagnose.AbsentIDs},
		{name: "a fault that coincides", reads: healthy(bot), fault: "kill-shard", signal: "db_qps", metric: "db_qps", at: 5, want: diagnose.AbsentIDs},
		{name: "a scan's own misses", reads: healthy(reads{batch, 4, 6, 200, "", miss}), metric: hits, at: 5, want: diagnose.Scan},
		{name: "a scan within a replay", reads: healthy(reads{pages, 4, 6, 200, "", miss}), metric: hits, at: 5, want: diagnose.Scan, says: "crawler"},
		{name: "a flush", reads: turning(4, 8, miss), fault: "flush", metric: hits, at: 5, want: diagnose.ColdCache},
		{name: "a purge of many keys", reads: turning(4, 8, miss), fault: "purge", metric: hits, at: 5, want: diagnose.ColdCache, says: "purge"},
		{name: "a purge of one key", reads: healthy(reads{pages, 4, 5, 150, "k7", miss}), fault: "purge", metric: hits, at: 4, want: diagnose.Herd},
		{name: "one lost read at a low rate", reads: []reads{{pages, 0, 4, 30, "", hit}, {pages, 4, 6, 30, "", timeout}, {pages, 6, length, 30, "", hit}, {pages, 5, 6, 1, "", lost}},
			fault: "kill-shard", metric: errors, at: 5, want: diagnose.DeadShard},
		{name: "a flush long before", reads: turning(9, 10, miss), fault: "flush", metric: hits, at: 9, want: diagnose.ManyKeys},
		{name: "a cold start", reads: []reads{{pages, 0, 2, 200, "", miss}, {pages, 2, length, 200, "", hit}}, metric: hits, want: diagnose.ColdCache},
		{name: "a killed node", reads: turning(4, 6, miss), fault: "kill-shard", metric: hits, at: 5, want: diagnose.DeadShard},
		{name: "cache errors", reads: turning(4, 6, miss), signal: "cache_errors", metric: hits, at: 5, want: diagnose.DeadShard},
		{name: "slow hits", reads: turning(4, 6, slowHit), fault: "network", metric: "latency", at: 5, want: diagnose.SlowCache},
		{name: "evictions", reads: turning(4, 6, miss), signal: "cache_evictions", metric: hits, at: 5, want: diagnose.SmallCache},
		{name: "refusals", reads: turning(4, 6, miss), signal: "cache_refused_writes", metric: hits, at: 5, want: diagnose.SmallCache, says: "refuses"},
		{name: "a hot shard", reads: healthy(reads{pages, 4, 6, 200, "k7", hit}), signal: "shard_share", metric: "shard_share", at: 5, want: diagnose.HotShard},
		{name: "denied keys", reads: turning(4, 6, notFound), metric: errors, at: 5, want: diagnose.FalseAbsent},
		{name: "trigger in scope", reads: collapse, fault: "kill-shard", metric: errors, at: 10, want: diagnose.DeadShard, says: "sustained itself"},
		{name: "trigger out of scope", reads: collapse, fault: "kill-shard", metric: errors, at: 10, from: 8, want: diagnose.SustainedOverload, says: "kill-shard"},

		{name: "mixed", reads: turning(4, 6, miss, reads{guesses, 4, 6, 100, "", miss}), signal: "db_demand", metric: "db_demand", at: 5},
		{name: "queries without misses", reads: healthy(), signal: "db_demand", metric: "db_demand", at: 5},
		{name: "more traffic, and far more queries", reads: healthy(reads{pages, 4, 6, 1970, "", hit}, reads{pages, 4, 6, 30, "", miss}), signal: "db_demand", metric: "db_demand", at: 5},
		{name: "a lapsed login", reads: onlyKey(loggedOut), metric: errors, at: 5},
		{name: "the only key crashing", reads: onlyKey(crash), metric: errors, at: 5},
		{name: "a slow route that marks no hits", reads: healthy(reads{origin, 0, 4, 40, "k7", results.Outcome{}}, reads{origin, 4, 5, 40, "k7", timeout}), metric: errors, at: 4},
		{name: "a target that hangs", reads: onlyKey(timeout), metric: errors, at: 5},
		{name: "a key that nothing caches", reads: healthy(reads{pages, 0, length, 150, "k7", miss}), metric: hits, at: 5},
		{name: "a crashing application", reads: turning(4, 6, crash), metric: errors, at: 5},
		{name: "a slow database", reads: turning(4, 6, timeout), fault: "slow-database", metric: errors, at: 5},
		{name: "slow hits without a fault", reads: turning(4, 6, slowHit), metric: "latency", at: 5},
		{name: "keys that never existed", reads: turning(0, length, notFound), metric: errors, at: 5, want: diagnose.MissingKeys},
		{name: "a struggling generator", reads: turning(4, 6, miss, reads{pages, 4, 6, 20, "", lost}), metric: hits, at: 5},
		{name: "staleness", reads: turning(4, 6, miss), metric: "stale_window", at: 5},
		{name: "no reads", metric: hits, at: 5},
	} {
		t.Run(s.name, func(t *testing.T) {
			var got report.Cause
			if cause := explain(s.record(t), s.judgement()); cause != nil {
				got = *cause
				if len(got.Evidence) < 2 || len(got.Evidence) > 3 || len(got.Defences) == 0 {
					t.Errorf("evidence %q, defences %q", got.Evidence, got.Defences)
				}
			}
			if text := fmt.Sprint(got.Summary, got.Evidence); got.Kind != s.want || !strings.Contains(text, s.says) {
				t.Errorf("got %q, want %q saying %q: %s", got.Kind, s.want, s.says, text)
			}
		})
	}
}

func TestABoundWithoutACauseSaysWhatIsKnownInEveryReport(t *testing.T) {
	s := story{reads: turning(4, 6, slowHit), metric: "latency", at: 5}
	view := report.NewView(report.Run{Recording: s.record(t), Judgement: s.judgement()})
	var terminal, markdown, junit, summary, page bytes.Buffer
	if err := errors.Join(view.Terminal(&terminal, report.Style{Width: 200}), view.Markdown(&markdown), view.JUnit(&junit), view.Summary(&summary), html.Report(&page, view)); err != nil {
		t.Fatal(err)
	}
	for _, out := range []*bytes.Buffer{&terminal, &markdown, &junit, &summary, &page} {
		for _, want := range []string{"reads: 200/s", "misses did not rise", "signals.db_demand"} {
			if !strings.Contains(strings.ReplaceAll(out.String(), `\`, ""), want) {
				t.Errorf("no %q in:\n%.2000s", want, out)
			}
		}
	}
	if text := summary.String(); strings.Contains(text, `"cause"`) || !strings.Contains(text, `"kind": "herd"`) || !strings.Contains(text, `"key": "signals.db_demand"`) {
		t.Errorf("summary.json:\n%s", text)
	}
}

func TestARiseThatIsTooSmallToJudgeRulesNothingOut(t *testing.T) {
	for how, ruledOut := range map[*results.Outcome]bool{&miss: false, &hit: true} {
		s := story{reads: []reads{{pages, 0, 5, 8, "", hit}, {pages, 5, 6, 8, "", *how}, {pages, 6, length, 8, "", hit}}, metric: "latency", at: 5}
		got := report.NewView(report.Run{Recording: s.record(t), Judgement: s.judgement()}).Bounds[0].Unexplained
		if strings.Contains(fmt.Sprint(got), "misses did not rise") != ruledOut {
			t.Errorf("%+v: got %v", *how, got)
		}
	}
}

func TestAHerdWhoseReadersShareTheirFillsIsNotToldToShareThem(t *testing.T) {
	for misses, advised := range map[int]bool{150: true, 1500: false} {
		s := story{reads: healthy(reads{pages, 4, 6, misses, "k7", miss}), signal: "db_demand", metric: "hit_ratio", at: 4}
		if cause := explain(s.record(t), s.judgement()); cause.Kind != diagnose.Herd || strings.Contains(fmt.Sprint(cause.Defences), "single-flight") != advised {
			t.Errorf("%d misses for 100 queries: %v", misses, cause)
		}
	}
}
