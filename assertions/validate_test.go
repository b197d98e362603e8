package assertions

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/results"
)

func TestLimits(t *testing.T) {
	for text, want := range map[string]struct {
		Limit
		shown string
	}{
		"100ms":    {Limit{0.1, Seconds}, "100ms"},
		"1234ms":   {Limit{1.234, Seconds}, "1.234s"},
		"1 M":      {Limit{60, Seconds}, "60s"},
		"7%":       {Limit{0.07, Ratio}, "7%"},
		"12.345%":  {Limit{0.12345, Ratio}, "12.345%"},
		"1000/s":   {Limit{1000, PerSecond}, "1,000/s"},
		"1000.5/s": {Limit{1000.5, PerSecond}, "1000.5/s"},
		"30/m":     {Limit{0.5, PerSecond}, "0.5/s"},
		"-12.5":    {Limit{-12.5, Number}, "-12.5"},
	} {
		got := limit(text)
		written, _ := got.MarshalText()
		if *got != want.Limit || got.String() != want.shown || *limit(string(written)) != *got {
			t.Errorf("%q: got %#v, shown as %s and written as %s; want %#v", text, got, got, written, want)
		}
	}
	for _, text := range []string{"", "fast", "NaN", "Inf", "1e999", "101%", "-1s", "5/d", "1,000", "10kb", "%", "3 days"} {
		if err := new(Limit).UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), "; ") {
			t.Errorf("%q: got %v, want an error with a remedy", text, err)
		}
	}
}

