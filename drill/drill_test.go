package drill_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/drill"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/run/runner"
)

// TestMain keeps the runs' default folders out of the user's own.
func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "drill-")
	if err := errors.Join(err, os.Setenv("HOME", home), os.Setenv("XDG_CACHE_HOME", home)); err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	m.Run()
}

// serve has before see each request first. If that returns false, the service does not.
func serve(t *testing.T, service *prices, before func(http.ResponseWriter, *http.Request) bool) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if before == nil || before(w, r) {
			service.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func wantAsFound(t *testing.T, service *prices) {
	t.Helper()
	service.mu.Lock()
	defer service.mu.Unlock()
	if !maps.Equal(service.store, newPrices().store) {
		t.Errorf("the store has %v", service.store)
	}
}

func TestASoundServicePassesAndAStaleOneFails(t *testing.T) {
	t.Parallel()
	for want, forgetful := range map[assertions.Verdict]bool{assertions.Pass: false, assertions.Fail: true} {
		t.Run(string(want), func(t *testing.T) {
			t.Parallel()
			service := newPrices()
			service.forgetful = forgetful
			var said []string
			options := drill.Options{URL: serve(t, service, nil), Seed: new(uint64(7)), Log: func(line string) { said = append(said, line) }}
			result, err := drill.Run(t.Context(), drill.YAML(priceChange), options)
			if err != nil {
				t.Fatal(err)
			}
			if result.Judgement.Verdict != want || result.Passed() == forgetful || result.Recording.Plan.Seed != 7 || result.Recording.End.Restored != 1 {
				t.Error(result.Text)
			}
			if !strings.Contains(result.Text, "stale") || strings.Contains(result.Text, "Saved in") || !strings.Contains(strings.Join(said, "\n"), "Running drill") {
				t.Errorf("it said %q, and then %s", said, result.Text)
			}
			wantAsFound(t, service)
		})
	}
}

func TestARunLocksItsKeysAndCancellingRestoresThem(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	service, written := newPrices(), make(chan struct{}, 10)
	options := drill.Options{Set: []string{"duration=1h"}, URL: serve(t, service, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPut {
			written <- struct{}{}
		}
		return true
	})}
	second := make(chan error)
	go func() {
		<-written
		var err error
		if runtime.GOOS == "linux" { // only there are runs kept apart
			_, err = drill.Run(ctx, drill.YAML(priceChange), options)
		}
		cancel()
		second <- err
	}()
	result, err := drill.Run(ctx, drill.YAML(priceChange), options)
	if !errors.Is(err, context.Canceled) || result == nil || result.Passed() || result.Recording.End.Stopped != "interrupted" {
		t.Errorf("got %v and %+v", err, result)
	}
	if err := <-second; runtime.GOOS == "linux" && (err == nil || !strings.Contains(err.Error(), "another run on this machine")) {
		t.Errorf("a second run gave %v", err)
	}
	wantAsFound(t, service)
}

func TestWhatIsLeftCanBeUndone(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	var refusing atomic.Bool
	refusing.Store(true)
	service := newPrices()
	options := drill.Options{Set: []string{"target.timeout=300ms"}, URL: serve(t, service, func(w http.ResponseWriter, r *http.Request) bool {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if string(body) == "100" && refusing.Load() {
			w.WriteHeader(http.StatusUnprocessableEntity)
			return false
		}
		return true
	})}
	result, err := drill.Run(t.Context(), drill.YAML(priceChange), options)
	left, isLeft := errors.AsType[*drill.NotUndoneError](err)
	if !isLeft || result == nil || len(left.Keys) != 1 || !strings.Contains(err.Error(), "cachedrill undo "+left.Dir) {
		t.Fatalf("got %v", err)
	}
	if _, err := drill.Run(t.Context(), drill.YAML(priceChange), options); err == nil || !strings.Contains(err.Error(), "left changes") {
		t.Errorf("the next run gave %v", err)
	}
	elsewhere := drill.Options{URL: serve(t, newPrices(), func(http.ResponseWriter, *http.Request) bool { return true }), AllowExec: true, Set: []string{"chaos=[{name: f, type: exec, run: [echo], undo: [echo]}]"}}
	if _, err := drill.Run(t.Context(), drill.YAML(priceChange), elsewhere); err == nil || !strings.Contains(err.Error(), "left changes") {
		t.Errorf("a run with a fault, against another server, gave %v", err)
	}
	refusing.Store(false)
	if err := (runner.Undo{Dir: left.Dir, Secrets: &secrets.Registry{}}).Run(io.Discard); err != nil {
		t.Error(err)
	}
	wantAsFound(t, service)
}

func TestWhatIsRefused(t *testing.T) {
	t.Parallel()
	url := serve(t, newPrices(), func(http.ResponseWriter, *http.Request) bool {
		t.Error("a request was sent")
		return true
	})
	// This reaches the test's own server, by an address that is not taken for loopback.
	guarded := strings.Replace(url, "127.0.0.1", "0.0.0.0", 1)
	for want, try := range map[string]struct {
		profile drill.Profile
		options drill.Options
	}{
		"outside loopback":    {drill.YAML(priceChange), drill.Options{URL: guarded}},
		"--allow-exec":        {drill.YAML(priceChange), drill.Options{URL: url, Set: []string{"chaos=[{name: x, type: exec, run: [true], undo: [true], check: [true], at: 100ms, for: 100ms}]"}}},
		"is out of range":     {drill.YAML(priceChange), drill.Options{URL: url, Scale: -1}},
		"no such file":        {drill.File(filepath.Join(t.TempDir(), "p.yaml")), drill.Options{}},
		"there is no profile": {},
	} {
		if result, err := drill.Run(t.Context(), try.profile, try.options); result != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOutKeepsTheRunWithoutItsSecrets(t *testing.T) {
	t.Parallel()
	const token = "Zk3v9QxT7pLm2Rw8"
	dir := t.TempDir()
	file, out := filepath.Join(dir, "p.yaml"), filepath.Join(dir, "out")
	if err := os.WriteFile(file, []byte(priceChange), 0o600); err != nil {
		t.Fatal(err)
	}
	options := drill.Options{URL: serve(t, newPrices(), nil), Out: out, Set: []string{"target.headers={Authorization: Bearer " + token + "}"}}
	result, err := drill.Run(t.Context(), drill.File(file), options)
	if err != nil || !strings.Contains(result.Text, out) {
		t.Fatalf("got %v and %+v", err, result)
	}
	for _, name := range []string{"summary.json", "recording.jsonl", "profile.yaml", "undo.jsonl"} {
		if text, err := os.ReadFile(filepath.Join(out, name)); err != nil || strings.Contains(string(text), token) {
			t.Errorf("%s gave %v, or has the token", name, err)
		}
	}
}
