package signals

import (
	"errors"
	"fmt"
	"maps"
	"testing"

	"github.com/cachedrill/cachedrill/internal/driver"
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

func TestShardShareCountsOnlyTheReadsOfAReplica(t *testing.T) {
	var n int
	var down error
	source := NewShardShare(Systems{Info: func() (map[string]map[string]string, error) {
		n++
		return map[string]map[string]string{
			"p": {"role": "master", driver.RequestsField: fmt.Sprint(15 * n)},
			"r": {"role": "slave", driver.RequestsField: fmt.Sprint(8 * n), "keyspace_hits": fmt.Sprint(3 * n)},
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
