package export

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/results"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("cachedrill_"+name, help, labels, nil)
}

var (
	infoDesc     = describe("run_info", "The run that these figures are of.", "profile")
	elapsedDesc  = describe("elapsed_seconds", "Time since the load started.")
	requestsDesc = describe("requests_total", "Requests that have ended, by what became of them.", "workload", "outcome")
	hitsDesc     = describe("hits_total", "Replies that said they came from the cache.", "workload")
	latencyDesc  = describe("latency_seconds", "From when a request was due to its last byte. Timeouts and drops are only in the +Inf bucket.", "workload")
	lagDesc      = describe("generator_lag_seconds", "From when a request was due to when it was sent.")
	signalDesc   = describe("signal", "A signal in the latest second: a counter's rate, a gauge or a ratio. Absent while it cannot be read.", "signal")
	faultDesc    = describe("fault_active", "1 while a chaos step is in force.", "fault", "type")
)

var bucketLimits = [...]float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}

// buckets is a Prometheus histogram that takes many durations at once.
type buckets struct {
	within [len(bucketLimits)]uint64
	count  uint64
	sum    float64
}

func (b *buckets) add(h results.Histogram) {
	h.Each(func(least, most time.Duration, n int64) {
		middle := min((least+most)/2, h.Max).Seconds()
		if i, _ := slices.BinarySearch(bucketLimits[:], middle); i < len(b.within) {
			b.within[i] += uint64(n)
		}
		b.count += uint64(n)
		b.sum += middle * float64(n)
	})
}

func (b *buckets) metric(desc *prometheus.Desc, unanswered int64, labels ...string) prometheus.Metric {
	cumulative, total := map[float64]uint64{}, uint64(0)
	for i, limit := range bucketLimits {
		total += b.within[i]
		cumulative[limit] = total
	}
	return prometheus.MustNewConstHistogram(desc, b.count+uint64(unanswered), b.sum, cumulative, labels...)
}

// Metrics is a Prometheus collector that a run feeds once a second. A scrape never touches the run itself.
type Metrics struct {
	mu      sync.Mutex
	plan    *results.Plan
	counts  []results.Counts
	latency []buckets
	lag     buckets
	latest  live.Second
}

// Follow begins the figures of a run, and returns what takes in each of its seconds.
func (m *Metrics) Follow(plan results.Plan) func(live.Second) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.plan, m.counts, m.latency = &plan, make([]results.Counts, len(plan.Workloads)), make([]buckets, len(plan.Workloads))
	return m.observe
}

func (m *Metrics) observe(second live.Second) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.latest = second
	for _, cell := range second.Cells {
		m.counts[cell.Workload].Add(cell.Counts)
		m.latency[cell.Workload].add(cell.Latency)
		m.lag.add(cell.Lag)
	}
}

// Describe implements prometheus.Collector.
func (*Metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{infoDesc, elapsedDesc, requestsDesc, hitsDesc, latencyDesc, lagDesc, signalDesc, faultDesc} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	for _, figure := range m.snapshot() {
		out <- figure
	}
}

func (m *Metrics) snapshot() (all []prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.plan == nil {
		return nil
	}
	add := func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
		all = append(all, prometheus.MustNewConstMetric(desc, kind, value, labels...))
	}
	add(infoDesc, prometheus.GaugeValue, 1, label(m.plan.Profile))
	add(elapsedDesc, prometheus.GaugeValue, m.latest.At.Seconds())
	for i, w := range m.plan.Workloads {
		c, name := m.counts[i], label(w.Name)
		for outcome, n := range map[string]int64{
			"ok": metric.Answered(c) - c.Degraded, "degraded": c.Degraded, "unexpected_status": c.Unexpected,
			"transport_error": c.Failed, "timeout": c.Timeouts, "dropped": c.Dropped, "lost": c.Lost,
		} {
			add(requestsDesc, prometheus.CounterValue, float64(n), name, outcome)
		}
		if c.HitField > 0 {
			add(hitsDesc, prometheus.CounterValue, float64(c.Hits), name)
		}
		all = append(all, m.latency[i].metric(latencyDesc, metric.Unanswered(c), name))
	}
	for name, value := range m.latest.Signals {
		add(signalDesc, prometheus.GaugeValue, value, label(name))
	}
	for _, step := range m.plan.Steps {
		active := 0.0
		if slices.Contains(m.latest.Faults, step.Name) {
			active = 1
		}
		add(faultDesc, prometheus.GaugeValue, active, label(step.Name), step.Type)
	}
	return append(all, m.lag.metric(lagDesc, 0))
}

// label is valid UTF-8, which a name taken from a file's need not be.
func label(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// Server serves a run's Metrics at /metrics.
type Server struct {
	Metrics
	// URL is where to scrape.
	URL  string
	http *http.Server
}

// Serve listens at HOST:PORT. Without a host that is loopback, and port 0 picks a free one.
func Serve(address string) (*Server, error) {
	address, err := listenAddress(address)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; choose a free port on an address of this machine", err)
	}
	s := &Server{URL: "http://" + listener.Addr().String() + "/metrics"}
	registry, routes := prometheus.NewRegistry(), http.NewServeMux()
	registry.MustRegister(&s.Metrics)
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	s.http = &http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() { _ = s.http.Serve(listener) }() // it ends with Close, and the run does not depend on it
	return s, nil
}

// Close stops serving.
func (s *Server) Close() error { return s.http.Close() }

func listenAddress(text string) (string, error) {
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	if _, notPort := strconv.ParseUint(port, 10, 16); err != nil || notPort != nil {
		return "", errors.New("this is not an address; write a port such as 9464 for loopback, or HOST:PORT")
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}
