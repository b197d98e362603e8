package drill_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/cachedrill/cachedrill/drill"
)

// prices is a service with a cache in front of its store.
type prices struct {
	// forgetful is the bug: a write leaves the cached price in place.
	forgetful bool

	mu           sync.Mutex
	store, cache map[string]string
}

func newPrices() *prices {
	return &prices{store: map[string]string{"1": "100", "2": "200"}, cache: map[string]string{}}
}

func (p *prices) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch id := r.FormValue("id"); {
	case r.Method == http.MethodPut:
		price, _ := io.ReadAll(r.Body)
		p.store[id] = string(price)
		if !p.forgetful {
			delete(p.cache, id)
		}
	case r.URL.Path == "/stored":
		fmt.Fprintf(w, `{"cents": %s}`, p.store[id])
	default:
		if p.cache[id] == "" {
			p.cache[id] = p.store[id]
		}
		fmt.Fprintf(w, `{"cents": %s}`, p.cache[id])
	}
}

const priceChange = `
duration: 1s
target:
  reads:
    page: {path: "/price?id=${id}", value: {json: cents}}
    stored: {path: "/stored?id=${id}", value: {json: cents}}
  writes:
    price: {method: PUT, path: "/price?id=${id}", body: "${value}", seen_by: [page], restore_from: stored}
keys: {count: 2}
workloads:
  - {name: browse, type: zipf, read: page, rate: 50/s}
  - {name: reprice, type: write, key: "1", at: 200ms}
assertions:
  - {metric: stale_window, max: 500ms}
`

// In a test, end with: if !result.Passed() { t.Error(result.Text) }
func ExampleRun() {
	service := newPrices()
	service.forgetful = true
	server := httptest.NewServer(service)
	defer server.Close()

	result, err := drill.Run(context.Background(), drill.YAML(priceChange), drill.Options{URL: server.URL})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(result.Judgement.Verdict, service.store)
	// Output: fail map[1:100 2:200]
}

func ExampleSimulate() {
	for _, naive := range []bool{false, true} {
		result, err := drill.Simulate(context.Background(), drill.Builtin("refill-race"), drill.Options{Naive: naive, Scale: 0.1})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(result.Judgement.Verdict)
	}
	// Output:
	// pass
	// fail
}
