//go:build !race

package engine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/shop"
)

var (
	metrics = []string{"stale_window", "latency", "error_ratio", "hit_ratio", "degraded_ratio"}
	faults  = []string{
		"replica-lag, lag: 300ms", "replica-lag, lag: 60ms", "pause-replication", "slow-database, query_time: 250ms", "kill-shard, shard_of: k1",
		"pause-shard, shard_of: k2", "flush", "expire, top: 3", "deploy", "failover, shard: 0", "cut-replicas, shard_of: k1", "fail-origin",
	}
)

type dice struct{ *rand.Rand }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// moment is mostly on a tick's edge, where mistakes hide.
func (d dice) moment(before time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(before))).Truncate(oneOf(d, 500*ms, 100*ms, 100*ms, 10*ms))
}

// randomRun is a random profile, and what lies between it and the shop.
type randomRun struct {
	text    string
	profile *profile.Profile
	// jitter is the most that a request or a reply is delayed. One exchange in mishapIn is cut, if that is set.
	jitter   time.Duration
	mishapIn int
	// inFlight, if set, is max_in_flight.
	inFlight                          int
	timeout                           time.Duration
	unversioned, readsLackVersionsToo bool
}

func (r randomRun) String() string {
	return fmt.Sprintf("%sjitter %s, mishaps 1 in %d, in flight %d, timeout %s, unversioned %t and %t",
		r.text, r.jitter, r.mishapIn, r.inFlight, r.timeout, r.unversioned, r.readsLackVersionsToo)
}

// run draws until the profile is valid. The design stays, or the choosy ones would be rare.
func (d dice) run() (r randomRun, err error) {
	design := oneOf(d, append(shop.Designs(), "cache-aside", "cache-aside")...)
	for range 1000 {
		r = randomRun{jitter: oneOf(d, 0, 0, 3*ms, 80*ms), mishapIn: oneOf(d, 0, 0, 0, 10, 200), timeout: oneOf(d, 5*time.Second, 5*time.Second, 400*ms)}
		// Drops are told from waiting writes only if a run cannot have both.
		if d.oneIn(5) {
			r.inFlight = oneOf(d, 3, 20)
		} else if d.oneIn(3) {
			r.unversioned, r.readsLackVersionsToo = true, d.oneIn(2)
		}
		duration := oneOf(d, 4*time.Second, 6*time.Second, 7300*ms)
		r.text = fmt.Sprintf("seed: %d\nduration: %s\nkeys: {count: 40, format: \"k${n}\"}\nshop:\n  design: %s\n%sworkloads:\n%s%s",
			d.Uint32(), duration, design, d.shop(), d.workloads(duration, r.inFlight == 0), d.chaos(duration))
		r.profile, err = profile.Parse("random.yaml", []byte(r.text), profile.Options{})
		if err == nil {
			break
		}
	}
	return r, err
}

func (d dice) shop() string {
	// validate-ids would refuse these keys.
	defences := slices.DeleteFunc(shop.Defences(), func(name string) bool { return name == "validate-ids" })
	d.Shuffle(len(defences), func(i, j int) { defences[i], defences[j] = defences[j], defences[i] })
	defences = defences[:d.IntN(4)]
	if d.oneIn(4) && !slices.Contains(defences, "capped-fills") {
		defences = append(defences, "capped-fills")
	}
	lines := []string{
		"defences: [" + strings.Join(defences, ", ") + "]",
		"servers: " + oneOf(d, "1", "3"),
		"ttl: " + oneOf(d, "300ms", "1500ms", "600s"),
		"timeout: " + oneOf(d, "200ms", "1s"),
		"warm: " + oneOf(d, "steady", "all", "none"),
		fmt.Sprintf("cache: {shards: %d, replicas: %d, max_entries: %d, rejoin_time: 300ms}", oneOf(d, 1, 3), oneOf(d, 0, 1, 1), oneOf(d, 0, 0, 12)),
		fmt.Sprintf("database: {connections: %d, query_time: %s}", oneOf(d, 2, 20), oneOf(d, "20ms", "{median: 15ms, p99: 150ms}")),
		"write_behind: {flush_every: 700ms}", "key_splitting: {keys: [k1]}", "listings: {size: 5, ttl: 2s}",
		`pages: {cache_control: "public, max-age=2, s-maxage=1, stale-if-error=300"}`,
	}
	for _, mishap := range []string{"slow_reader: {key: k1, pause: 900ms}", "slow_writer: {key: k1, pause: 600ms}", "lose_invalidations: 0.5", "errors_as_absent: true"} {
		if d.oneIn(5) {
			lines = append(lines, mishap)
		}
	}
	return "  " + strings.Join(lines, "\n  ") + "\n"
}

