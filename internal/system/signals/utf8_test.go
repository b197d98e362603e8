package signals

import (
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	client "github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

func TestQuotedNamesAreScraped(t *testing.T) {
	registry := client.NewRegistry()
	open := client.NewGaugeVec(client.GaugeOpts{Name: "db.verbindungen.größe"}, []string{"pool.name"})
	open.WithLabelValues("main").Set(3)
	open.WithLabelValues("jobs").Set(4)
	plain := client.NewGaugeVec(client.GaugeOpts{Name: "queue.depth"}, []string{"pool.name"})
	plain.WithLabelValues("main").Set(5)
	registry.MustRegister(open, plain)
	server := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	defer server.Close()
	for selector, want := range map[string]float64{
		`{"db.verbindungen.größe"}`: 7, `{'pool.name'!="main", "db.verbindungen.größe"}`: 4,
		`{__name__="queue.depth"}`: 5, `queue_depth{pool_name="main"}`: 5,
	} {
		source, err := Config{Scrape: []string{server.URL}, Gauge: selector}.Open(nil, Systems{})
		if err != nil {
			t.Fatal(err)
		}
		got, err := source.Read()
		source.Close()
		if err != nil || got.Value != want {
			t.Errorf("%s: got %v, %v", selector, got.Value, err)
		}
	}
	for _, text := range []string{`a{"b"}`, `{"a", "b"}`, `{pool="x"}`, `{""}`, ``} {
		_, err := parseSelector(text)
		if err == nil || !strings.Contains(err.Error(), "write one name") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestQuotedNamesInAQuery(t *testing.T) {
	outline, err := outlineOf(`sum by ("a) b") (rate({"http.requests", "a) b"="}"}[10s])) / {"job:up.now"}`)
	if err != nil || !slices.Equal(outline.selectors, []string{`{"http.requests", "a) b"="}"}`, `{"job:up.now"}`}) {
		t.Fatalf("got %q, %v", outline.selectors, err)
	}
	if namesRule(outline.selectors[0]) || !namesRule(outline.selectors[1]) {
		t.Error("a recording rule is not told by its quoted name")
	}
}
