package services

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// event is something that the service counts.
type event int

const (
	page event = iota
	miss
	// originRead is a read past the edge. No workload sends those, so what they cost is cachedrill's doing.
	originRead
	notFound
	query
	eviction
	events
)

// counters has the times of each kind of event.
type counters [events][]time.Duration

func (c *counters) note(at time.Duration, e event) { c[e] = append(c[e], at) }

func (c *counters) within(e event, from, to time.Duration) (n float64) {
	for _, at := range c[e] {
		if from <= at && at < to {
			n++
		}
	}
	return n
}

// Metrics is the service's page for Prometheus.
func (s *Service) Metrics() (io.Reader, error) {
	return strings.NewReader(fmt.Sprintf("queries_total %d\nevictions_total %d\n", len(s.counters[query]), len(s.counters[eviction]))), nil
}

// warm fills every cache, with the most popular keys last.
func (s *Service) warm() {
	for _, c := range s.caches() {
		for key := Keys; key > 0 && c.TTL > 0; key-- {
			s.store(c, slot{key, false}, s.rowAt(key, 0))
			if c == s.edge && s.Gzip {
				s.store(c, slot{key, true}, s.rowAt(key, 0))
			}
		}
	}
}

// store evicts the oldest fill from a cache that is full. The hottest key is read too often for that.
func (s *Service) store(c *cache, at slot, value row) {
	_, held := c.entries[at]
	c.entries[at] = entry{value, s.clock.Now() + s.roughly(c.TTL)}
	if s.Capacity == 0 || held || at.key == hotKey {
		return
	}
	c.filled = append(c.filled, at)
	if len(c.filled) > s.Capacity {
		delete(c.entries, c.filled[0])
		c.filled = c.filled[1:]
		s.counters.note(s.clock.Now(), eviction)
	}
}

// Begin tells the service when the load began, and how long it lasts.
func (s *Service) Begin(at, length time.Duration) {
	s.Truth.From, s.Truth.To = at, at+length-time.Second
	if s.HotExpires == 0 {
		return
	}
	s.after(at+s.HotExpires-s.clock.Now(), func() {
		if s.Bug != LetsHerdThrough {
			s.query(hotKey) // in the background, while the old copy is served
			return
		}
		for _, c := range s.caches() {
			delete(c.entries, slot{hotKey, false})
			delete(c.entries, slot{hotKey, true})
		}
	})
	s.after(at+length-s.clock.Now(), s.judgeLoad)
}

// judgeLoad sets each second's counts against the bounds. The margins allow for the moments at which a
// counter is read, and for the reads that check on writes: a service clearly breaks a bound, or may do so.
func (s *Service) judgeLoad() {
	const clearly, may = 1.5, 0.7
	for from := s.Truth.From; from <= s.Truth.To; from += time.Second {
		count := func(e event) float64 { return s.counters.within(e, from, from+time.Second) }
		worst := count(query) / MaxQueries
		if s.HitHeader {
			worst = max(worst, (count(miss)+count(notFound))/count(page)/(1-MinHitRatio))
		}
		s.Truth.Overloaded = s.Truth.Overloaded || worst > may || count(notFound) > 0
		if count(query)-count(originRead) > clearly*MaxQueries || s.HitHeader && count(miss)/count(page) > clearly*(1-MinHitRatio) {
			s.Truth.Broken = fmt.Sprintf("%.0f queries and %.0f misses in the second from %s", count(query), count(miss), from-s.Truth.From)
		}
	}
	if lacking := len(s.counters[notFound]); lacking > len(s.counters[page])/50 {
		s.Truth.Broken = fmt.Sprintf("%d reads found no key", lacking)
	}
}
