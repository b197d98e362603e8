package signals

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// victoria answers as VictoriaMetrics 1.79 does. It tells the time in whole seconds, and without
// nocache=1 it evaluates an instant query 30s early. Its one series is its own clock, scraped once a second.
func victoria(now func() time.Duration) http.HandlerFunc {
	const epoch = 1e9 * time.Second
	return func(w http.ResponseWriter, r *http.Request) {
		at := (epoch + now()).Truncate(time.Second)
		if seconds, err := strconv.ParseFloat(r.FormValue("time"), 64); err == nil {
			at = time.Duration(math.Round(seconds*1000)) * ms
		}
		scraped := func(by time.Duration) time.Duration { return (by - 400*ms).Truncate(time.Second) + 400*ms }
		value := func(at time.Duration) string { return fmt.Sprint((at - epoch + time.Hour).Seconds()) }
		evaluated := at
		if r.FormValue("nocache") != "1" {
			evaluated -= 30 * time.Second
		}
		kind, series := "vector", map[string]any{"metric": map[string]string{}, "value": []any{at.Seconds(), value(scraped(evaluated))}}
		if found := rangeSyntax.FindStringSubmatch(r.FormValue("query")); found != nil {
			window, _ := strconv.Atoi(found[1])
			values := [][]any{}
			for sample := scraped(at-time.Duration(window)*ms) + time.Second; sample <= at; sample += time.Second {
				values = append(values, []any{sample.Seconds(), value(sample)})
			}
			kind, series = "matrix", map[string]any{"metric": map[string]string{"__name__": "n"}, "values": values}
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"status": "success", "data": map[string]any{"resultType": kind, "result": []any{series}}})
	}
}

func TestVictoriaMetrics(t *testing.T) {
	for _, config := range []Config{{Counter: "n"}, {Query: "sum(n)", As: "counter"}} {
		// Time passes only when the source looks at it, or between its readings.
		var elapsed atomic.Int64
		elapsed.Store(int64(700 * ms))
		now := func() time.Duration { return time.Duration(elapsed.Add(int64(15 * ms))) }
		server := httptest.NewServer(victoria(now))
		defer server.Close()
		config.Prometheus = server.URL
		source := open(t, config, Systems{})
		read(t, source)
		var samples []results.Sample
		for range 40 {
			samples = append(samples, source.(Archive).Samples(now)...)
			elapsed.Add(int64(250 * ms))
		}
		for _, s := range samples {
			if truth := time.Duration(s.Value*float64(time.Second)) - time.Hour; s.Problem != "" || s.Took > 100*ms || (s.At-truth).Abs() > s.Took/2 {
				t.Errorf("%+v was true at %s", s, truth)
			}
		}
		if len(samples) < 12 {
			t.Errorf("got only %v", samples)
		}
	}
}
