package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/results"
)

func parse(t testing.TB, text string, set ...string) *profile.Profile {
	t.Helper()
	p, err := profile.Parse("p.yaml", []byte(text), profile.Options{Set: set})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

const smallShop = `
duration: 10s
shop: {ttl: 3s, defences: [versioned-fill, single-flight, jitter, negative-cache, capped-fills]}
keys: {count: 500}
workloads:
  - {name: catalog, type: zipf, rate: 500/s}
  - {name: bot, type: enumeration, rate: 20/s}
  - {name: prices, type: write, sample: 20, rate: 5/s}
chaos:
  - {name: lag, type: replica-lag, lag: 100ms, at: 1s, for: 2s}
  - {name: kill, type: kill-shard, shard: 1, at: 4s, for: 1s}
  - {name: old, type: expire, pattern: "product:*", at: 8s}
assertions: [{metric: stale_window, max: 1s}]
`

func TestASimulationFollowsFromItsSeedAlone(t *testing.T) {
	record := func(seed string) []byte {
		var file bytes.Buffer
		if err := Simulate(t.Context(), parse(t, smallShop, "seed="+seed), &file, Watch{}); err != nil {
			t.Fatal(err)
		}
		return file.Bytes()
	}
	first, other := record("1"), record("2")
	if !bytes.Equal(first, record("1")) || !bytes.Equal(other, record("2")) || len(first) == len(other) {
		t.Error("the recording must follow from the seed alone")
	}
}

func TestACancelledSimulationEndsItsRecording(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var file bytes.Buffer
	if err := Simulate(ctx, parse(t, smallShop), &file, Watch{Progress: func(live.Progress) { cancel() }}); err != nil {
		t.Fatal(err)
	}
	if recording, err := results.Read(&file); err != nil || recording.End.Stopped != "interrupted" || recording.End.At.Seconds() > 1.1 {
		t.Errorf("got %v, %+v", err, recording.End)
	}
}

func TestWhatCannotBeSimulatedSaysWhy(t *testing.T) {
	for want, p := range map[string]*profile.Profile{
		"p.yaml:3: target: only the reference shop":       parse(t, plainTarget),
		"chaos.lag.observe: nobody else":                  parse(t, smallShop, "chaos.lag.observe=true"),
		"chaos.old: a command cannot act on a simulation": parse(t, smallShop, "chaos.old.run=[true]"),
		"would take days":                                 parse(t, smallShop, "duration=100h", "workloads.catalog.rate=1000000/s"),
	} {
		if err := Simulate(t.Context(), p, io.Discard, Watch{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

const plainTarget = `
duration: 10s
target: {url: "http://127.0.0.1", reads: {product: {path: "/p/${id}"}}}
keys: {count: 100}
workloads: [{name: reads, type: zipf, rate: 100/s}]
`

func TestAnInterruptedPreflightWaitsForNoReply(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	silent := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		cancel()
		<-t.Context().Done()
	}))
	t.Cleanup(silent.Close)

	p := parse(t, fmt.Sprintf(`{duration: 1s, keys: {count: 1}, workloads: [{name: r, type: zipf, rate: 1/s}],
		target: {url: %q, timeout: 10m, reads: {item: {path: "/${id}"}}}}`, silent.URL))
	if _, err := new(Runner).Check(ctx, p); !errors.Is(err, preflight.ErrStopped) {
		t.Errorf("got %v", err)
	}
}

func TestTrialsGiveEachWarningOnce(t *testing.T) {
	var said string
	r := Runner{Watch: Watch{Say: func(line string) { said += line }}}
	r.announce(&preflight.PreparedRun{Profile: parse(t, smallShop), Warnings: []string{"old"}})
	r.announce(&preflight.PreparedRun{Profile: parse(t, smallShop), Warnings: []string{"old", "new"}})
	if strings.Count(said, "warning: old") != 1 || strings.Count(said, "warning: new") != 1 {
		t.Error(said)
	}
}

func TestARunThatIsCutShortIsSaved(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r := Runner{Simulated: true, Watch: Watch{Progress: func(live.Progress) { cancel() }}}
	out := filepath.Join(t.TempDir(), "run")
	result, err := r.Run(ctx, Job{Profile: parse(t, smallShop), Out: out})
	files, _ := os.ReadDir(out)
	if err != nil || result.SaveErr != nil || result.Report.End.Stopped != "interrupted" || len(files) != 6 {
		t.Errorf("got %v, %+v and a folder with %v", err, result, files)
	}
}

// The watchdog acts only if it has not been dismissed.
func TestARunThatPanicsKeepsItsProtection(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(server.Close)
	p := parse(t, fmt.Sprintf(`{duration: 100ms, keys: {count: 1}, workloads: [{name: r, type: zipf, rate: 10/s}],
		target: {url: %q, reads: {item: {path: "/${id}"}}}}`, server.URL))
	for _, panics := range []bool{false, true} {
		released := false
		r := Runner{Watch: Watch{Say: func(string) {
			if panics {
				panic("a bug")
			}
		}}}
		func() {
			defer func() { _ = recover() }()
			_, _ = r.Record(t.Context(), Job{Profile: p}, io.Discard, func(*preflight.PreparedRun, *engine.Options) (func(), error) {
				return func() { released = true }, nil
			})
		}()
		if released == panics {
			t.Errorf("panicked: %v; released: %v", panics, released)
		}
	}
}
