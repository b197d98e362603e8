package export

import (
	"bytes"
	"encoding/csv"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/results"
)

const hostile = "=cmd|\"x\",\n"

// threeSeconds has 100 replies a second, from 1ms to 100ms times the second's number, and 10 timeouts in the last.
func threeSeconds() *results.Recording {
	rec := &results.Recording{
		Plan: results.Plan{
			Duration: 3 * time.Second, Tick: time.Second, Reads: []results.ReadRoute{{Name: "item", Hit: true}},
			Workloads: []results.Workload{{Name: hostile, Route: "item"}}, Steps: []results.PlannedStep{{Name: hostile}},
			Signals: []results.Signal{{Name: "db_qps", Kind: results.Counter}},
		},
		Steps:   []results.Step{{Name: hostile, Began: time.Second, Undone: true, UndoneAt: 2 * time.Second}},
		Samples: map[string][]results.Sample{"db_qps": {{}, {At: time.Second, Value: 40}, {At: 2 * time.Second, Value: 100}}},
	}
	for second := range time.Duration(3) {
		var latency results.Distribution
		for i := range time.Duration(100) {
			latency.Record((i+1)*(second+1)*time.Millisecond, 1)
		}
		rec.Cells = append(rec.Cells, results.Cell{At: second * time.Second, Counts: results.Counts{Due: 100, Sent: 100, Hits: 90, HitField: 100}, Latency: latency.Histogram()})
	}
	rec.Cells[2].Add(results.Counts{Due: 10, Sent: 10, Timeouts: 10})
	return rec
}

func TestCSV(t *testing.T) {
	var text bytes.Buffer
	if err := CSV(&text, threeSeconds(), time.Second); err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(&text).ReadAll()
	if err != nil || len(rows) != 4 {
		t.Fatal(rows, err)
	}
	for column, want := range map[string][]string{
		"to": {"1", "2", "3"}, "errors": {"0", "0", "10"}, "latency_max": {"0.1", "0.2", ""},
		"faults": {"", "'" + hostile, ""}, "signal:db_qps": {"40", "60", ""}, "sent:" + hostile: {"100", "100", "110"},
	} {
		at := slices.Index(rows[0], column)
		if got := []string{rows[1][at], rows[2][at], rows[3][at]}; !slices.Equal(got, want) {
			t.Errorf("%s is %q, want %q", column, got, want)
		}
	}
}

func TestHdrLogReadsBackWithTheSamePercentiles(t *testing.T) {
	rec := threeSeconds()
	var text bytes.Buffer
	if err := HdrLog(&text, rec, time.Second); err != nil {
		t.Fatal(err)
	}
	reader := hdrhistogram.NewHistogramLogReader(&text)
	for _, cell := range rec.Cells {
		h, err := reader.NextIntervalHistogram()
		if err != nil || h == nil || h.TotalCount() != cell.Due || h.StartTimeMs() != cell.At.Milliseconds() {
			t.Fatalf("at %s: %v", cell.At, err)
		}
		var want results.Distribution
		want.Add(cell.Latency)
		want.Record(noReply, cell.Timeouts)
		for _, p := range []float64{10, 50, 90, 99} {
			if got := h.ValueAtPercentile(p); math.Abs(float64(got)/float64(want.Percentile(p))-1) > 0.001 {
				t.Errorf("p%v at %s is %s, want %s", p, cell.At, time.Duration(got), want.Percentile(p))
			}
		}
	}
}

func TestMetricsParse(t *testing.T) {
	server, err := Serve("0")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	rec := threeSeconds()
	observe := server.Follow(rec.Plan)
	observe(live.Second{Cells: rec.Cells[:1]})
	observe(live.Second{Cells: rec.Cells[1:], Signals: map[string]float64{"db_qps": 60}, Faults: []string{hostile}})
	reply, err := http.Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(reply.Body)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]float64{"requests_total": 310, "hits_total": 270, "latency_seconds": 310, "signal": 60, "fault_active": 1} {
		var got float64
		for _, m := range families["cachedrill_"+name].GetMetric() {
			got += m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
		}
		if got != want {
			t.Errorf("%s adds up to %v, want %v", name, got, want)
		}
	}
}

func TestAnAddressWithoutAHostIsLoopback(t *testing.T) {
	for text, want := range map[string]string{"9464": "127.0.0.1:9464", ":9464": "127.0.0.1:9464", "[::1]:1": "[::1]:1", "localhost": "", ":99999": ""} {
		if got, _ := listenAddress(text); got != want {
			t.Errorf("%s gives %q, want %q", text, got, want)
		}
	}
}

func TestHitRatioIsEmptyOnlyIfNoReplyOfTheRunCarriedTheField(t *testing.T) {
	lastHitRatio := func(rec *results.Recording) string {
		var text bytes.Buffer
		if err := CSV(&text, rec, time.Second); err != nil {
			t.Fatal(err)
		}
		rows, _ := csv.NewReader(&text).ReadAll()
		if got := strings.Join(rows[0][9:13], " "); got != "rate hit_ratio error_ratio latency_p50" {
			t.Errorf("the columns have moved: %s", got)
		}
		return rows[3][10]
	}
	rec := threeSeconds()
	rec.Cells[2] = results.Cell{At: 2 * time.Second, Counts: results.Counts{Due: 10, Sent: 10, Timeouts: 10}}
	if got := lastHitRatio(rec); got != "0" {
		t.Errorf("a second of timeouts has the hit ratio %q", got)
	}
	rec.Cells[0].HitField, rec.Cells[1].HitField = 0, 0
	if got := lastHitRatio(rec); got != "" {
		t.Errorf("a run without the hit field has the hit ratio %q", got)
	}
}
