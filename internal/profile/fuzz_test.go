package profile

import (
	"slices"
	"strings"
	"testing"
)

func FuzzSet(f *testing.F) {
	for _, seed := range []string{"shop.ttl=none", "shop.warm={top: 10, age: 1s}", "shop.database.query_time=20ms", "shop.cache={shards: 2, throughput: 100/s}", "warm_up=5s", "keys={count: 10, format: 'k${n}'}",
		"workloads.0={name: a, type: enumeration, rate: 1/s, pattern: uuid, query: {a: b}}", "assertions=[{metric: latency, percentile: 99, max: 1s, every: 10ms}]", "chaos=[{name: b, type: flush, at: 1s}]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "file") || strings.Contains(text, "log") || strings.Contains(text, "tls") {
			return // they would open files
		}
		p, err := Parse("p.yaml", []byte("{version: 1, duration: 10s, shop: {}, workloads: [{name: a, type: zipf, rate: 10/s}]}"), Options{Set: []string{text}})
		if err != nil {
			return
		}
		if plan := p.Plan(); plan.Tick <= 0 || !(p.PeakRate() >= 0) || slices.Contains(p.Warnings(), "") {
			t.Errorf("it gives %+v at %v/s", plan, p.PeakRate())
		}
	})
}

// FuzzVars loads a profile with any variables, and then the one document that workers would get.
func FuzzVars(f *testing.F) {
	f.Add(`{a: 5, b: {ttl: "${var:a}s"}, c: [{metric: error_ratio, max: 1%}]}`, "vars.b.ttl=2s")
	f.Add(`{a: "${var:b}", b: ["${var:a}"], c: "$${var:a}"}`, "shop.ttl=${var:a}")
	f.Fuzz(func(t *testing.T, vars, setting string) {
		if text := vars + setting; strings.Contains(text, "file") || strings.Contains(text, "log") || strings.Contains(text, "tls") || strings.Contains(text, "include") {
			return // they would open files
		}
		const uses = `{duration: 10s, shop: "${var:b}", workloads: [{name: a, type: zipf, rate: "${var:a}/s"}], assertions: ["${var:c}"], vars: `
		p, err := Parse("p.yaml", []byte(uses+vars+"}"), Options{Set: []string{setting}})
		if err != nil {
			return
		}
		portable, err := p.Portable()
		if err != nil {
			t.Fatal(err)
		}
		again, err := portable.Parse("p.yaml", Options{})
		if err != nil || again.PeakRate() != p.PeakRate() || again.Description != p.Description {
			t.Errorf("%v from\n%s", err, portable.Text)
		}
	})
}
