package signals

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func secretEnv(string) (string, error) { return "s3cret", nil }

func open(t *testing.T, config Config, systems Systems) Source {
	t.Helper()
	check(t, config.Validate(secretEnv))
	source, err := config.Open(secretEnv, systems)
	check(t, err)
	t.Cleanup(source.Close)
	return source
}

func read(t *testing.T, source Source) Reading {
	t.Helper()
	reading, err := source.Read()
	check(t, err)
	return reading
}

func wantRefusal(t *testing.T, source Source, part string) {
	t.Helper()
	if _, err := source.Read(); err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("got %v, want %q and no secret", err, part)
	}
}

func TestEndpointsAreSummedAndEachIsNeeded(t *testing.T) {
	var pages [2]atomic.Value
	var arrived sync.WaitGroup
	var urls []string
	for i := range pages {
		server := httptest.NewServer(onlyReadings(func(w http.ResponseWriter) {
			// Neither answers until both were asked.
			arrived.Done()
			arrived.Wait()
			fmt.Fprintln(w, pages[i].Load())
		}))
		defer server.Close()
		urls = append(urls, server.URL)
	}
	source := open(t, Config{Scrape: urls, Counter: "hits", Misses: "misses"}, Systems{})
	for _, step := range [][3]string{
		{"hits 100\nmisses 10", "hits 200\nmisses 20", "300 330 <nil>"},
		{"hits 400\nmisses 10", "hits 5\nmisses 1", "605 636 <nil>"},
		{"hits 500\nmisses 10", "hits 6", "0 0 endpoint 2 of 2: the page has no metric misses"},
		{"hits 500\nmisses 10", "hits 7\nmisses 1", "707 738 <nil>"},
	} {
		pages[0].Store(step[0])
		pages[1].Store(step[1])
		arrived.Add(2)
		reading, err := source.Read()
		if got := fmt.Sprint(reading.Value, reading.Of, err); got != step[2] {
			t.Errorf("got %s, want %s", got, step[2])
		}
	}
}

func TestPrivateCertificatesAndHeaders(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer s3cret" || r.Host != "metrics.example" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprintln(w, "n 7")
	}))
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))

	config := Config{Scrape: []string{server.URL + "/?token=${env:TOKEN}"}, Gauge: "n"}
	wantRefusal(t, open(t, config, Systems{}), "certificate")
	config.TLS = &tlsconfig.Config{CA: ca}
	wantRefusal(t, open(t, config, Systems{}), "status 401")
	wantRefusal(t, open(t, Config{Prometheus: server.URL, Gauge: "n", TLS: config.TLS}, Systems{}), "status 401")
	config.Headers = map[string]string{"Authorization": "Bearer ${env:TOKEN}", "Host": "metrics.example"}
	if got := read(t, open(t, config, Systems{})); got.Value != 7 {
		t.Errorf("got %v", got)
	}
	wantRefusal(t, open(t, Config{Prometheus: server.URL, Gauge: "n", TLS: config.TLS, Headers: config.Headers}, Systems{}), "not that of a Prometheus server")
}

func TestEveryHostIsListed(t *testing.T) {
	for want, config := range map[string]Config{
		"a.example ::1": {Scrape: []string{"http://a.example/x", "https://user@[::1]:9/", "http://a.example/y"}},
		"p.example":     {Prometheus: "https://p.example/prometheus"},
		"":              {SQL: "SELECT 1"},
	} {
		if got, err := config.Hosts(noEnv); err != nil || !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("got %q, %v; want %s", got, err, want)
		}
	}
}
