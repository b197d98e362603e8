package writes

import (
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/target"
)

func TestLookingForAStrayDoesNotAllocate(t *testing.T) {
	p, err := profile.Parse("p.yaml", []byte(`
duration: 10s
target:
  url: http://127.0.0.1:1
  reads: {page: {path: "/p/${id}", value: {json: price}}}
  writes: {price: {path: "/p/${id}", body: '{"price": ${value}}', restore_from: page}}
keys: {count: 10, format: "k${n}"}
workloads: [{name: edit, type: write, key: k7, at: 5s}]
`), profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	ks := Plan(p, System{}, true)
	ks.usePlan([]keyValues{{Written: []uint64{forms.Fingerprint("5237")}, Due: []time.Duration{5 * time.Second}}})
	for _, text := range []string{"4900", "5237"} {
		request, reply := &target.Request{ID: []byte("k8")}, &target.Reply{Value: []byte(text), HasValue: true}
		ks.FindStray(request, reply, time.Second)
		allocations := testing.AllocsPerRun(100, func() {
			if checked, stray := ks.FindStray(request, reply, 6*time.Second); !checked || stray.Of != "" {
				t.Errorf("%s, which k8 had before the write: %v, %+v", text, checked, stray)
			}
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations", text, allocations)
		}
	}
}
