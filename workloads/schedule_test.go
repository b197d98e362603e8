package workloads

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestEvenArrivalsAreExact(t *testing.T) {
	catalog := open(t, 10, "")
	for _, c := range []struct {
		rate     string
		duration time.Duration
		want     int
	}{{"100/s", 10 * second, 1000}, {"6/m", 30 * second, 3}, {"0.7/s", 10 * second, 7}, {"7/h", 24 * time.Hour, 168}, {"32000/s", 1100 * time.Millisecond, 35_200}} {
		w := Workload{Name: "w", Type: Zipf, Arrivals: Even}
		if err := w.Rate.UnmarshalText([]byte(c.rate)); err != nil {
			t.Fatal(err)
		}
		all := drain(t, w, Options{Catalog: catalog, Duration: c.duration})
		if len(all) != c.want {
			t.Fatalf("%s for %s gave %d requests, want %d", c.rate, c.duration, len(all), c.want)
		}
		for i, request := range all {
			wantNear(t, "due", request.due.Seconds(), float64(i)/float64(w.Rate), 1e-9)
		}
	}
}

func TestRampsAreExact(t *testing.T) {
	w := Workload{Name: "w", Type: Zipf, At: second, Stages: []Stage{
		{Rate: 8000, Over: 4 * second}, {Rate: 0, Over: 2 * second}, {Rate: 0, Over: second}, {Rate: 3000},
	}}
	want := []float64{0, 1000, 3000, 5000, 7000, 6000, 2000, 0, 3000, 3000}
	options := Options{Catalog: open(t, 10, ""), Duration: 10 * second, Seed: 3}
	for _, w.Arrivals = range []Arrivals{Even, Poisson} {
		got := make([]float64, len(want))
		for _, request := range drain(t, w, options) {
			got[request.due/second]++
		}
		for i := range want {
			tolerance, from := 0.0, time.Duration(i)*second
			if w.Arrivals == Poisson {
				tolerance = 4 * math.Sqrt(want[i])
			}
			wantNear(t, string(w.Arrivals)+" at "+from.String(), got[i], want[i], tolerance)
			wantNear(t, "expected", w.Expected(options.Catalog, options.Duration, 1, from, from+second), want[i], 1e-6)
		}
	}
}

func TestPoissonGapsAreExponential(t *testing.T) {
	const rate, bins = 5000, 20
	for _, kind := range []Type{Zipf, Scan} {
		all := drain(t, Workload{Name: "w", Type: kind, Rate: rate}, Options{Catalog: open(t, 50_000, ""), Duration: 11 * second, Seed: 4})
		observed := make([]float64, bins)
		for i := 1; i < len(all); i++ {
			observed[int(-math.Expm1(-rate*(all[i].due-all[i-1].due).Seconds())*bins)]++
		}
		wantFit(t, observed, evenly(float64(len(all)-1), bins))
	}
}

func TestAnyScheduleKeepsItsSpanAndCount(t *testing.T) {
	times := rapid.Map(rapid.Int64Range(0, int64(3*second)), func(n int64) time.Duration { return time.Duration(n) })
	rates := rapid.Map(rapid.IntRange(0, 3000), func(n int) Rate { return Rate(n) / 10 })
	stages := rapid.Custom(func(t *rapid.T) Stage { return Stage{rates.Draw(t, "rate"), times.Draw(t, "over")} })
	rapid.Check(t, func(t *rapid.T) {
		w := Workload{
			Name: "w", Type: rapid.SampledFrom([]Type{Zipf, Scan, Enumeration, Write}).Draw(t, "type"), Top: 7,
			At: times.Draw(t, "at"), For: times.Draw(t, "for"), Rate: rates.Draw(t, "rate"),
			Stages:   rapid.SliceOfN(stages, 0, 4).Draw(t, "stages"),
			Arrivals: rapid.SampledFrom([]Arrivals{Even, Poisson}).Draw(t, "arrivals"),
		}
		o := Options{Catalog: open(t, 50, ""), Duration: 4 * second, Seed: rapid.Uint64().Draw(t, "seed"), Scale: rapid.Float64Range(0.1, 3).Draw(t, "scale")}
		if w.Validate(o.Catalog, o.Duration) != nil {
			t.Skip()
		}
		all := drain(t, w, o)
		from, to := w.Span(o.Catalog, o.Duration, o.Scale)
		last := from
		for _, request := range all {
			if request.due < last || request.due >= max(to, from+1) || request.due >= o.Duration {
				t.Fatalf("due at %s after %s, in a span from %s to %s", request.due, last, from, to)
			}
			last = request.due
		}
		expected, tolerance := w.Expected(o.Catalog, o.Duration, o.Scale, 0, o.Duration), 1.0
		if w.Arrivals == Poisson {
			tolerance = 8 + 7*math.Sqrt(expected)
		}
		if !(math.Abs(float64(len(all))-expected) <= tolerance) {
			t.Fatalf("%d requests, expected %v", len(all), expected)
		}
	})
}

