//go:build linux

package main

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"net/http"
	"strings"

	"github.com/shirou/gopsutil/v3/process"
)

// A row is one kind of reply, sent in a closed loop to cachedrill and to a peer.
type row struct {
	name, title string
	// kind ends the names of the files that are served. Without one, the reply is the small JSON.
	kind       string
	places     string
	tls, http2 bool
	peer       peer
}

const (
	inJSON       = `value: {json: price}, version: {json: version}`
	afterLiteral = `value: {regex: 'class="price">([^<]+)'}`
	inAnyCase    = `value: {regex: '(?i)class="price">([^<]+)'}`
	bySelector   = `value: {css: ".product .price"}`
)

var (
	smallJSON = row{name: "small", title: "Small JSON", places: inJSON, peer: wrk}
	rows      = []row{
		smallJSON,
		{name: "tls", title: "Small JSON over TLS", places: inJSON, tls: true, peer: wrk},
		{name: "h2", title: "Small JSON over HTTP/2 and TLS", places: inJSON, tls: true, http2: true, peer: h2load},
		{name: "h2c", title: "Small JSON over HTTP/2 without TLS", places: inJSON, http2: true, peer: h2load},
		{name: "json", title: "7 KB of JSON", kind: "json", places: inJSON, peer: wrk},
		{name: "literal", title: "A 57 KB page, a regex that starts with a literal", kind: "html", places: afterLiteral, peer: wrk},
		{name: "anycase", title: "The page, a case-insensitive regex", kind: "html", places: inAnyCase, peer: wrk},
		{name: "css", title: "The page, a CSS selector", kind: "html", places: bySelector, peer: wrk},
		{name: "gzip", title: "The page gzipped, the first regex", kind: "gz", places: afterLiteral, peer: wrk},
		{name: "differ", title: "Gzipped pages that all differ, the first regex", kind: "nonce.gz", places: afterLiteral, peer: bareLoop},
		{name: "nonce", title: "Pages that all differ, a CSS selector", kind: "nonce.html", places: bySelector, peer: wrk},
	}
)

func (r row) neverRepeats() bool { return strings.HasPrefix(r.kind, "nonce") }

func (r row) profile(b *bench, url string) string {
	var ca string
	if r.tls {
		ca = "tls: {ca: cert.pem}"
	}
	return fmt.Sprintf(`duration: %s
target:
  url: %s
  http2: %t
  %s
  reads:
    product: {path: "/products/${id}", %s, hit: {header: X-Cache, equals: HIT}}
keys: {count: 100000, format: "k${n}"}
workloads:
  - {name: catalog, type: zipf, rate: max, connections: %d}
`, b.each, url, r.http2, ca, r.places, connections)
}

// take runs cachedrill straight after the peer in each round, since the machine's speed drifts.
func (r row) take(b *bench) error {
	fmt.Printf("%s, %d in flight\n", r.title, connections)
	nginx, url, err := b.serve(r)
	if err != nil {
		return err
	}
	defer nginx.Close()
	if r.kind != "" {
		if err := r.describeBodies(b, url); err != nil {
			return err
		}
	}
	worker, err := workerOf(nginx)
	if err != nil {
		return err
	}
	var c comparison
	var ours, theirs costs
	for range b.rounds {
		theirRate, err := theirs.add(b, worker, func() (speed, error) { return b.speedOf(r.peer, url) })
		if err != nil {
			return err
		}
		ourRate, err := ours.add(b, worker, func() (speed, error) {
			d, err := b.drillHits(r.profile(b, url))
			if err != nil {
				return speed{}, err
			}
			return speed{rate: d.rate(), cores: d.cores}, nil
		})
		if err != nil {
			return err
		}
		c.add(ourRate, theirRate)
	}
	c.print(r.peer.name)
	fmt.Printf("  CPU for each request: %.1f µs against %.1f µs; nginx used %.0f%% of its core against %.0f%%\n",
		median(ours.micros), median(theirs.micros), median(ours.serverPercent), median(theirs.serverPercent))
	return nil
}

// describeBodies asks for more replies than there are files, so some repeat unless nginx varies them.
func (r row) describeBodies(b *bench, url string) error {
	const asked = 3 * bodies
	client := http.Client{Transport: &http.Transport{DisableCompression: true}}
	defer client.CloseIdleConnections()
	request, err := http.NewRequestWithContext(b.ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	distinct, total := map[uint64]bool{}, int64(0)
	for range asked {
		reply, err := client.Do(request)
		if err != nil {
			return err
		}
		sum := fnv.New64a()
		size, err := io.Copy(sum, reply.Body)
		if err := errors.Join(err, reply.Body.Close()); err != nil {
			return err
		}
		distinct[sum.Sum64()] = true
		total += size
	}
	if r.neverRepeats() && len(distinct) < asked {
		return errors.New("nginx sent a body twice")
	}
	fmt.Printf("  %d distinct bodies in %d replies, of %.1f KB as sent\n", len(distinct), asked, float64(total)/asked/1000)
	return nil
}

// costs has, for each round of one client, its CPU time for a request and how busy it kept the server.
type costs struct{ micros, serverPercent []float64 }

func (c *costs) add(b *bench, server *process.Process, run func() (speed, error)) (rate float64, err error) {
	before, err := server.Times()
	if err != nil {
		return 0, err
	}
	s, err := run()
	if err != nil {
		return 0, err
	}
	after, err := server.Times()
	if err != nil {
		return 0, err
	}
	c.micros = append(c.micros, 1e6*s.cores/s.rate)
	c.serverPercent = append(c.serverPercent, 100*(after.User+after.System-before.User-before.System)/b.each.Seconds())
	return s.rate, nil
}
