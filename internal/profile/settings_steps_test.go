package profile

import (
	"fmt"
	"strings"
	"testing"
)

func TestStepsThatChangeTheShopAreCheckedAtLoad(t *testing.T) {
	const head = `duration: 60s
shop: {entries: {product: {}, stock: {ttl: 5s}}, database: {replicas: 2}}
workloads: [{name: reads, type: zipf, rate: 10/s}]
chaos:
`
	for steps, want := range map[string]string{
		"type: set, set: {ttl: none, entries.stock.ttl: 1s, workers: 1_000, defences: [jitter, leases]}": "",
		"type: set, set: {database: {connections: 5, query_time: {median: 5ms, p99: 50ms}}}":             "",

		"type: set":                     "p.yaml:5: chaos.step0.set: the step does not say",
		"type: set, set: 5":             "must be a set of keys",
		"type: set, set: {ttl: }":       "the key has no value",
		"type: set, set: {servers: 3}":  "p.yaml:5: chaos.step0.set.servers: this is no setting that can change in mid-run; those that can are ttl, ",
		"type: set, set: {ttl.p99: 3s}": "no setting that can change",
		"type: set, set: {ttl: soon}":   "chaos.step0.set.ttl: ",

		"type: set, set: {entries.ttl: 1s}":                         "the page has no entry",
		"type: set, set: {entries.stok.ttl: 1s}":                    `the page has no entry "stok"`,
		"type: set, set: {database.connections: 0}":                 "chaos.step0.set.database.connections: 0 is out of range",
		"type: set, set: {database.cores: 1, database: {cores: 2}}": "given twice",
		"type: set, set: {defences: [bloom-filter]}":                "would switch bloom-filter on or off",
		"type: set, set: {defences: jiter}":                         `there is no defence "jiter"`,

		"type: set, set: {database.query_time.p99: 1s}; type: set, at: 9s, set: {database.query_time.median: 30ms}": "",
		"type: set, set: {database.query_time.p99: 1s}; type: set, at: 9s, set: {database.query_time.median: 1ms}":  "p.yaml:6: chaos.step1.set: from 9",

		"type: lose-replica, replica: 1": "",
		"type: lose-replica, replica: 2": "chaos.step0.replica: there is no replica 2",
		"type: set, set: {database.replicas: 3}; type: lose-replica, replica: 2, at: 5s":          "",
		"type: set, for: 9s, set: {database.replicas: 3}; type: lose-replica, replica: 2, at: 5s": "there is no replica 2 at 9",

		"type: set, for: 9s, set: {cache.shards: 2}; type: flush, at: 20s": "",
		"type: set, set: {cache.shards: 2}; type: flush, at: 20s":          "chaos.step1.at: flush finds its shards before the run",

		"type: deploy, roll_back: true, for: 5s": "",
		"type: deploy, roll_back: true":          "does not say when to roll back",
	} {
		text := head
		for i, step := range strings.Split(steps, "; ") {
			text += fmt.Sprintf("  - {name: step%d, %s}\n", i, step)
		}
		_, err := Parse("p.yaml", []byte(text), Options{})
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", steps, err, want)
		}
	}
}
