package fleet

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

const (
	benchWorkers = 100
	benchRate    = 50_000
	benchSeconds = 30
)

// BenchmarkHundredWorkers feeds one follower's recording to a leader 99 times. Each figure is for a second of
// the run. Over https, the CPU is that of both ends. Run one case in a process, since the peak memory is the process's.
func BenchmarkHundredWorkers(b *testing.B) {
	for _, c := range []struct {
		workloads int
		tick      time.Duration
	}{{1, 100 * time.Millisecond}, {5, 100 * time.Millisecond}, {5, time.Second}} {
		plan := results.Plan{Duration: benchSeconds * time.Second, Tick: c.tick, Workers: benchWorkers}
		for i := range c.workloads {
			plan.Workloads = append(plan.Workloads, results.Workload{Name: fmt.Sprint("reads-", i)})
		}
		for _, proxy := range []string{"absorb", "https"} {
			b.Run(fmt.Sprintf("%s-%d-%s", proxy, c.workloads, c.tick), func(b *testing.B) { leadHundred(b, plan, proxy == "https") })
		}
	}
}

func leadHundred(b *testing.B, plan results.Plan, overHTTPS bool) {
	seconds := followerSeconds(b, plan)
	var sent, recorded, wire byteCount
	began, _ := processUsage(b)
	for b.Loop() {
		leader := results.NewRecorder(&recorded, plan, asItIs)
		deliver := func(call heartbeat) error { return leader.Absorb(call.Index, call.Lines) }
		if overHTTPS {
			deliver = callsOfASecond(b, leader, &wire)
		}
		var from int64
		for second, lines := range seconds {
			for index := 1; index < benchWorkers; index++ {
				if err := deliver(heartbeat{Index: index, Self: "a follower", Assigned: true, Ready: true, Phase: engine.Load, From: from, Lines: lines}); err != nil {
					b.Fatal(err)
				}
			}
			from += int64(len(lines))
			if _, err := leader.Flush(time.Duration(second+1) * time.Second); err != nil {
				b.Fatal(err)
			}
		}
		sent.Add(from)
	}
	ended, peak := processUsage(b)
	ran := float64(b.N * benchSeconds)
	b.ReportMetric(float64(sent.Load())/ran/1e3, "follower-kB/s")
	b.ReportMetric(float64(recorded.Load())/ran/1e3, "recording-kB/s")
	b.ReportMetric((ended-began).Seconds()/ran, "cores")
	b.ReportMetric(float64(peak)/1e6, "peak-MB")
	if overHTTPS {
		b.ReportMetric(float64(wire.Load())/ran/1e3, "to-leader-kB/s")
	}
}

// BenchmarkShareOfAHundred is what a worker spends on its schedule, for which it draws all workers' arrival times.
func BenchmarkShareOfAHundred(b *testing.B) {
	p, err := profile.Parse("p.yaml", fmt.Appendf(nil, "{duration: %ds, shop: {}, keys: {count: 100000}, workloads: [{name: reads, type: zipf, rate: %d/s}]}",
		benchSeconds, benchWorkers*benchRate), profile.Options{})
	if err != nil {
		b.Fatal(err)
	}
	began, _ := processUsage(b)
	for b.Loop() {
		stream := p.Workloads[0].Stream(workloads.Options{Catalog: p.Catalog(), Duration: p.Duration, Share: workloads.Share{Index: 1, Of: benchWorkers}})
		sent := 0
		for next := new(workloads.Request); stream.Next(next); {
			sent++
		}
		b.ReportMetric(float64(sent)/benchSeconds, "requests/s")
	}
	ended, _ := processUsage(b)
	b.ReportMetric((ended-began).Seconds()/float64(b.N*benchSeconds), "cores")
}

func asItIs(text string) string { return text }

// followerSeconds records Zipf reads with 5% misses. Service times are log-normal, with a median of 1ms and a p99 of 10ms.
func followerSeconds(b *testing.B, plan results.Plan) (seconds [][]byte) {
	var out bytes.Buffer
	recorder, random := results.NewRecorder(&out, plan, asItIs), rand.New(rand.NewPCG(1, 1))
	ranks := rand.NewZipf(random, 1.01, 1, 1_000_000)
	around := func(median time.Duration) time.Duration {
		return time.Duration(float64(median) * math.Exp(random.NormFloat64()))
	}
	var o results.Outcome
	for second := range benchSeconds {
		for i := range benchRate {
			o.Workload, o.Key = i%len(plan.Workloads), strconv.AppendUint(append(o.Key[:0], "sku-"...), ranks.Uint64(), 10)
			o.Due = time.Duration(second*benchRate+i) * time.Second / benchRate
			o.Sent = o.Due + around(100*time.Microsecond)
			o.Ended, o.HitField, o.Hit = o.Sent+around(time.Millisecond), true, random.IntN(20) > 0
			recorder.Request(&o)
		}
		now := time.Duration(second+1) * time.Second
		recorder.Usage(results.Usage{At: now, CPU: now, Memory: 50e6})
		if _, err := recorder.Flush(now); err != nil {
			b.Fatal(err)
		}
		seconds = append(seconds, bytes.Clone(out.Next(out.Len())))
	}
	return seconds
}

// callsOfASecond returns what makes all of a follower's calls in a second, on a connection of its own.
func callsOfASecond(b *testing.B, leader *results.Recorder, received *byteCount) func(heartbeat) error {
	const idleBeats = 4
	trust, err := newTrust("a secret")
	if err != nil {
		b.Fatal(err)
	}
	n := &node{Pod: Pod{Spec: &Spec{Workers: benchWorkers, Pods: benchWorkers}}, trust: trust, clock: clock.NewReal()}
	c := newFollowerSet(n, func(lost string) { b.Error(lost) }, nil)
	c.engineClock = n.clock
	c.Begin(engine.Load, leader)
	routes := http.NewServeMux()
	routes.Handle(beatPath, forPods(trust, c.receive))
	routes.Handle(timePath, forPods(trust, func(struct{}) (time.Duration, error) { return n.clock.Now(), nil }))
	server := httptest.NewUnstartedServer(routes)
	server.Listener, server.TLS = countingListener{server.Listener, received}, trust.serverTLS()
	server.StartTLS()
	b.Cleanup(server.Close)
	peers := make([]peer, benchWorkers)
	for i := range peers {
		peers[i] = n.dial(server.Listener.Addr().String())
	}
	return func(call heartbeat) error {
		to := peers[call.Index]
		err := to.call(time.Minute, beatPath, call, new(heartbeatReply))
		call.From, call.Lines = call.From+int64(len(call.Lines)), nil
		for range idleBeats {
			err = errors.Join(err, to.call(time.Minute, beatPath, call, new(heartbeatReply)))
		}
		for range idleBeats * roundTrips / beatsPerMeasurement {
			err = errors.Join(err, to.call(time.Minute, timePath, struct{}{}, new(time.Duration)))
		}
		return err
	}
}

func processUsage(b *testing.B) (cpu time.Duration, peakBytes int64) {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), int64(usage.Maxrss) * 1024 //nolint:unconvert // it has 32 bits on some machines
}

type byteCount struct{ atomic.Int64 }

func (c *byteCount) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

type countingListener struct {
	net.Listener
	received *byteCount
}

func (l countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return countingConn{conn, l.received}, err
}

type countingConn struct {
	net.Conn
	received *byteCount
}

func (c countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	return n, err
}
