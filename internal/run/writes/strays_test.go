package writes

import (
	"fmt"
	"testing"
	"time"

	"github.com/tidwall/gjson"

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

// shop has k7 just written from 4900 to 5237. Every other key has 6546 stored, and page says what its page has.
type shop struct {
	page    func(id string) string
	queries int
}

func (s *shop) Close() {}

func (s *shop) Do(request *target.Request, reply *target.Reply) { s.Inspect(request, reply) }

func (s *shop) Inspect(request *target.Request, reply *target.Reply) target.Raw {
	id := string(request.ID)
	body := `{"price": 6546, "title": "Teapot"}`
	switch {
	case id == "k7":
		body = `{"price": 5237, "title": "Kettle"}`
	case request.Route == 0:
		body = s.page(id)
	default:
		s.queries++
	}
	*reply = target.Reply{Status: 200, Value: []byte(gjson.Get(body, "price").Raw), HasValue: true}
	return target.Raw{Status: 200, Body: []byte(body)}
}

// visitor returns a function that reads a key's page, and says whose value that has if it is another's.
func (s *shop) visitor(t *testing.T, workers int) func(id string, at time.Duration) string {
	p, err := profile.Parse("p.yaml", []byte(`
duration: 10s
target:
  url: http://127.0.0.1:1
  reads: {page: {path: "/p/${id}", value: {json: price}}, stored: {path: "/db/${id}", value: {json: price}}}
  writes: {price: {path: "/db/${id}", body: '{"price": ${value}}', restore_from: stored}}
keys: {count: 10, format: "k${n}"}
workloads: [{name: edit, type: write, key: k7, at: 5s}]
`), profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	ks := Plan(p, System{Target: s}, true)
	ks.BeginLoad(nil, workers, nil)
	ks.usePlan([]keyValues{{Before: []uint64{forms.Fingerprint("4900")}, Written: []uint64{forms.Fingerprint("5237")}, Due: []time.Duration{5 * time.Second}}})
	return func(id string, at time.Duration) string {
		request, reply := &target.Request{ID: []byte(id)}, &target.Reply{}
		s.Do(request, reply)
		_, stray := ks.FindStray(request, reply, at)
		return stray.Of
	}
}

func TestAComputedPriceThatMatchesByChanceIsNoLeak(t *testing.T) {
	const onSale, bare = `{"price": 5237, "title": "Teapot"}`, `{"price": 5237}`
	for name, c := range map[string]struct {
		// pages has what k8 shows before the write, if it is read then, and after it. The last stays.
		before string
		pages  []string
		want   string
	}{
		"on sale, and not read before":  {"", []string{onSale}, ""},
		"the same, with only its price": {"", []string{bare}, ""},
		"on sale, at a new price":       {`{"price": 5100}`, []string{onSale}, ""},
		"its own price before":          {`{"price": 6546}`, []string{onSale}, "k7"},
		"the writer's price before":     {`{"price": 4900}`, []string{bare}, "k7"},
		"the writer's title":            {"", []string{`{"price": 5237, "title": "Kettle"}`}, "k7"},
		"the writer's id":               {"", []string{`{"price": 5237, "url": "/p/k7"}`}, "k7"},
		"its own price a moment later":  {"", []string{bare, `{"price": 6546}`}, "k7"},
	} {
		s := &shop{page: func(string) string { return c.before }}
		read := s.visitor(t, 0)
		if c.before != "" {
			read("k8", time.Second)
		}
		reads := 0
		s.page = func(string) string {
			reads++
			return c.pages[min(reads, len(c.pages))-1]
		}
		if got := read("k8", 6*time.Second); got != c.want {
			t.Errorf("%s: a leak of %q, want %q", name, got, c.want)
		}
	}
}

func TestSuspicionsKeepToTheirRate(t *testing.T) {
	for workers, later := range map[int]int{0: 10, 5: 2} {
		s := &shop{page: func(string) string { return `{"price": 5237}` }}
		read := s.visitor(t, workers)
		for n := range 100 {
			read(fmt.Sprint("a", n), 6*time.Second)
		}
		burst := s.queries
		for n := range 2000 {
			read(fmt.Sprint("b", n), 6*time.Second+time.Duration(n)*time.Millisecond)
		}
		if burst != suspicionBurst || s.queries-burst != later {
			t.Errorf("%d workers: %d queries at once and %d in the next two seconds", workers, burst, s.queries-burst)
		}
	}
}
