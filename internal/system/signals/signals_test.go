package signals

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func noEnv(name string) (string, error) { return "", fmt.Errorf("%s is not set", name) }

// onlyReadings gives an empty page to the check for a balancer, whose connections are not kept.
func onlyReadings(serve func(http.ResponseWriter)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !r.Close {
			serve(w)
		}
	}
}

// readings scrapes one page after another.
func readings(t *testing.T, config Config, pages ...string) []string {
	t.Helper()
	next := make(chan string, 1)
	server := httptest.NewServer(onlyReadings(func(w http.ResponseWriter) { fmt.Fprintln(w, <-next) }))
	defer server.Close()
	config.Scrape = []string{server.URL}
	source, err := config.Open(noEnv, Systems{})
	if err != nil {
		t.Fatal(err)
	}
	defer source.Close()
	var got []string
	for _, page := range pages {
		next <- page
		if reading, err := source.Read(); err != nil {
			got = append(got, err.Error())
		} else {
			got = append(got, fmt.Sprint(reading.Value))
		}
	}
	return got
}

func TestEachSeriesResetsByItself(t *testing.T) {
	got := readings(t, Config{Counter: `queries_total{pool=~"replica.*", state!="idle"}`},
		"# TYPE queries_total counter\nqueries_total{pool=\"replica1\"} 100\nqueries_total{pool=\"replica2\"} 100\nqueries_total{pool=\"primary\"} 1",
		"queries_total{pool=\"replica1\"} 300\nqueries_total{pool=\"replica2\"} 5\nqueries_total{pool=\"primary\"} 900",
		"queries_total{pool=\"replica1\"} 3.1e2\nqueries_total{pool=\"replica2\"} 5\nqueries_total{pool=\"replica3\"} 7\nqueries_total{pool=\"replica3\",state=\"idle\"} 50\nqueries_total_other 9",
	)
	if want := "[200 405 422]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestWhatIsNotThereIsNeverZero(t *testing.T) {
	got := readings(t, Config{Gauge: `depth{queue="a"}`}, `depth{queue="a"} 4`, "<html>", `depth{queue="b"} 1`, `depth{queue="a"} NaN`, "depth{ 1")
	for i, want := range []string{"4", "no metric depth", "none of the 1 series", "is NaN", "not Prometheus text"} {
		if !strings.Contains(got[i], want) {
			t.Errorf("page %d: got %q, want %q", i, got[i], want)
		}
	}
}

func TestALoadBalancedEndpointIsNoticed(t *testing.T) {
	got := readings(t, Config{Counter: "n"}, "n 900", "n 10", "n 901", "n 11", "n 902", "n 12", "n 903", "n 13")
	if last := got[len(got)-1]; !strings.Contains(last, "keeps going down") {
		t.Errorf("got %v", got)
	}
}

func TestASeriesThatLeavesThePageIsAGap(t *testing.T) {
	got := readings(t, Config{Gauge: "n"}, "n{a=\"1\"} 1\nn{a=\"2\"} 2", `n{a="1"} 1`, `n{a="1"} 1`, "n{a=\"1\"} 1\nn{a=\"2\"} 3")
	if want := `[3 n{a="2"} has disappeared n{a="2"} has disappeared 4]`; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestMistakesAreKeyed(t *testing.T) {
	const server = "http://localhost/"
	page := []string{server}
	for want, config := range map[string]Config{
		"exactly one of scrape":                   {Scrape: page, Info: "n"},
		"exactly one of counter and gauge":        {Scrape: page},
		"exactly one of counter, gauge and query": {Prometheus: server, Counter: "n", Query: "n"},
		"counter: \"rate(n[1m])\" is not":         {Scrape: page, Counter: "rate(n[1m])"},
		"gauge: the labels cannot be read from":   {Scrape: page, Gauge: "n{pool=replica}"},
		"scrape: this is not an HTTP address":     {Scrape: []string{"localhost:9090"}, Counter: "n"},
		"scrape.1: this endpoint is listed":       {Scrape: []string{server, server}, Counter: "n"},
		"prometheus: URL is not set":              {Prometheus: "${env:URL}", Counter: "n"},
		"headers.X: this cannot be sent":          {Scrape: page, Counter: "n", Headers: map[string]string{"X": "a\nb"}},
		"query: this key does not go with scrape": {Scrape: page, Query: "n"},
		"query: with offset or @":                 {Prometheus: server, Query: "n offset 1m"},
		"query: the query reads no series":        {Prometheus: server, Query: "vector(0)"},
		"resolution: job:n:rate5m looks like":     {Prometheus: server, Gauge: "job:n:rate5m"},
		"as: the number may be a total":           {SQL: "SELECT 1"},
		"of: a ratio divides":                     {Scrape: page, Gauge: "n", Of: "m"},
		"misses: a ratio has two":                 {Info: "n", Of: "m", Misses: "o"},
		"node: a ratio has no busiest":            {Info: "n", Of: "m", Node: "busiest"},
		"node: \"first\" names no node":           {Info: "n", As: "gauge", Node: "first"},
	} {
		if err := config.Validate(noEnv); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
