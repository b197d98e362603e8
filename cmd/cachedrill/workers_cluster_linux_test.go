//go:build !race

package main

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/dev/testcluster"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/journal"
)

// endless makes a run, and its fault, last longer than any test waits.
var endless = []string{"--set", "duration=10m", "--set", "chaos.squeeze.for=9m"}

func TestSweepFullRateOnKubernetes(t *testing.T) {
	slow.Skip(t)
	if !testcluster.Isolate(t) {
		return
	}
	program, err := exec.LookPath("cachedrill")
	noError(t, err)
	cluster := testcluster.Start(t, testcluster.Image{Name: workerImage, Program: program})
	scenario := func(name string, trouble map[int]testcluster.Trouble, test func(*testing.T, *testcluster.Namespace)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			namespace := cluster.Namespace(t, name, trouble)
			test(t, namespace)
			wantAllGone(t, namespace)
		})
	}
	scenario("passes", nil, func(t *testing.T, n *testcluster.Namespace) { sameAsOneProcess(t, n, 0) })
	scenario("fails", nil, func(t *testing.T, n *testcluster.Namespace) { sameAsOneProcess(t, n, 4*time.Second) })
	scenario("skewed", map[int]testcluster.Trouble{2: {Ahead: 3 * time.Minute, Args: []string{"--skew=3m"}}}, skewedClock)
	scenario("follower-killed", nil, killedFollower)
	scenario("leader-killed", nil, func(t *testing.T, n *testcluster.Namespace) { killedLeader(t, n, true) })
	scenario("leader-killed-early", nil, func(t *testing.T, n *testcluster.Namespace) { killedLeader(t, n, false) })
	scenario("leader-evicted", nil, evictedLeader)
	scenario("standby-killed-too", nil, killedLeaderAndStandby)
	scenario("launcher-killed", nil, killedLauncher)
	scenario("interrupted", nil, interruptedLauncher)
	scenario("no-image", map[int]testcluster.Trouble{2: {NoImage: true}}, podNeverStarts)
	scenario("shop", nil, shopOnWorkers)
	scenario("valkey", nil, valkeyOnWorkers)
}

func sameAsOneProcess(t *testing.T, namespace *testcluster.Namespace, staleFor time.Duration) gjson.Result {
	alone, shared := startStaging(t, staleFor), startStaging(t, staleFor)
	many := newLaunch(t, shared.env).runIn(namespace)
	shared.awaitChanges(true)
	objects := namespace.Objects()
	one := newLaunch(t, alone.env).run()
	code := 0
	if staleFor > 0 {
		code = 1
	}
	want, got := one.exits(code), many.exits(code)

	for _, path := range []string{
		"verdict", "load.planned", "load.sent", "load.errors", "workloads.#.sent", "writes.acknowledged", "writes.restored",
		"chaos.#.confirmed", "chaos.#.undone", "assertions.#.verdict", "assertions.#.at_least",
	} {
		wantField(t, got, path, want.Get(path).String())
	}
	wantBetween(t, got, "assertions.0.observed", staleFor.Seconds()-1, staleFor.Seconds()+1)
	sent := got.Get("load.sent").Int()
	// Preflight and restoring add a few, and the extra reads a hundred or two.
	if reads, writes, _ := shared.counts(); reads < sent-1 || reads > sent+400 || writes != 2 {
		t.Errorf("the service got %d reads and %d writes; want about %d, and one write with its undo", reads, writes, sent)
	}
	for _, command := range []string{"flushdb", "config|set"} {
		if got, want := shared.calls(command), alone.calls(command); got != want || got == 0 {
			t.Errorf("Valkey ran %s %d times, and %d times for one process", command, got, want)
		}
	}
	wantScanOnTime(t, shared)
	shared.wantUnchanged()
	many.wantSecretKept(namespace, objects)
	wantEqualShares(t, got)
	return got
}

