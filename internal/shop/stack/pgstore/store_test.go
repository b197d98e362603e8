package pgstore

import (
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/workloads"
)

func TestQueriesTakeTheTimesDrawn(t *testing.T) {
	slow.Skip(t)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	postgres, err := servers.StartPostgres(t.Context())
	must(err)
	defer func() { must(postgres.Close()) }()
	catalog, err := workloads.Keys{Count: 1, Format: "k${n}"}.Open()
	must(err)
	must(Seed(t.Context(), postgres.PrimaryDSN, catalog))
	must(postgres.WaitForReplay(t.Context()))
	config := shop.DatabaseConfig{Connections: 1, QueryTime: shop.QueryTime{Median: 10 * time.Millisecond, P99: 100 * time.Millisecond}}
	store, err := Open(t.Context(), postgres.PrimaryDSN, postgres.ReplicaDSN, config)
	must(err)
	defer func() { must(store.Close()) }()

	var twin shop.Pace
	twin.Follow(config.QueryTime)
	var longest time.Duration
	for range 40 {
		drawn, start := twin.NextQueryTime(), time.Now()
		_, err := store.Read(shop.Replica, "k1")
		must(err)
		// The server's clock counts whole microseconds.
		if took := time.Since(start); took < drawn-time.Microsecond {
			t.Errorf("a query of %v took %v", drawn, took)
		}
		longest = max(longest, drawn)
	}
	if longest < 2*config.QueryTime.Mean() {
		t.Errorf("the longest query, of %v, does not tell a distribution from its mean", longest)
	}

	own, start := shop.QueryTime{Median: 150 * time.Millisecond}, time.Now()
	row, err := store.ReadEntry(shop.Replica, "k1", own)
	must(err)
	if took := time.Since(start); row != shop.Original(1) || took < own.Median-time.Microsecond {
		t.Errorf("an entry's query of %v read %+v in %v", own, row, took)
	}
}

func TestAllReplicasMustFitOnOneStandby(t *testing.T) {
	for replicas, fits := range map[int]bool{2: true, 3: false} {
		err := new(Store).CheckConnections(shop.DatabaseConfig{Replicas: replicas, Connections: 100})
		if (err == nil) != fits {
			t.Errorf("%d replicas of 100 connections: %v", replicas, err)
		}
	}
}
