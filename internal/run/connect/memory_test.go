package connect

import (
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile"
)

func TestAShopTooLargeForTheMachineIsRefusedWithTheEstimate(t *testing.T) {
	const text = `{duration: 1s, shop: {entries: {product: {}, stock: {}}}, keys: {count: 20000000}, workloads: [{name: r, type: zipf, rate: 1000/s}]}`
	p, err := profile.Parse("p.yaml", []byte(text), profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	needs := SimulationMemory(p)
	if needs.Healthy < units.GB || needs.Healthy > 3*units.GB || needs.Overloaded != needs.Healthy+2000*readerMemory {
		t.Errorf("40 million entries at 1,000 pages a second take %+v", needs)
	}
	err = CheckMemory(p, units.GB)
	if err == nil || !strings.Contains(err.Error(), "40,000,000 cache entries takes about "+needs.Healthy.String()) {
		t.Errorf("with 1gb, got %v", err)
	}
	for _, available := range []units.Bytes{needs.Healthy, 0} {
		err = CheckMemory(p, available)
		if err != nil {
			t.Errorf("with %s, got %v", available, err)
		}
	}
}