// wantScanOnTime goes by the service's own clock: the scan starts 1.5s after the write, and reads a key every 20ms.
func wantScanOnTime(t *testing.T, s *staging) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []time.Time
	for n := 1; n <= skuCount; n++ {
		reads := s.indexed[fmt.Sprint("sku-", n)]
		if len(reads) != 1 {
			t.Fatalf("the scan read sku-%d %d times", n, len(reads))
		}
		all = append(all, reads...)
	}
	slices.SortFunc(all, time.Time.Compare)
	for i, at := range all {
		if off := at.Sub(s.written[0]) - 1500*time.Millisecond - time.Duration(i)*20*time.Millisecond; off.Abs() > time.Second {
			t.Fatalf("read %d of the scan was %s off its time", i, off)
		}
	}
}

func wantEqualShares(t *testing.T, summary gjson.Result) {
	third := summary.Get("load.sent").Num / 3
	wantField(t, summary, "workers.#.finished", "[true,true,true]")
	for _, worker := range summary.Get("workers").Array() {
		wantBetween(t, worker, "sent", third-5, third+5)
		t.Logf("worker %s: %.0f bytes/s to the leader, %.3f cores, %.1f MB, clock ±%.4fs", worker.Get("index"), worker.Get("bytes_to_leader").Num/summary.Get("duration").Num,
			worker.Get("cpu_cores").Num, worker.Get("peak_memory_bytes").Num/1e6, worker.Get("clock_uncertainty").Num)
	}
}

func skewedClock(t *testing.T, namespace *testcluster.Namespace) {
	summary := sameAsOneProcess(t, namespace, 4*time.Second)
	// Each process counts from its own start, which adds some seconds.
	if offset := math.Abs(summary.Get("workers.2.clock_offset").Num); offset < 150 || offset > 210 {
		t.Errorf("the clock was found to be %gs off, want about 180s", offset)
	}
	wantBetween(t, summary, "workers.2.clock_uncertainty", 1e-9, 0.5)
}

func killedFollower(t *testing.T, namespace *testcluster.Namespace) {
	s := startStaging(t, 0)
	l := newLaunch(t, s.env).runIn(namespace)
	s.awaitChanges(true)
	namespace.Pod(2).Kill()
	summary := l.exits(3)
	wantField(t, summary, "verdict", "inconclusive")
	wantField(t, summary, "workers.2.finished", "false")
	l.wantOutput("worker 2")
	// Worker 1 sent a third.
	wantBetween(t, summary, "load.planned", 2.9*summary.Get("workers.1.sent").Num, 3.1*summary.Get("workers.1.sent").Num)
	s.wantUnchanged()
}

func killedLeader(t *testing.T, namespace *testcluster.Namespace, onceRecorded bool) {
	s := startStaging(t, 0)
	l := newLaunch(t, s.env).runIn(namespace, endless...)
	s.awaitChanges(true)
	if onceRecorded {
		l.awaitSaved(saved.RecordingFile, `"name":"squeeze".*"confirmed":true`)
	}
	namespace.Pod(0).Kill()
	summary := l.exits(3)
	wantField(t, summary, "chaos.1.began", "true")
	wantField(t, summary, "chaos.1.undone", "true")
	wantField(t, summary, "writes.restored", "1")
	wantField(t, summary, "verdict", "inconclusive")
	wantField(t, summary, "left_behind", "false")
	if strings.Contains(l.output.String(), "Pod 1 failed") {
		t.Error("the standby is said to have failed")
	}
	s.wantUnchanged()
	l.start("undo", "out").exits(0)
	l.wantOutput("Nothing to undo")
}

func evictedLeader(t *testing.T, namespace *testcluster.Namespace) {
	s := startStaging(t, 0)
	l := newLaunch(t, s.env).runIn(namespace, endless...)
	s.awaitChanges(true)
	namespace.Kubectl("delete", "pod", namespace.Pod(0).Name, "--wait=false")
	summary := l.exits(3)
	wantField(t, summary, "stopped", "Kubernetes told pod 0 to end")
	wantField(t, summary, "writes.restored", "1")
	s.wantUnchanged()
}

func killedLeaderAndStandby(t *testing.T, namespace *testcluster.Namespace) {
	s := startStaging(t, 0)
	l := newLaunch(t, s.env).runIn(namespace, endless...)
	s.awaitChanges(true)
	l.awaitSaved(journal.File, "squeeze")
	namespace.Pod(1).Kill()
	namespace.Pod(0).Kill()
	wantField(t, l.exits(4), "left_behind", "true")
	s.awaitChanges(true)
	l.start("undo", "out", "--allow", testcluster.Host).exits(0)
	s.wantUnchanged()
}

