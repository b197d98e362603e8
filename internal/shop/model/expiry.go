package model

import "time"

const (
	// A keyspace lists the expiries of the next lookAhead by span, and sorts only those of the span that
	// has begun. Sorting them all would be most of a large shop's start-up, and much of each fill.
	span      = 250 * time.Millisecond
	spans     = 120
	lookAhead = spans * span
)

// deadlines knows of the items that expire soon. An item that is removed or replaced
// leaves its deadline behind. The zero value has yet to look for any.
type deadlines struct {
	// soonest is a binary heap of those before sortedUntil, and later has the spans from then on.
	soonest     []deadline
	sortedUntil time.Duration
	later       [][]ref
}

type deadline struct {
	at   time.Duration
	item ref
}

// dropExpired stands for Valkey's background expiry, which leaves few dead keys in memory.
func (k *keyspace) dropExpired(now time.Duration) {
	d := &k.deadlines
	for now >= d.sortedUntil {
		if len(d.later) == 0 {
			k.findDeadlines(now)
		}
		begun := d.later[0]
		d.later[0], d.later, d.sortedUntil = nil, d.later[1:], d.sortedUntil+span
		for _, r := range begun {
			if it := k.item(r); it.content != vacant && it.expires < d.sortedUntil {
				d.note(r, it.expires)
			}
		}
	}
	for len(d.soonest) > 0 && d.soonest[0].at <= now {
		due := d.pop()
		if it := k.item(due.item); it.content != vacant && it.expires == due.at {
			k.remove(due.item)
		}
	}
}

func (k *keyspace) findDeadlines(now time.Duration) {
	k.deadlines = deadlines{soonest: k.deadlines.soonest[:0], sortedUntil: now, later: make([][]ref, spans)}
	for _, r := range k.expiring {
		k.deadlines.note(r, k.item(r).expires)
	}
}

func (d *deadlines) note(r ref, at time.Duration) {
	if at >= d.sortedUntil {
		if i := (at - d.sortedUntil) / span; i < time.Duration(len(d.later)) {
			d.later[i] = append(d.later[i], r)
		}
		return
	}
	i := len(d.soonest)
	d.soonest = append(d.soonest, deadline{})
	for ; i > 0 && at < d.soonest[(i-1)/2].at; i = (i - 1) / 2 {
		d.soonest[i] = d.soonest[(i-1)/2]
	}
	d.soonest[i] = deadline{at, r}
}

func (d *deadlines) pop() deadline {
	first, last := d.soonest[0], len(d.soonest)-1
	d.soonest[0], d.soonest = d.soonest[last], d.soonest[:last]
	if last > 0 {
		d.sink(0)
	}
	return first
}

func (d *deadlines) sink(i int) {
	heap, sinking := d.soonest, d.soonest[i]
	for child := 2*i + 1; child < len(heap); child = 2*i + 1 {
		if child+1 < len(heap) && heap[child+1].at < heap[child].at {
			child++
		}
		if heap[child].at >= sinking.at {
			break
		}
		heap[i], i = heap[child], child
	}
	heap[i] = sinking
}
