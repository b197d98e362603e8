package signals

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// These are how many new connections are tried in preflight, later, and once one has looked like another process.
	firstTries, laterTries, confirmingTries = 6, 2, 16
	// The check is made after each of the first eagerChecks readings that differ from the one before, and after one in checkEvery.
	eagerChecks, checkEvery = 6, 12
	// checkTime bounds one check, for a server that is slow or takes one connection at a time.
	checkTime = time.Second
)

var errSeveralProcesses = errors.New("the address leads to several processes, as a load balancer's does, and each has only a part of the number; " +
	"list each one's own address under scrape, or read them through a Prometheus server")

// balancerCheck finds out whether an endpoint is several processes. A balancer chooses one for each
// connection, so the kept connection shows a counter that only grows, and a quarter of the truth.
//
// The check reads the page on new connections, one straight after another. One process then never shows
// less than it just did. A restart does that once, so it takes two such readings to tell.
// Processes that share their counters are as good as one, and pass.
type balancerCheck struct {
	scraper *scraper
	fresh   endpoint
	// grows is set if the series are counters that are always current.
	grows bool

	previous          snapshot
	readings, changes int
	// The checks after the first run beside the readings, whose times they would blur.
	running, several atomic.Bool
	ctx              context.Context
	cancel           context.CancelFunc
	tasks            sync.WaitGroup
}

func newBalancerCheck(s *scraper, e endpoint, grows bool) *balancerCheck {
	client, transport := *e.client, e.client.Transport.(*http.Transport).Clone()
	transport.DisableKeepAlives = true
	client.Transport, e.client = transport, &client
	b := &balancerCheck{scraper: s, fresh: e, grows: grows}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b
}

func (b *balancerCheck) close() {
	b.cancel()
	b.tasks.Wait()
}

// after follows each reading. Processes that have had no load yet look alike, so one check is not enough.
func (b *balancerCheck) after(read page) error {
	changed := !slices.EqualFunc(b.previous, read.series, maps.Equal)
	b.readings++
	if changed {
		b.changes++
	}
	due := changed && b.changes <= eagerChecks || b.readings%checkEvery == 0
	switch {
	case b.readings == 1:
		b.check(read, firstTries)
	case due && !b.several.Load() && b.running.CompareAndSwap(false, true):
		b.tasks.Go(func() {
			defer b.running.Store(false)
			b.check(read, laterTries)
		})
	}
	b.previous = read.series
	if b.several.Load() {
		return errSeveralProcesses
	}
	return nil
}

func (b *balancerCheck) check(last page, tries int) {
	if !b.grows && last.started == "" {
		return
	}
	ctx, cancel := context.WithTimeout(b.ctx, checkTime)
	defer cancel()
	for suspected := false; tries > 0; tries-- {
		next, err := b.scraper.scrape(ctx, b.fresh, new(atomic.Int64))
		switch {
		case err != nil:
			return
		case !b.differ(last, next):
		case suspected:
			b.several.Store(true)
			return
		default:
			suspected, tries = true, confirmingTries
		}
		last = next
	}
}

// differ reports whether two pages, of which next was read later, cannot be from one process that went on running.
// A gauge may go either way, so only the start time tells.
func (b *balancerCheck) differ(last, next page) bool {
	if !b.grows {
		return last.started != next.started && !slices.EqualFunc(last.series, next.series, maps.Equal)
	}
	for term, values := range last.series {
		for name, value := range values {
			if next.series[term][name] < value {
				return true
			}
		}
	}
	return false
}