// workloads names each as its own client, which is how the log tells them apart.
func (d dice) workloads(duration time.Duration, existence bool) (text string) {
	add := func(name, format string, args ...any) {
		text += fmt.Sprintf("  - {name: %s, client: %[1]s, %s}\n", name, fmt.Sprintf(format, args...))
	}
	arrivals := func() string { return oneOf(d, "poisson", "even") }
	add("browse", "type: zipf, rate: %d/s, arrivals: %s", oneOf(d, 10, 100, 200), arrivals())
	if !d.oneIn(3) {
		route := oneOf(d, "product", "product", "product", "listing", "region", "page", "edge", "browser", "scan", "primary")
		add("rush", "type: hot-key, keys: [k1, k2], read: %s, rate: 100/s, arrivals: %s, at: %s, for: 3s", route, arrivals(), d.moment(duration/2))
	}
	if d.oneIn(4) {
		add("bot", "type: enumeration, rate: 50/s")
	}
	if d.oneIn(10) && existence {
		add("loop", "type: hot-key, key: k1, rate: max, connections: 1, at: %s, for: 100ms", d.moment(duration/2))
	}
	add("edit", "type: write, %s, at: %s", oneOf(d, "key: k1", "top: 3", "top: 4, for: 2s", "top: 2, rate: 1/s", "key: k1, rate: 25/s, for: 1s"), d.moment(duration/2))
	if d.oneIn(2) {
		add("again", "type: write, keys: [k1, k9], at: %s", d.moment(duration))
	}
	if existence && d.oneIn(4) {
		add("withdraw", "type: write, write: delete, key: %s, at: %s", oneOf(d, "k2", "k5"), d.moment(duration))
	}
	if existence && d.oneIn(4) {
		at := d.moment(duration / 2)
		add("launch", "type: write, key: k41, absent: true, at: %s", at)
		add("wait", "type: hot-key, key: k41, absent: true, rate: 30/s")
		if d.oneIn(4) {
			add("recall", "type: write, write: delete, key: k41, absent: true, at: %s", at+time.Second)
		}
	}
	return text
}

func (d dice) chaos(duration time.Duration) (text string) {
	for i := range d.IntN(3) {
		text += fmt.Sprintf("  - {name: fault%d, type: %s, at: %s, for: %s}\n", i, oneOf(d, faults...), d.moment(duration-2*time.Second), oneOf(d, "1s", "1250ms", "2s"))
	}
	if text != "" {
		text = "chaos:\n" + text
	}
	return text
}

// claim may not fit the profile.
func (d dice) claim(metric string, p *profile.Profile) claim {
	var names []string
	for _, w := range p.Workloads {
		names = append(names, w.Name)
	}
	for _, step := range p.Chaos {
		names = append(names, step.Name, step.Name, step.Name)
	}
	a := claim{metric: metric, isMin: metric == "hit_ratio" != d.oneIn(8), bound: oneOf[int64](d, 0, 1000, 50_000, 500_000, 900_000)}
	switch metric {
	case "stale_window":
		a.isMin, a.bound = false, int64(oneOf(d, 0, 100*ms, 700*ms, 2*time.Second))
	case "latency":
		a.isMin, a.bound, a.perMille = false, int64(oneOf(d, ms, 30*ms, 500*ms)), oneOf[int64](d, 500, 900, 990, 999, 1000)
	}
	if metric != "stale_window" {
		a.every = oneOf(d, 0, 0, 250*ms, 700*ms, time.Second)
	}
	if d.oneIn(3) {
		a.workload = oneOf(d, p.Workloads...).Name
	}
	if d.oneIn(4) {
		a.read = oneOf(d, p.Target.ReadNames()...)
	}
	if d.oneIn(4) {
		a.from = d.moment(p.Duration)
	}
	if d.oneIn(4) {
		a.to = d.moment(p.Duration)
	}
	if d.oneIn(5) {
		a.during = oneOf(d, names...)
	}
	if d.oneIn(5) {
		a.except = oneOf(d, names...)
	}
	if d.oneIn(5) {
		a.after, a.within = oneOf(d, names...), d.moment(time.Second)
	}
	return a
}
