package signals

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/dev/testservers"
	"github.com/cachedrill/cachedrill/results"
)

const ms = time.Millisecond

func TestOutline(t *testing.T) {
	for query, want := range map[string]string{
		`sum by (job) (rate(n{a="x}[1h]", b=~'y'}[10s])) / on(job) group_left sum(m) # old[1d]`: `[n{a="x}[1h]", b=~'y'} m] 10s`,
		`max_over_time(rate(n[30s])[1m30s:5s]) > bool 1e3 or vector(0)`:                         `[n] 2m0s`,
		`label_replace({__name__="n"}, "a", "$1", "b", "(.*)") * button_total`:                  `[{__name__="n"} button_total] 0s`,
		`histogram_quantile(0.99, SUM WITHOUT(pod) (increase(n_bucket [2m])))`:                  `[n_bucket] 2m0s`,
	} {
		if got, err := outlineOf(query); err != nil || fmt.Sprint(got.selectors, got.window) != want {
			t.Errorf("%s: got %v, %v; want %s", query, got, err, want)
		}
	}
}

// staged is a Prometheus server on a clock that the test moves, and that is decades off.
// Each of its series is scraped once a second, at its own phase, and counts 100 a second.
type staged struct {
	mu        sync.Mutex
	now, skew time.Duration
	phases    []time.Duration
	skipped   func(series int, at time.Duration) bool
	warning   string
}

var rangeSyntax = regexp.MustCompile(`\[(\d+)ms\]$`)

func (s *staged) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	data := map[string]any{"resultType": "scalar", "result": []any{(s.now + s.skew).Seconds(), "1"}}
	if found := rangeSyntax.FindStringSubmatch(r.FormValue("query")); found != nil {
		window, _ := strconv.Atoi(found[1])
		matrix := []any{}
		for series, phase := range s.phases {
			var values []any
			for at := phase - time.Minute; at <= s.now; at += time.Second {
				if at >= s.now-time.Duration(window)*ms && (s.skipped == nil || !s.skipped(series, at)) {
					values = append(values, []any{(at + s.skew).Seconds(), fmt.Sprint(10000 + at.Milliseconds()/10)})
				}
			}
			if values != nil {
				matrix = append(matrix, map[string]any{"metric": map[string]string{"__name__": "n", "pod": fmt.Sprint(series)}, "values": values})
			}
		}
		data = map[string]any{"resultType": "matrix", "result": matrix}
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"status": "success", "data": data, "warnings": strings.Fields(s.warning)})
}

// follow samples twice a second for ten seconds, and returns those from the start on.
func (s *staged) follow(t *testing.T, config Config, each func()) (good, failed []results.Sample) {
	t.Helper()
	server := httptest.NewServer(s)
	defer server.Close()
	s.skew, config.Prometheus = 1e9*time.Second+125*ms, server.URL
	source := open(t, config, Systems{})
	read(t, source)
	for now := time.Duration(0); now <= 10*time.Second; now += 500 * ms {
		s.mu.Lock()
		s.now = now
		if each != nil {
			each()
		}
		s.mu.Unlock()
		for _, sample := range source.(Archive).Samples(func() time.Duration { return now }) {
			if sample.Problem == "" {
				good = append(good, sample)
			} else {
				failed = append(failed, sample)
			}
		}
	}
	return good, failed
}

func TestSamplesKeepTheirScrapeTimes(t *testing.T) {
	good, failed := (&staged{phases: []time.Duration{100 * ms, 400 * ms}}).follow(t, Config{Counter: "n"}, nil)
	if len(good) != 13 || len(failed) > 0 {
		t.Fatalf("got %v and %v", good, failed)
	}
	for i, sample := range good {
		want := results.Sample{At: time.Duration(i)*time.Second - 2750*ms, Took: 302 * ms, Value: 19450 + 200*float64(i)}
		if !reflect.DeepEqual(sample, want) {
			t.Errorf("got %+v, want %+v", sample, want)
		}
	}
}

func TestWhatPrometheusLacksIsAGap(t *testing.T) {
	skips := func(from, to time.Duration) func(int, time.Duration) bool {
		return func(series int, at time.Duration) bool { return series == 1 && at >= from && at < to }
	}
	counter, query := Config{Counter: "n"}, Config{Query: "sum(n)"}
	for name, c := range map[string]struct {
		config   Config
		skipped  func(int, time.Duration) bool
		each     func(s *staged)
		problem  string
		at, last time.Duration
	}{
		"one series stops":   {counter, skips(3*time.Second, time.Hour), nil, `no new sample in Prometheus of n{pod="1"}`, 3 * time.Second, 2 * time.Second},
		"behind a query":     {query, skips(3*time.Second, time.Hour), nil, `n{pod="1"}`, 3 * time.Second, 2 * time.Second},
		"one scrape skipped": {counter, skips(3*time.Second, 4*time.Second), nil, `n{pod="1"}`, 3 * time.Second, 10 * time.Second},
		"a series returns":   {counter, skips(-30*time.Second, 4*time.Second), nil, "not being scraped until now", 4 * time.Second, 10 * time.Second},
		"partial answers": {counter, nil, func(s *staged) {
			if s.now >= 3*time.Second {
				s.warning = "store-down"
			}
		}, `may be partial, since the server warns: "store-down"`, 3 * time.Second, 2 * time.Second},
		"the clock jumps": {counter, nil, func(s *staged) {
			if s.now == 3*time.Second {
				s.skew -= time.Hour
			}
		}, "clock jumped", 3 * time.Second, 10 * time.Second},
	} {
		s := &staged{phases: []time.Duration{0, 0}, skipped: c.skipped}
		good, failed := s.follow(t, c.config, func() {
			if c.each != nil {
				c.each(s)
			}
		})
		if len(failed) == 0 || !strings.Contains(failed[0].Problem, c.problem) || failed[0].At.Round(100*ms) != c.at || good[len(good)-1].At.Round(100*ms) != c.last {
			t.Errorf("%s: got %v and %v", name, good, failed)
		}
	}
}

