//go:build !race

package engine_test

import (
	"slices"
	"time"
)

// dated is a write that was not refused. known is endless if it was never acknowledged or seen.
type dated struct {
	*exchange
	number int
	known  time.Duration
	// order is its version, from its reply or else from a read.
	order int64
}

// keyLog is one written key's part of a chronicle.
type keyLog struct {
	writes []*dated
	// reads are those that observed something, on a route that shows writes.
	reads []*exchange
	// undatable is set if "absent" had two sources, so that a read of it cannot be placed.
	undatable bool
	// versioned is cleared if the versions contradict each other or the clock.
	versioned bool
}

func (c *chronicle) shown(e *exchange) string {
	switch {
	case e.write, e.degraded, !slices.Contains(c.seenBy, e.route):
	case e.status == 404 && c.comesAndGoes[e.key]:
		return absent
	case e.succeeded():
		return e.value
	}
	return ""
}

func (c *chronicle) keyLogs() map[string]*keyLog {
	keys := map[string]*keyLog{}
	for i, e := range c.exchanges {
		if e.write && !e.dropped && e.status/100 != 4 {
			if keys[e.key] == nil {
				keys[e.key] = &keyLog{}
			}
			keys[e.key].writes = append(keys[e.key].writes, &dated{exchange: e, number: i, known: endless, order: e.version})
		}
	}
	for _, e := range c.exchanges {
		if k := keys[e.key]; k != nil && c.shown(e) != "" {
			read := *e
			read.value = c.shown(e)
			k.reads = append(k.reads, &read)
		}
	}
	for _, k := range keys {
		k.date()
	}
	return keys
}

func (k *keyLog) date() {
	for _, w := range k.writes {
		if w.succeeded() {
			w.known = w.ended
		}
		if slices.ContainsFunc(k.reads, func(r *exchange) bool { return r.value == w.value && r.ended < w.sent }) {
			k.undatable = true
			continue
		}
		for _, r := range k.reads {
			if r.value != w.value {
				continue
			}
			w.known = min(w.known, r.ended)
			if w.version == 0 && r.version != 0 && (w.order == 0 || r.version < w.order) {
				w.order = r.version
			}
		}
	}
	k.versioned = true
	for _, a := range k.writes {
		for _, b := range k.writes {
			if a != b && a.known != endless && b.known != endless && b.order != 0 && (a.order == b.order || a.order > b.order && sentAfter(b, a)) {
				k.versioned = false
			}
		}
	}
}

func sentAfter(later, w *dated) bool { return later.number > w.number && later.sent >= w.known }

// age is a read's send time, less the earliest moment at which a selected, newer write was known.
func (k *keyLog) age(r *exchange, selected []*dated) (age time.Duration) {
	var returned *dated
	for _, w := range k.writes {
		if w.value == r.value && w.sent <= r.ended {
			returned = w
		}
	}
	for _, w := range selected {
		if returned == nil || sentAfter(w, returned) || k.versioned && returned.order != 0 && w.order > returned.order {
			age = max(age, r.sent-w.known)
		}
	}
	return age
}

// place is a key on a read route.
type place struct{ key, route string }

// staleness is what the reads show about a claim.
type staleness struct {
	ages     map[place]time.Duration
	greatest time.Duration
	// undatable is set if the verdict is allowed to report less.
	undatable bool
	// lacks says why the claim must not pass, even if it holds.
	lacks string
}

func (c *chronicle) staleness(a claim, keys map[string]*keyLog) staleness {
	s := staleness{ages: map[place]time.Duration{}, lacks: "no write is known"}
	var lacks string
	for name, k := range keys {
		var selected []*dated
		var latest time.Duration
		for _, w := range k.writes {
			if (a.workload == "" || a.workload == w.workload) && c.covers(a, w.due, 1) && w.known != endless {
				selected, latest = append(selected, w), max(latest, w.known)
			}
		}
		for _, route := range c.seenBy {
			if len(selected) == 0 || a.read != "" && a.read != route {
				continue
			}
			at, lastRead, lastStale := place{name, route}, -endless, -endless
			for _, r := range k.reads {
				if r.route != route {
					continue
				}
				lastRead = r.sent
				if k.age(r, selected) > 0 {
					s.ages[at], lastStale = max(s.ages[at], k.age(r, selected)), r.sent
				}
			}
			s.lacks, s.greatest, s.undatable = "", max(s.greatest, s.ages[at]), s.undatable || k.undatable
			switch {
			case k.undatable:
				lacks = name + " cannot be dated"
			case lastRead <= latest+time.Duration(a.bound):
				lacks = name + " was not read on " + route + " after its bound"
			case lastStale == lastRead:
				lacks = name + " never healed on " + route
			}
		}
	}
	if lacks != "" {
		s.lacks = lacks
	}
	return s
}

// trueWindow is for how long after the store had replaced a value it was still asked for and returned.
// There is none if the shop made a value up, as it does when it takes a lost entry for a missing product.
func (c *chronicle) trueWindow(at place, k *keyLog) (window time.Duration, exists bool) {
	states := c.truth[at.key]
	for _, r := range k.reads {
		held := -1
		for i, s := range states {
			if s.value == r.value && s.since <= r.ended {
				held = i
			}
		}
		if held < 0 {
			return 0, false
		}
		if r.route == at.route && held+1 < len(states) {
			window = max(window, r.sent-states[held+1].since)
		}
	}
	return window, true
}
