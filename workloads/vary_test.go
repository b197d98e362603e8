package workloads

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func visitors() Workload {
	return Workload{Name: "visitors", Type: Zipf, Exponent: 1, Rate: 1000, Arrivals: Poisson}
}

func TestPersonasAndQueriesAreDrawnEvenlyAndLeaveKeysAndTimesAlone(t *testing.T) {
	options := Options{Catalog: open(t, 100, "k${n}"), Duration: 2 * second, Seed: 7}
	varied := visitors()
	varied.Personas = []string{"anna", "ben"}
	varied.Query = map[string][]string{"source": {"mail", ""}, "click": {"${id}-${random}"}, "v": {"2"}, "of": {"${id}"}}
	plain := drain(t, visitors(), options)
	if !slices.Equal(plain, drain(t, varied, options)) {
		t.Error("the keys or the times changed")
	}
	if got := varied.VariedQuery(); !slices.Equal(got, []string{"click", "source"}) {
		t.Errorf("the varied parameters are %v", got)
	}
	combinations, clicks := make([]float64, 4), map[string]bool{}
	var request Request
	for stream := varied.Stream(options); stream.Next(&request); {
		query, _ := url.ParseQuery(string(request.Query))
		combinations[2*request.Persona+len(query["source"])]++
		clicks[query.Get("click")] = true
		if !strings.HasPrefix(query.Get("click"), string(request.ID)+"-") {
			t.Fatalf("%s has the query %s", request.ID, request.Query)
		}
	}
	wantFit(t, combinations, evenly(float64(len(plain)), 4))
	if len(clicks) != len(plain) {
		t.Errorf("%d requests had %d random values", len(plain), len(clicks))
	}
}

func TestAnyTextStaysOneQueryParameter(t *testing.T) {
	options := Options{Catalog: open(t, 1, "a&b=${n}"), Duration: second}
	rapid.Check(t, func(t *rapid.T) {
		name, value := rapid.StringMatching(`[^?&=$]{1,8}`).Draw(t, "name"), rapid.StringMatching(`[^$]{0,20}`).Draw(t, "value")
		w := visitors()
		w.Query = map[string][]string{name: {value + "${id}"}}
		var request Request
		w.Stream(options).Next(&request)
		query, err := url.ParseQuery(string(request.Query))
		if err != nil || len(query) != 1 || query.Get(name) != value+"a&b=1" || strings.ContainsAny(string(request.Query), " #\r\n") {
			t.Fatalf("%q reads as %v, %v", request.Query, query, err)
		}
	})
}