func killedLauncher(t *testing.T, namespace *testcluster.Namespace) {
	s := startStaging(t, 0)
	l := newLaunch(t, s.env).runIn(namespace, endless...)
	s.awaitChanges(true)
	noError(t, l.command.Process.Kill())
	l.exits(-1)
	s.awaitChanges(false)
	if !testcluster.Eventually(time.Minute, func() bool { return !slices.ContainsFunc(namespace.Pods(), (*testcluster.Pod).Running) }) {
		t.Fatal("the workers did not end")
	}
	// Nobody is left to delete the Job, so hurry its time limit along.
	for name, object := range namespace.Objects() {
		if strings.HasPrefix(name, "jobs/") {
			wantBetween(t, object, "spec.ttlSecondsAfterFinished", 1, 3600)
			namespace.Kubectl("patch", name, "--patch", `{"spec": {"ttlSecondsAfterFinished": 0}}`)
		}
	}
}

func interruptedLauncher(t *testing.T, namespace *testcluster.Namespace) {
	s := startStaging(t, 0)
	// This key file is too large for a Secret.
	l, large := newLaunch(t, s.env), skuFile(strings.Repeat("x", 8000))
	l.write("skus.csv", large)
	noError(t, os.WriteFile(filepath.Join(namespace.Claim("keys"), "skus.csv"), large, 0o644))
	l.runIn(namespace, append([]string{"--volume", "keys"}, endless...)...)
	s.awaitChanges(true)
	noError(t, l.command.Process.Signal(os.Interrupt))
	summary := l.exits(130)
	wantField(t, summary, "verdict", "inconclusive")
	wantField(t, summary, "writes.restored", "1")
	s.wantUnchanged()
}

func podNeverStarts(t *testing.T, namespace *testcluster.Namespace) {
	s := startStaging(t, 0)
	l := newLaunch(t, s.env).runIn(namespace, "--start-timeout", "20s")
	summary := l.exits(3)
	wantField(t, summary, "verdict", "inconclusive")
	wantField(t, summary, "workers.2.finished", "false")
	wantField(t, summary, `doubts.#(%"*worker 1*")#`, "[]")
	l.wantOutput("worker 2")
	l.wantOutput("ImagePullBackOff")
	wantField(t, summary, `warnings.#(%"Pod 2 cannot start: ImagePullBackOff*")#|#`, "1")
	s.wantUnchanged()
}

func shopOnWorkers(t *testing.T, namespace *testcluster.Namespace) {
	l := newLaunch(t, nil)
	l.write("p.yaml", []byte(`
duration: 4s
shop: {warm: all}
keys: {count: 200, format: "k${n}"}
workloads:
  - {name: reads, type: zipf, rate: 60/s, arrivals: even}
  - {name: change, type: write, key: k1, at: 1s}
chaos:
  - {name: wipe, type: flush, at: 3s}
assertions:
  - {metric: hit_ratio, min: 90%, to: 2s}
  - {metric: error_ratio, max: 0%}
  - {metric: db_demand, min: 1/s}
  - {metric: stale_window, max: 2s}
`))
	summary := l.runIn(namespace).exits(0)
	wantField(t, summary, "load.sent", "241")
	wantField(t, summary, "chaos.0.confirmed", "true")
	wantEqualShares(t, summary)
}

func valkeyOnWorkers(t *testing.T, namespace *testcluster.Namespace) {
	s := startStaging(t, 0)
	l := newLaunch(t, s.env)
	l.write("p.yaml", []byte(`
duration: 4s
target: {url: "${env:CACHE}", key: "drill:${id}", fill: true, ttl: 10m}
keys: {file: skus.csv, column: sku}
workloads:
  - {name: cold, type: scan, rate: 150/s, arrivals: even}
  - {name: warm, type: scan, rate: 150/s, arrivals: even, at: 2500ms}
assertions:
  - {metric: hit_ratio, workload: warm, min: 100%}
`))
	summary := l.runIn(namespace).exits(0)
	wantField(t, summary, "workloads.#.sent", "[150,150]")
	wantField(t, summary, "workloads.#.hits", "[0,150]")
	wantEqualShares(t, summary)
}
