//go:build !race

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/dev/testcluster"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

const (
	stagingSecret = "s3cret-of-staging"
	usualCents    = "49"
	usualMemory   = "80740352"
)

// staging is a service that counts what it receives, and a Valkey. Both want stagingSecret.
type staging struct {
	t     *testing.T
	env   []string
	cache valkey.Client
	// staleFor is how long /items goes on showing the usual price after a write.
	staleFor time.Duration

	mu      sync.Mutex
	prices  map[string]string
	written []time.Time
	// indexed has the times of each key's reads since the first write, which leaves out preflight.
	indexed map[string][]time.Time
	reads   int64
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startStaging(t *testing.T, staleFor time.Duration) *staging {
	s := &staging{t: t, staleFor: staleFor, prices: map[string]string{}, indexed: map[string][]time.Time{}}
	cache, err := servers.StartValkey(context.Background(), "--bind", "127.0.0.1", testcluster.Host, "--requirepass", stagingSecret, "--maxmemory", usualMemory)
	noError(t, err)
	t.Cleanup(func() { cache.Close() })
	s.cache, err = valkey.NewClient(valkey.ClientOption{InitAddress: []string{cache.Addr()}, Password: stagingSecret, ForceSingleClient: true, DisableCache: true})
	noError(t, err)
	t.Cleanup(s.cache.Close)
	// A flush of an empty cache would not be confirmed.
	noError(t, s.cache.Do(context.Background(), s.cache.B().Set().Key("item:sku-1").Value(usualCents).Build()).Error())
	listener, err := net.Listen("tcp", testcluster.Host+":0")
	noError(t, err)
	server := &http.Server{Handler: s}
	go func() { _ = server.Serve(listener) }() // until it is closed
	t.Cleanup(func() { server.Close() })
	s.env = []string{
		"URL=http://" + listener.Addr().String(), "TOKEN=" + stagingSecret,
		"CACHE=redis://:" + stagingSecret + "@" + strings.Replace(cache.Addr(), "127.0.0.1", testcluster.Host, 1),
	}
	return s
}

func (s *staging) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer "+stagingSecret {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	body, _ := io.ReadAll(r.Body) // a killed worker may not finish it
	route, id, _ := strings.Cut(r.URL.Path[1:], "/")
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Method == http.MethodPut {
		s.prices[id], s.written = gjson.GetBytes(body, "cents").Raw, append(s.written, time.Now())
		return
	}
	s.reads++
	cents := cmp.Or(s.prices[id], usualCents)
	switch {
	case len(s.written) == 0:
	case route == "index":
		s.indexed[id] = append(s.indexed[id], time.Now())
	case route == "items" && time.Since(s.written[0]) < s.staleFor:
		cents = usualCents
	}
	fmt.Fprintf(w, `{"cents": %s}`, cents)
}

func (s *staging) counts() (reads int64, writes int, price string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reads, len(s.written), cmp.Or(s.prices["sku-1"], usualCents)
}

func (s *staging) info(field string) string {
	text, err := s.cache.Do(context.Background(), s.cache.B().Info().Section("everything").Build()).ToString()
	noError(s.t, err)
	_, rest, _ := strings.Cut(text, "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}

// calls is how often Valkey has run a command.
func (s *staging) calls(command string) int {
	first, _, _ := strings.Cut(s.info("cmdstat_"+command), ",")
	count, _ := strconv.Atoi(strings.TrimPrefix(first, "calls=")) // a command that never ran is not listed
	return count
}

// changes says whether the fault and the write are in force.
func (s *staging) changes() (fault, write bool) {
	_, _, price := s.counts()
	return s.info("maxmemory") != usualMemory || s.info("maxmemory_policy") != "noeviction", price != usualCents
}

func (s *staging) awaitChanges(inForce bool) {
	s.t.Helper()
	var fault, write bool
	if !testcluster.Eventually(time.Minute, func() bool { fault, write = s.changes(); return fault == inForce && write == inForce }) {
		s.t.Fatalf("the fault is in force: %t, and the write: %t; want %t", fault, write, inForce)
	}
}

func (s *staging) wantUnchanged() {
	s.t.Helper()
	if fault, write := s.changes(); fault || write {
		s.t.Errorf("the fault is left: %t, and the write: %t", fault, write)
	}
}