func TestAFailedRequestIsMadeUpFor(t *testing.T) {
	s := &staged{phases: []time.Duration{0}}
	good, failed := s.follow(t, Config{Counter: "n"}, func() {
		s.warning = ""
		if s.now >= 3*time.Second && s.now < 5*time.Second {
			s.warning = "busy"
		}
	})
	if len(good) != 13 || len(failed) > 0 {
		t.Errorf("got %v and %v", good, failed)
	}
}

func TestRealPrometheus(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	began := time.Now()
	now := func() time.Duration { return time.Since(began) }
	var targets []*httptest.Server
	options := testservers.PrometheusOptions{Every: time.Second}
	for range 2 {
		target := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, "seconds_total %f\nlevel 3\nbroken NaN\n", now().Seconds())
		}))
		defer target.Close()
		targets, options.Targets = append(targets, target), append(options.Targets, target.Listener.Addr().String())
	}
	server, err := testservers.StartPrometheus(t.Context(), options)
	check(t, err)
	defer server.Close()
	through := func(config Config) Source {
		config.Prometheus = server.URL()
		return open(t, config, Systems{})
	}

	counter, level := through(Config{Counter: "seconds_total"}), through(Config{Query: "sum(avg_over_time(level[3s]))"})
	if got := read(t, counter); got.Series != 2 || got.Resolution > 2*time.Second || got.Resolution < 500*ms {
		t.Errorf("got %+v", got)
	}
	if got := read(t, level); got.Value != 6 || got.Resolution != 3*time.Second {
		t.Errorf("got %+v", got)
	}
	for want, config := range map[string]Config{
		"matches nothing_total":  {Counter: "seconds_total", Of: "nothing_total"},
		"matches missing":        {Query: "missing or vector(0)"},
		"is NaN":                 {Gauge: "broken"},
		"gives 2 series":         {Query: "level"},
		"gives a matrix":         {Query: "level[5s]"},
		"result is empty":        {Query: "level > 9"},
		"refused the query: \"i": {Query: "sum(level"},
	} {
		wantRefusal(t, through(config), want)
	}

	await := func(source Source, wanted func(results.Sample) bool) results.Sample {
		t.Helper()
		for deadline := now() + time.Minute; now() < deadline; time.Sleep(100 * ms) {
			samples := source.(Archive).Samples(now)
			if i := slices.IndexFunc(samples, wanted); i >= 0 {
				return samples[i]
			}
		}
		t.Fatal("no such sample")
		return results.Sample{}
	}
	// Each target reports our own clock, so the values tell when they were true.
	sample := await(counter, func(s results.Sample) bool { return s.Problem == "" })
	if off := sample.Value/2 - sample.At.Seconds(); off < -0.5 || off > 0.5 {
		t.Errorf("%+v is misplaced by %vs", sample, off)
	}
	for query, want := range map[string]int{"seconds_total": 2, "sum(level)": 1} {
		past, err := Config{Prometheus: server.URL()}.Past(nil, query, began, time.Now().Add(time.Second), time.Second)
		if err != nil || len(past) != want || len(past[0].Values) == 0 {
			t.Errorf("the past of %s: %v and %v", query, past, err)
		}
	}
	level.(Archive).Samples(now)
	targets[1].Close()
	closed := now()
	for _, source := range []Source{counter, level} {
		sample := await(source, func(s results.Sample) bool { return s.At > closed+time.Second })
		if !strings.Contains(sample.Problem, options.Targets[1]) {
			t.Errorf("after a target closed: %+v", sample)
		}
	}
}

func TestASeriesWithOneSampleIsLiveWhileItsSecondMayBeOnItsWay(t *testing.T) {
	const interval, now = 10 * time.Second, time.Hour
	regular, young := seriesID{name: "regular"}, seriesID{name: "young"}
	for age, want := range map[time.Duration]bool{0: true, interval * 105 / 100: true, 10 * interval: false} {
		live, _ := history{regular: {{at: now - interval}, {at: now}}, young: {{at: now - age}}}.live(now)
		if live[young] != want || !live[regular] {
			t.Errorf("at the age of %s: %v", age, live)
		}
	}
}
