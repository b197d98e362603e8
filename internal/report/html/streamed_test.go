package html

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/export"
	"github.com/cachedrill/cachedrill/results"
)

// hourWithSpike records an hour in which one key's reads fail for a second, if spike is within it. Some replies come seconds late.
func hourWithSpike(t *testing.T, spike time.Duration) []byte {
	t.Helper()
	whole := results.Span{To: time.Hour}
	var file bytes.Buffer
	recorder := results.NewRecorder(&file, results.Plan{
		Duration: whole.To, Tick: time.Second, Strict: true, Reads: []results.ReadRoute{{Name: "page", Hit: true}},
		Workloads: []results.Workload{{Name: "a", Route: "page", Span: whole}, {Name: "b", Route: "page", Span: whole}},
		Signals:   []results.Signal{{Name: "queue", Kind: results.Gauge}},
	}, func(text string) string { return text })
	for at := time.Duration(0); at < whole.To; at += time.Second {
		queue := 1.0
		for i := range 30 {
			o := results.Outcome{Workload: i % 2, Key: fmt.Append(nil, "k", int(at.Seconds())*3+i%3), Due: at, Marks: results.Marks{Hit: true, HitField: true}}
			switch {
			case at == spike:
				o.Key, o.Fate, o.Cause, o.Marks, queue = []byte("hot"), results.Unexpected, "status 503", results.Marks{}, 90
			case i == 0 && at%time.Minute == 5*time.Second:
				o.Due -= 3 * time.Second
			}
			o.Sent, o.Ended = o.Due, at+time.Duration(i)*time.Millisecond
			recorder.Request(&o)
		}
		recorder.Sample(results.Sample{Signal: "queue", At: at + time.Second/2, Value: queue})
		recorder.Usage(results.Usage{At: at, CPU: at / 10, Memory: 1e7})
		recorder.Readings(results.Readings{At: at, Servers: &results.ServersReading{Workers: 4, Busy: at.Seconds()}})
		if _, err := recorder.Flush(at + time.Second); err != nil {
			t.Fatal(err)
		}
	}
	if err := recorder.Finish(whole.To, results.End{At: whole.To}); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func judgedHour(t *testing.T, read func(io.Reader) (*results.Recording, error), file []byte) (view *report.View, outputs string) {
	t.Helper()
	rec, err := read(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	view = report.NewView(report.Run{Recording: rec, Judgement: assertions.Judge(rec, []assertions.Assertion{
		{Metric: "error_ratio", Every: time.Second, Max: &assertions.Limit{Value: 0.01, Unit: assertions.Ratio}},
		{Metric: "queue", Max: &assertions.Limit{Value: 10, Unit: assertions.Number}},
	})})
	var text bytes.Buffer
	if err := errors.Join(view.Summary(&text), Report(&text, view), export.CSV(&text, rec, time.Minute)); err != nil {
		t.Fatal(err)
	}
	return view, text.String()
}

func TestSweepOneBadSecondIsFoundInAStreamedHour(t *testing.T) {
	t.Parallel()
	const spike = 2345 * time.Second
	file := hourWithSpike(t, spike)
	view, streamed := judgedHour(t, results.Stream, file)
	if _, whole := judgedHour(t, results.Read, file); streamed != whole {
		t.Error("the reports of a streamed recording differ from those of one in memory")
	}
	for _, result := range view.Judgement.Results {
		if result.Verdict != assertions.Fail || result.When.From.Truncate(time.Second) != spike {
			t.Errorf("%s: %s at %v", result.Assertion, result.Verdict, result.When)
		}
	}
	_, drawn := plotIn(t, rendered(t, Report, view)).find(t, "Errors", "errors")
	if at := slices.Index(drawn.Values, 1); at != int(spike.Seconds()) {
		t.Errorf("the spike is drawn at point %d", at)
	}
	if healthy, _ := judgedHour(t, results.Stream, hourWithSpike(t, -1)); healthy.Judgement.Verdict != assertions.Pass {
		t.Errorf("without the spike: %+v", healthy.Judgement)
	}
}
