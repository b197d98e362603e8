package profile

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
)

const oneWorkload = "workloads: [{name: a, type: zipf, rate: 10/s}]\n"

// listOf repeats item, with its number for each #.
func listOf(count int, item string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return "[" + strings.Join(items, ", ") + "]\n"
}

func TestAbsurdProfilesAreRefusedWithPlaceAndRemedy(t *testing.T) {
	placeAndRemedy := regexp.MustCompile(`^p\.yaml(:\d+)?: .*; \w`)
	for want, text := range map[string]string{
		"p.yaml: the file is over 1 MiB":           strings.Repeat("#", yamldoc.MaxSize),
		"use at most 32 levels":                    "a: " + strings.Repeat("[", 20_000),
		"p.yaml:3: with its aliases":               "a: " + strings.Repeat("[", 40) + strings.Repeat("]", 40),
		"p.yaml:4: with its aliases":               "\na: &a {<<: *a}",
		"p.yaml:5: with its aliases":               "\n\na: &a " + strings.Repeat("x", 100_000) + "\nb: " + listOf(100, "*a"),
		"and more":                                 "workloads: " + listOf(5000, "{label: a}"),
		"p.yaml:3: workloads: there are over":      "workloads: " + listOf(1001, "{name: a#, type: zipf}"),
		"p.yaml:4: abort: there are over":          oneWorkload + "abort: " + listOf(1001, "{metric: error_ratio, max: 1%}"),
		"p.yaml:4: keys.count: 9,":                 oneWorkload + "keys: {count: 9e18}",
		"p.yaml:4: keys.count: 1e30 is out":        oneWorkload + "keys: {count: 1e30}",
		"p.yaml:4: keys: the reference shop":       oneWorkload + "keys: {count: 1e9}",
		"p.yaml:4: warm_up.for: 1000h0m0s is out":  oneWorkload + "warm_up: 1000h",
		"p.yaml:4: assertions.0.every: 10ms makes": oneWorkload + "assertions: [{metric: error_ratio, max: 1%, every: 10ms}]",
		"p.yaml:3: workloads.a.rate: ":             "workloads: [{name: a, type: zipf, rate: 1e300/s}]",
		"10,001 stages are over":                   "workloads: [{name: a, type: zipf, stages: " + listOf(10_001, "{rate: 1/s, over: 1s}") + "}]",
		"they peak at":                             "workloads: " + listOf(2, "{name: a#, type: zipf, rate: 3000000/s}"),
		"they have 100,000 connections":            "workloads: " + listOf(2, "{name: a#, type: zipf, rate: max, connections: 50000}"),
		"they write 1,100,000 keys":                "workloads: " + listOf(11, "{name: a#, type: write, top: 100000}"),
		"they send 6,048,000 writes":               "workloads: [{name: a, type: write, key: k1, rate: 10/s}]",
	} {
		_, err := Parse("p.yaml", []byte("duration: 168h\nshop: {}\n"+text), Options{})
		if got := fmt.Sprint(err); !strings.Contains(got, want) || !placeAndRemedy.MatchString(got) || strings.Count(got, "\n") > 20 {
			t.Errorf("got %.300s\nwant %s", got, want)
		}
	}
}

func TestAScaleCannotLiftRatesOverTheLimit(t *testing.T) {
	_, err := Parse("p.yaml", []byte(valid), Options{Scale: 1e6})
	if !strings.HasPrefix(fmt.Sprint(err), "p.yaml:10: workloads: together, and at this --scale") {
		t.Errorf("got %v", err)
	}
}

func TestAdviceTakesBoundedEffortAndSaysWhenItStops(t *testing.T) {
	p, err := Parse("p.yaml", []byte("duration: 168h\nshop: {}\n"+oneWorkload+"assertions: "+listOf(3, "{metric: error_ratio, max: 1%, every: 1s}")), Options{})
	if err != nil {
		t.Fatal(err)
	}
	// That is enough for one bound's six widths, though the narrowest has 604,800 intervals.
	advice := p.advice(150_000)
	if len(advice) != 2 || !strings.HasSuffix(advice[0], "use every: 50s") || !strings.Contains(advice[1], "too large to tell") {
		t.Errorf("got %q", advice)
	}
}
