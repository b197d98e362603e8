package engine

import (
	"slices"
	"time"
)

// A shard that does not answer would soon hold all of a closed loop's connections. So the loop takes them
// back, and until that shard answers again sends its reads as an open loop does, within max_in_flight.
const (
	listenEvery = 10 * time.Millisecond
	// A node is silent after leastSilence, and after silentTrips of the others' round trips.
	leastSilence = 50 * time.Millisecond
	silentTrips  = 10
	// mostBypassed in a row show that the loop has nothing for the others, and may as well wait.
	mostBypassed = 1000
)

// hearing is what a closed loop knows of a node's replies.
type hearing struct {
	heard, silent bool
	roundTrip     time.Duration
	// waited counts looks and not time, so that a generator which stood still blames no node.
	waited time.Duration
}

func (h *hearing) note(b *batch) {
	if took, ok := b.answered(); ok {
		*h = hearing{heard: true, roundTrip: took}
	}
}

// relieveSilent replaces the drivers that wait for a node which has just become silent.
func (p *batchedLoop) relieveSilent() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for node := range p.nodes {
		n := &p.nodes[node]
		waits := func(d *driver) bool { return d.away && d.node == node }
		if n.silent || !slices.ContainsFunc(p.drivers, waits) {
			continue
		}
		n.waited += listenEvery
		n.silent = p.lagsBehind(node)
		if !n.silent {
			continue
		}
		for place, d := range p.drivers {
			if waits(d) {
				d.relieved = true
				p.startDriver(place, d.size)
			}
		}
	}
}

// lagsBehind is never so for the last node that answers, or for one of many that are all slow.
func (p *batchedLoop) lagsBehind(node int) bool {
	others, patience := false, leastSilence
	for i := range p.nodes {
		if n := &p.nodes[i]; i != node && n.heard && !n.silent {
			others, patience = true, max(patience, silentTrips*n.roundTrip)
		}
	}
	return others && p.nodes[node].waited > patience
}

// passBy reports whether the bypass has taken over the read of a silent node.
func (p *batchedLoop) passBy(s *sender) bool {
	now := p.run.clock.Now()
	if p.bypassed >= mostBypassed || !p.lasts(now) {
		return false
	}
	p.bypassed++
	s.outcome.Due = now
	p.bypass.take(s, now)
	p.spare, p.bypass.spare = append(p.spare, p.bypass.spare...), p.bypass.spare[:0]
	return true
}
