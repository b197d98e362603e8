package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/engine"
)

func TestAnInterruptedPreflightWaitsForNoReply(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	signalled := &interrupt{context: ctx, stop: engine.NewStop(clock.NewReal())}
	silent := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		signalled.code.Store(130)
		signalled.stop.Fire("interrupted")
		cancel()
		<-t.Context().Done()
	}))
	t.Cleanup(silent.Close)

	file := filepath.Join(t.TempDir(), "p.yaml")
	text := fmt.Appendf(nil, `{duration: 1s, keys: {count: 1}, workloads: [{name: r, type: zipf, rate: 1/s}],
		target: {url: %q, timeout: 10m, reads: {item: {path: "/${id}"}}}}`, silent.URL)
	if err := os.WriteFile(file, text, 0o644); err != nil {
		t.Fatal(err)
	}
	p, err := profile.Load(file, profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	_, _, err = preflight(p, connect.Access{}, signalled)
	if !errors.Is(err, exitCode(130)) {
		t.Errorf("got %v", err)
	}
}