func TestString(t *testing.T) {
	for want, a := range map[string]Assertion{
		"hit_ratio ≥ 95% every 1s (catalog, to 20s)":           {Metric: "hit_ratio", Min: limit("95%"), Every: sec, Workload: "catalog", To: new(20 * sec)},
		"latency p99.9 ≤ 100ms (read product, except a and b)": {Metric: "latency", Percentile: 99.9, Max: limit("100ms"), Read: "product", Except: []string{"a", "b"}},
		"1/s ≤ db_qps ≤ 9/s every 1s (within 15s after kill)":  {Metric: "db_qps", Min: limit("1/s"), Max: limit("9/s"), After: "kill", Within: 15 * sec},
		"stale_window ≤ 1s (from 2s, during lag)":              {Metric: "stale_window", Max: limit("1s"), From: 2 * sec, During: []string{"lag"}},
	} {
		if got := a.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestValidateRefuses(t *testing.T) {
	type A = Assertion
	pct, second, rate := limit("5%"), limit("1s"), limit("5/s")
	signal := func(name string, kind results.SignalKind) func(*results.Plan) {
		return func(p *results.Plan) { p.Signals = append(p.Signals, results.Signal{Name: name, Kind: kind}) }
	}
	only := func(workload int) func(*results.Plan) {
		return func(p *results.Plan) { p.Workloads = p.Workloads[workload : workload+1] }
	}
	for _, c := range []struct {
		A
		key, says string
		change    func(*results.Plan)
	}{
		{A{Metric: "hit_rate", Min: pct}, "metric", `did you mean "hit_ratio"`, nil},
		{A{Metric: "db_qps", Max: rate}, "metric", "pg_stat_statements", nil},
		{A{Metric: "db_demand", Max: rate}, "metric", "add a signal", nil},
		{A{Metric: "latency", Max: second}, "metric", "rename the signal", signal("latency", results.Gauge)},
		{A{Metric: "error_ratio"}, "", "no bound", nil},
		{A{Metric: "error_ratio", Max: limit("0.01")}, "max", "no unit", nil},
		{A{Metric: "stale_window", Max: pct}, "max", "wrong unit", nil},
		{A{Metric: "n", Max: limit("5")}, "max", "a rate", signal("n", results.Counter)},
		{A{Metric: "n", Min: pct, Max: second}, "max", "same unit", signal("n", results.Gauge)},
		{A{Metric: "error_ratio", Max: &Limit{math.NaN(), Ratio}}, "max", "never be", nil},
		{A{Metric: "hit_ratio", Min: limit("9%"), Max: pct}, "min", "swap", nil},
		{A{Metric: "hit_ratio", Min: limit("0%")}, "min", "cannot fail", nil},
		{A{Metric: "error_ratio", Max: limit("100%")}, "max", "cannot fail", nil},
		{A{Metric: "n", Min: limit("0/s")}, "min", "cannot fail", signal("n", results.Counter)},
		{A{Metric: "latency", Percentile: 99, Max: limit("0s")}, "max", "cannot pass", nil},
		{A{Metric: "latency", Percentile: 99, Min: second}, "min", "max alone", nil},
		{A{Metric: "latency", Max: second}, "percentile", "needs a percentile", nil},
		{A{Metric: "latency", Percentile: 101, Max: second}, "percentile", "not a percentile", nil},
		{A{Metric: "latency", Percentile: 0.99, Max: second}, "percentile", "write 99", nil},
		{A{Metric: "error_ratio", Percentile: 99, Max: pct}, "percentile", "only latency", nil},
		{A{Metric: "error_ratio", Max: pct, Workload: "catalogue"}, "workload", `"catalog"`, nil},
		{A{Metric: "error_ratio", Max: pct, Read: "products"}, "read", `"product"`, nil},
		{A{Metric: "error_ratio", Max: pct, Read: "listing", Workload: "catalog"}, "read", "no selected workload", nil},
		{A{Metric: "error_ratio", Max: pct, Except: []string{"kill", "kil"}}, "except.1", `"kill"`, nil},
		{A{Metric: "error_ratio", Max: pct, During: []string{"wipe"}}, "during.0", `give it "for"`, nil},
		{A{Metric: "error_ratio", Max: pct, After: "kill"}, "after", "rename one", func(p *results.Plan) { p.Workloads[0].Name = "kill" }},
		{A{Metric: "error_ratio", Max: pct, Within: sec}, "within", `add "after"`, nil},
		{A{Metric: "error_ratio", Max: pct, Every: 15 * ms}, "every", "such as 20ms", nil},
		{A{Metric: "error_ratio", Max: pct, Every: 10 * ms}, "every", "widen", func(p *results.Plan) { p.Duration = 24 * time.Hour }},
		{A{Metric: "error_ratio", Max: pct, From: -sec}, "from", "out of range", nil},
		{A{Metric: "error_ratio", Max: pct, To: new(0 * sec)}, "to", "later than", nil},
		{A{Metric: "error_ratio", Max: pct, From: 60 * sec}, "from", "leaves nothing", nil},
		{A{Metric: "error_ratio", Max: pct, After: "kill", Within: 35 * sec}, "within", "leaves nothing", nil},
		{A{Metric: "error_ratio", Max: pct, Except: []string{"catalog"}}, "except", "leaves nothing", nil},
		{A{Metric: "error_ratio", Max: pct, Workload: "bot", From: 10 * sec}, "from", "no workload", func(p *results.Plan) { p.Workloads[bot].Span.To = 10 * sec }},
		{A{Metric: "n", Max: rate, Workload: "catalog"}, "workload", "is a signal", signal("n", results.Counter)},
		{A{Metric: "n", Max: rate, Read: "product"}, "read", "is a signal", signal("n", results.Counter)},
		{A{Metric: "hit_ratio", Min: pct}, "metric", "is a counter", signal("hit_ratio", results.Counter)},
		{A{Metric: "db_qps", Max: rate}, "metric", "is a ratio", signal("db_qps", results.Ratio)},
		{A{Metric: "hit_ratio", Min: pct}, "metric", `give it "hit"`, only(search)},
		{A{Metric: "hit_ratio", Min: pct}, "metric", "existing keys", only(bot)},
		{A{Metric: "hit_ratio", Min: pct}, "metric", "no workload reads", only(reprice)},
		{A{Metric: "hit_ratio", Min: pct, Workload: "reprice"}, "workload", "writes", nil},
		{A{Metric: "degraded_ratio", Max: pct, Read: "listing"}, "metric", `give it "degraded"`, nil},
		{A{Metric: "stale_window", Max: second}, "metric", "type write", only(catalog)},
		{A{Metric: "stale_window", Max: second}, "metric", "no read route shows", func(p *results.Plan) { p.Reads = p.Reads[1:2] }},
		{A{Metric: "stale_window", Max: second, Read: "listing"}, "read", "seen_by", nil},
		{A{Metric: "stale_window", Max: second, Workload: "catalog"}, "workload", "selects writes", nil},
		{A{Metric: "stale_window", Max: second, Every: sec}, "every", "remove", nil},
	} {
		r := newRun(60*sec).each(0, 3*sec, catalog, hits(9)).step("kill", 20*sec, 25*sec, 0).step("wipe", 50*sec, 50*sec, 0)
		if c.change != nil {
			c.change(&r.Plan)
		}
		got := problem.All(c.Validate(r.Plan))
		if len(got) != 1 || got[0].Key != c.key || !strings.Contains(got[0].Message, c.says) || !strings.Contains(got[0].Message, "; ") {
			t.Errorf("%s: got %v, want one problem at %q that says %q and has a remedy", c.A, got, c.key, c.says)
		}
		if j := Judge(r.Recording, []Assertion{c.A}); j.Verdict != Inconclusive {
			t.Errorf("%s: judged all the same, it is a %s", c.A, j.Verdict)
		}
	}
}

func TestTick(t *testing.T) {
	for _, c := range []struct {
		duration time.Duration
		Assertion
		want time.Duration
	}{
		{2 * time.Minute, Assertion{Every: sec}, 100 * ms},
		{20 * time.Minute, Assertion{}, 500 * ms},
		{time.Hour + 10*ms, Assertion{}, sec},
		{time.Hour, Assertion{Every: 250 * ms}, 250 * ms},
		{time.Hour, Assertion{From: 1500 * ms, To: new(2200 * ms)}, 100 * ms},
		{time.Hour, Assertion{Except: []string{"kill"}}, 200 * ms},
		{time.Hour, Assertion{After: "kill", Within: 100 * ms}, 500 * ms},
		{time.Hour, Assertion{During: []string{"odd"}}, sec},
		{time.Minute, Assertion{From: 30 * ms}, 10 * ms},
	} {
		plan := newRun(c.duration).step("kill", sec, 2400*ms, 0).step("odd", sec, 2333*ms, 0).Plan
		plan.Tick = 0
		if got := Tick([]Assertion{c.Assertion}, plan); got != c.want {
			t.Errorf("%s in %s: got %s, want %s", c.Assertion, c.duration, got, c.want)
		}
	}
}

func TestSamplePeriod(t *testing.T) {
	list := []Assertion{
		{Metric: "a", Every: 10 * sec},
		{Metric: "b", Every: 200 * ms},
		{Metric: "b", Every: 400 * ms},
		{Metric: "c", From: sec, To: new(1400 * ms)},
	}
	for signal, want := range map[string]time.Duration{"a": 250 * ms, "b": 50 * ms, "c": 100 * ms, "unused": 250 * ms} {
		if got := SamplePeriod(list, signal); got != want {
			t.Errorf("%s: got %s, want %s", signal, got, want)
		}
	}
}

func TestStaleBounds(t *testing.T) {
	list := []Assertion{
		{Metric: "stale_window", Max: limit("2s")},
		{Metric: "stale_window", Max: limit("2s"), Read: "product"},
		{Metric: "stale_window", Max: limit("290ms"), Read: "product"},
		{Metric: "stale_window", Max: limit("5s"), Read: "admin"},
		percentile(99, "7s"),
	}
	if got, want := StaleBounds(list, "product"), []time.Duration{290 * ms, 2 * sec}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAdvise(t *testing.T) {
	hit := Assertion{Metric: "hit_ratio", Min: limit("95%"), Every: sec}
	slow := percentile(99, "1s")
	slow.Every, slow.Workload = sec, "catalog"
	for _, c := range []struct {
		Assertion
		rate float64
		says string
	}{
		{hit, 100, ""},
		{hit, 20, "about 20 requests are due from 0s to 1s, so few that chance alone could decide the verdict; use every: 5s"},
		{hit, 1, "raise the rate"},
		{slow, 500, ""},
		{slow, 60, "use every: 10s"},
		{noErrors(func(a *Assertion) { a.Every, a.Workload = sec, "catalog" }), 5, "use every: 2s"},
		{Assertion{Metric: "hit_ratio", Min: limit("95%")}, 1, ""},
	} {
		got := strings.Join(Advise(c.Assertion, newRun(time.Minute).Plan, func(_ int, s results.Span) float64 { return c.rate * length(s).Seconds() }), "\n")
		if !strings.Contains(got, c.says) || c.says == "" && got != "" {
			t.Errorf("%s at %v/s: got %q, want %q", c.Assertion, c.rate, got, c.says)
		}
	}
}
