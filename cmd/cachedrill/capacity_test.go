package main

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// ceiling RATE [OUTAGE] starts a queue that serves RATE requests a second, and sets $URL.
// With OUTAGE, a wait of 300ms makes it answer 503 for that long.
func cmdCeiling(ts *testscript.TestScript, _ bool, args []string) {
	rate, err := strconv.Atoi(args[0])
	ts.Check(err)
	var outage time.Duration
	if len(args) > 1 {
		outage, err = time.ParseDuration(args[1])
		ts.Check(err)
	}
	var mu sync.Mutex
	var free, back time.Time
	admit := func() (wait time.Duration, up bool) {
		mu.Lock()
		defer mu.Unlock()
		now := time.Now()
		if now.Before(back) {
			return 0, false
		}
		wait = max(0, free.Sub(now))
		free = now.Add(wait + time.Second/time.Duration(rate))
		if wait > 300*time.Millisecond {
			back = now.Add(outage)
		}
		return wait, true
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		wait, up := admit()
		time.Sleep(wait)
		if !up {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	ts.Defer(server.Close)
	ts.Setenv("URL", server.URL)
}
