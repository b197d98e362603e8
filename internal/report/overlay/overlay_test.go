package overlay

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// spike is 100/s, and 500/s from 20s to 30s of a minute.
func spike(at float64) float64 {
	if at >= 20 && at < 30 {
		return 500
	}
	return 100
}

// dashboardOf shows a minute of a rate every 2s, as a mean over a window.
func dashboardOf(name string, rate func(float64) float64, window int) results.IncidentLine {
	line := results.IncidentLine{Metric: name, First: time.Second, Step: 2 * time.Second, Window: time.Duration(window) * time.Second}
	for middle := 1; middle < 60; middle += 2 {
		var mean float64
		for second := middle - window/2; second < middle+window/2; second++ {
			mean += rate(float64(second)) / float64(window)
		}
		line.Values = append(line.Values, &mean)
	}
	return line
}

// runOf sends a rate, and counts as many queries, for a time.
func runOf(rate func(float64) float64, length time.Duration, in results.Incident) *results.Recording {
	const tick = 100 * time.Millisecond
	rec := &results.Recording{End: &results.End{At: length}, Plan: results.Plan{
		Duration: length, Tick: tick, Scale: 1, Incident: &in, Workloads: []results.Workload{{Name: "reads"}},
		Signals: []results.Signal{{Name: "db_qps", Kind: results.Counter}},
	}}
	samples := []results.Sample{{}}
	for at := time.Duration(0); at < length; at += tick {
		sent := int64(rate(at.Seconds()) * tick.Seconds())
		rec.Cells = append(rec.Cells, results.Cell{At: at, Counts: results.Counts{Due: sent, Sent: sent}})
		samples = append(samples, results.Sample{At: at + tick, Value: samples[len(samples)-1].Value + float64(sent)})
	}
	rec.Samples = map[string][]results.Sample{"db_qps": samples}
	return rec
}

func TestTheRunIsMeasuredAsTheDashboardWas(t *testing.T) {
	for name, c := range map[string]struct {
		window          int
		scale, compress float64
	}{"as it was": {2, 1, 1}, "smoothed": {20, 1, 1}, "scaled": {2, 0.1, 1}, "compressed": {10, 1, 5}, "both": {10, 3, 10}} {
		in := results.Incident{Compress: c.compress, Lines: []results.IncidentLine{dashboardOf("load", spike, c.window), dashboardOf("db_qps", spike, c.window)}}
		rate := func(at float64) float64 { return c.scale * spike(at*c.compress+1e-9) }
		rec := runOf(rate, time.Duration(float64(time.Minute)/c.compress), in)
		rec.Plan.Scale = c.scale
		for _, line := range Compare(rec) {
			if line.Closeness != Close || line.Match < 0.99 || line.Step < minStep {
				t.Errorf("%s, %s: got %+v every %s", name, line.Metric.Name, line.Score, line.Step)
			}
		}
	}
}

func TestGrades(t *testing.T) {
	flat := func(level float64) func(float64) float64 { return func(float64) float64 { return level } }
	for name, c := range map[string]struct {
		incident, run func(float64) float64
		length        time.Duration
		want          Closeness
	}{
		"a tenth lower":           {spike, func(at float64) float64 { return 0.9 * spike(at) }, time.Minute, Close},
		"half the spike":          {spike, func(at float64) float64 { return 50 + spike(at)/2 }, time.Minute, Rough},
		"at another time":         {spike, func(at float64) float64 { return spike(at - 15) }, time.Minute, Far},
		"no spike":                {spike, flat(100), time.Minute, Far},
		"stopped before the peak": {spike, spike, 15 * time.Second, Unknown},
		"calm in both":            {flat(100), flat(110), time.Minute, Steady},
		"noisy, and calm in both": {func(at float64) float64 { return 100 + 20*math.Sin(math.Floor(at/2)*2) }, flat(100), time.Minute, Steady},
		"calm at another level":   {flat(100), flat(200), time.Minute, Far},
		"a spike only in the run": {flat(100), spike, time.Minute, Far},
	} {
		in := results.Incident{Compress: 1, Lines: []results.IncidentLine{dashboardOf("load", c.incident, 2)}}
		if got := Compare(runOf(c.run, c.length, in))[0]; got.Closeness != c.want {
			t.Errorf("%s: got %+v, want %s", name, got.Score, c.want)
		}
	}
}

func TestAFigureThatTheRunLacksIsNotCompared(t *testing.T) {
	in := results.Incident{Compress: 1, Lines: []results.IncidentLine{dashboardOf("db_demand", spike, 2), dashboardOf("hit_ratio", func(float64) float64 { return 0.9 }, 2)}}
	for _, line := range Compare(runOf(spike, time.Minute, in)) {
		if line.Closeness != Unknown || line.Obstacle != NotMeasured {
			t.Errorf("%s: got %+v", line.Metric.Name, line.Score)
		}
	}
}

func TestNoFlatLineIsCloseToAnIncident(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		// A hit ratio that dips for as little as one point in 300.
		length, usual := 20+random.IntN(280), 0.8+0.19*random.Float64()
		from, width, depth := random.IntN(length-10), 1+random.IntN(10), 0.05+0.7*random.Float64()
		level := usual - depth*random.Float64()*float64(random.IntN(2))
		flat, twin := make([]Point, length), make([]Point, length)
		for i := range length {
			value := usual + 0.001*random.Float64()
			if i >= from && i < from+width {
				value -= depth
			}
			flat[i], twin[i] = Point{Incident: value, Run: level}, Point{Incident: value, Run: value - 0.001*random.Float64()}
		}
		if got := score(flat, metric.HitRatio); got.Closeness != Far || got.Match > 1e-9 {
			t.Fatalf("a flat %v against a dip of %v for %d in %d: %+v", level, depth, width, length, got)
		}
		if got := score(twin, metric.HitRatio); got.Closeness != Close {
			t.Fatalf("the same dip of %v for %d in %d: %+v", depth, width, length, got)
		}
	}
}

func TestALatencyWithoutAReplyHasNoMatch(t *testing.T) {
	points := []Point{{0, 0.01, 0.01}, {1, 2, 2}, {2, 0.01, math.Inf(1)}}
	if got := score(points, metric.Latency); got.Closeness != Unknown || got.Obstacle != NoReply {
		t.Errorf("got %+v", got)
	}
}
