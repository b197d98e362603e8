package engine

import (
	"bytes"
	"testing"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/results"
)

func TestAClosedLoopOnInstantRepliesEnds(t *testing.T) {
	p, err := profile.Parse("p.yaml", []byte(`
duration: 1s
shop: {servers: 1, warm: all, defences: [local-cache]}
keys: {count: 10, format: "k${n}"}
workloads: [{name: loop, type: hot-key, key: k1, rate: max, connections: 1, for: 100ms}]
`), profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	if err := simulateInto(p, &file); err != nil {
		t.Fatal(err)
	}
	recording, err := results.Read(&file)
	if err != nil {
		t.Fatal(err)
	}
	if sent := recording.Cells[0].Sent; sent < 900 || sent > 1000 {
		t.Errorf("sent %d in 100ms, want one about every %s", sent, shortestLap)
	}
}
