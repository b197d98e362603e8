package signals

import (
	"errors"
	"fmt"
	"maps"
	"testing"
)

func TestShareSumsALabelAcrossEndpoints(t *testing.T) {
	got, err := newByLabel("shard").add(map[string]float64{
		`ops{op="get", shard="a"} on endpoint 1`: 30, `ops{shard="a"} on endpoint 2`: 40, `ops{shard="b"} on endpoint 1`: 50,
	})
	if err != nil || !maps.Equal(got.Parts, map[string]float64{"shard a": 70, "shard b": 50}) || got.Of != 120 {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := newByLabel("shard").add(map[string]float64{`ops{subshard="a"}`: 1}); err == nil {
		t.Error("a series without the label was accepted")
	}
}

func TestShardShareCountsOnlyTheApplication(t *testing.T) {
	var n int
	var down error
	source := NewShardShare(Systems{Info: func() (map[string]map[string]string, error) {
		n++
		calls := func(each int) string { return fmt.Sprintf("calls=%d,usec=1", each*n) }
		return map[string]map[string]string{
			"p": {"role": "master", "cmdstat_get": calls(10), "cmdstat_set": calls(5), "cmdstat_cluster|slots": calls(99), "cmdstat_commandlog|get": calls(7)},
			"r": {"role": "slave", "cmdstat_get": calls(3), "cmdstat_set": calls(5), "keyspace_hits": fmt.Sprint(3 * n)},
		}, down
	}})
	_, first := source.Read()
	got, err := source.Read()
	if first != nil || err != nil || !maps.Equal(got.Parts, map[string]float64{"node p": 15, "node r": 3}) {
		t.Errorf("got %+v, %v, %v", got, first, err)
	}
	down = errors.New("a third node is down")
	if _, err := source.Read(); err == nil {
		t.Error("a reading without one node was accepted")
	}
}
