//go:build !race

package html

import (
	"slices"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
)

func TestSweepOneBadSecondShowsInADay(t *testing.T) {
	slow.Skip(t)
	page := rendered(t, Report, incident("sale", 24*time.Hour))
	if len(page) > 1e6 {
		t.Errorf("the page has %d bytes", len(page))
	}
	p := plotIn(t, page)
	_, demand := p.find(t, "Database", "demand (db_demand)")
	_, hits := p.find(t, "Hit ratio", "hits")
	_, p99 := p.find(t, "Latency", "p99")
	if len(hits.Values) != maxPoints || demand.Values[0] != 900 || hits.Values[0] != 0.1 || p99.Values[0] != 0.5 {
		t.Errorf("the first of %d points has demand %v, hit ratio %v and p99 %v", len(hits.Values), demand.Values[0], hits.Values[0], p99.Values[0])
	}
	if !slices.Equal(demand.Holes, []int{1}) || !slices.Equal(p99.Endless, []int{1}) {
		t.Errorf("samples are missing at %v, and replies at %v", demand.Holes, p99.Endless)
	}
}