func TestScaleMultipliesOnlyReads(t *testing.T) {
	options := Options{Catalog: open(t, 10, ""), Duration: 2 * second, Scale: 3}
	reads := drain(t, Workload{Name: "r", Type: Zipf, Arrivals: Even, Rate: 10, Stages: []Stage{{30, 2 * second}}}, options)
	writes := drain(t, Workload{Name: "w", Type: Write, Arrivals: Even, Rate: 10, Top: 1}, options)
	if len(reads) != 120 || len(writes) != 20 {
		t.Errorf("%d reads and %d writes, want 120 and 20", len(reads), len(writes))
	}
}

func TestPeakRate(t *testing.T) {
	catalog := open(t, 1000, "")
	base := Workload{Type: Zipf, Rate: 100}
	ramp := Workload{Type: Zipf, Stages: []Stage{{1000, 10 * second}}}
	scan := Workload{Type: Scan, Rate: 500, At: 6 * second}
	for name, c := range map[string]struct {
		list     []Workload
		duration time.Duration
		want     float64
	}{
		"a ramp cut short":        {[]Workload{base, ramp}, 5 * second, 600},
		"just before a scan ends": {[]Workload{base, ramp, scan}, 20 * second, 1400},
		"one after another":       {[]Workload{{Type: Zipf, Rate: 700, For: 6 * second}, scan}, 20 * second, 700},
		"no rate":                 {[]Workload{{Type: Zipf, Rate: closedLoop}, {Type: Write, Top: 9}}, second, 0},
	} {
		wantNear(t, name, PeakRate(c.list, catalog, c.duration, 1), c.want, 1e-6)
	}
}

func TestClosedLoop(t *testing.T) {
	options := Options{Catalog: open(t, 30, ""), Duration: 5 * second}
	w := Workload{Name: "w", Type: Scan, Rate: closedLoop, Connections: 4, At: second, For: 2 * second}
	if all := drain(t, w, options); len(all) != 30 || all[29] != (sent{second, 30, "30"}) {
		t.Errorf("a closed-loop scan gave %v", all)
	}
	w.Type = Zipf
	stream := w.Stream(options)
	for range 1000 {
		if request := new(Request); !stream.Next(request) || request.Due != second {
			t.Fatalf("a closed loop ended or moved on: %v", request)
		}
	}
	if from, to := w.Span(options.Catalog, options.Duration, 1); from != second || to != 3*second {
		t.Errorf("span is %s to %s", from, to)
	}
}

var everyType = []Workload{
	{Name: "catalog", Type: Zipf, Exponent: 1, Rate: 2000},
	{Name: "sale", Type: HotKey, Keys: []string{"k7", "k9"}, Stages: []Stage{{3000, second}}},
	{Name: "bot", Type: Enumeration, Rate: 2000},
	{Name: "nightly", Type: Scan, Rate: 2000},
	{Name: "prices", Type: Write, Sample: 20, Rate: 2000},
}

func TestSeedAndNameFixTheTraffic(t *testing.T) {
	options := Options{Catalog: open(t, 3000, "k${n}"), Duration: 2 * second, Seed: 42}
	crowded, reseeded := options, options
	crowded.Workloads = append([]Workload{{Name: "another", Type: Enumeration}}, everyType...)
	reseeded.Seed++
	for _, w := range everyType {
		first := drain(t, w, options)
		if !slices.Equal(first, drain(t, w, crowded)) {
			t.Errorf("%s changed beside other workloads", w.Name)
		}
		renamed, faster := w, w
		renamed.Name += "2"
		if slices.Equal(first, drain(t, w, reseeded)) || slices.Equal(first, drain(t, renamed, options)) {
			t.Errorf("%s is the same under another seed or name", w.Name)
		}
		faster.Rate, faster.Arrivals = w.Rate+500, Even
		if !slices.EqualFunc(first, drain(t, faster, options)[:len(first)], func(a, b sent) bool { return a.id == b.id }) {
			t.Errorf("%s asks for other keys at another rate", w.Name)
		}
	}
}

func TestNextAllocatesNothing(t *testing.T) {
	for _, w := range everyType {
		stream := w.Stream(Options{Catalog: open(t, 1e9, "k${n}"), Duration: time.Hour})
		request := Request{ID: make([]byte, 0, 16)}
		allocations := testing.AllocsPerRun(1, func() {
			for range 1000 {
				if !stream.Next(&request) {
					t.Fatal("the stream ended")
				}
			}
		})
		if allocations != 0 {
			t.Errorf("%s allocated %v times", w.Name, allocations)
		}
	}
}

func TestWarnings(t *testing.T) {
	catalog := open(t, 900, "${n:3}")
	for _, c := range []struct {
		workload Workload
		scale    float64
		want     string
	}{
		{Workload{Type: Scan, Rate: 90}, 1, ""},
		{Workload{Type: Scan, Rate: 90}, 0.5, "only about 450 of the 900 keys"},
		{Workload{Type: Scan, Rate: 9, Repeat: true}, 1, ""},
		{Workload{Type: Enumeration, Rate: 9}, 1, ""},
		{Workload{Type: Enumeration, Rate: 10}, 1, "room for only 99"},
		{Workload{Type: Write, Top: 1, Rate: 0.2}, 1, "may send none"},
		{Workload{Type: Write, Top: 1}, 1, ""},
	} {
		got := strings.Join(c.workload.Warnings(catalog, 10*second, c.scale), "\n")
		if !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%+v: got %q, want %q", c.workload, got, c.want)
		}
	}
}
