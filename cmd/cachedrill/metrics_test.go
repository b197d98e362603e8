package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cachedrill/cachedrill/internal/dev/testservers"
)

// metered is a service with two metrics pages, on which what it is asked for can be seen.
type metered struct {
	mu            sync.Mutex
	queries, hits int
	// hides take the metrics off the second page, once there are more than preflight sends.
	hides int
}

func (m *metered) page(second bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		defer m.mu.Unlock()
		switch r.URL.Path {
		case "/hit":
			m.hits++
		case "/query":
			m.queries++
		case "/hide":
			m.hides++
		case "/metrics":
			fmt.Fprintln(w, "running 1")
			if !second || m.hides < 6 {
				fmt.Fprintf(w, "queries_total %v\nhits_total %v\n", float64(m.queries)/2, float64(m.hits)/2)
			}
		}
	})
}

// metered [prometheus] starts the service and sets $URL and $SECOND, and $PROMETHEUS if asked.
func cmdMetered(ts *testscript.TestScript, _ bool, args []string) {
	var m metered
	options := testservers.PrometheusOptions{Every: time.Second}
	for _, name := range []string{"URL", "SECOND"} {
		server := httptest.NewServer(m.page(name == "SECOND"))
		ts.Defer(server.Close)
		ts.Setenv(name, server.URL)
		options.Targets = append(options.Targets, server.Listener.Addr().String())
	}
	if len(args) > 0 {
		server, err := testservers.StartPrometheus(context.Background(), options)
		ts.Check(err)
		ts.Defer(func() { server.Close() })
		ts.Setenv("PROMETHEUS", server.URL())
	}
}
