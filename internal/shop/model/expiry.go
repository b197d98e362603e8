package model

import "time"

// lookAhead is how far a keyspace sorts out its expiries. Sorting them all would be most of a large shop's start-up.
const lookAhead = 30 * time.Second

// deadlines knows of the items that expire before its horizon. The zero value has yet to look for them.
type deadlines struct {
	horizon time.Duration
	// soonest is a binary heap. An item that is removed or replaced leaves its deadline behind.
	soonest []deadline
}

type deadline struct {
	at   time.Duration
	item ref
}

// dropExpired stands for Valkey's background expiry, which leaves few dead keys in memory.
func (k *keyspace) dropExpired(now time.Duration) {
	d := &k.deadlines
	if now >= d.horizon {
		d.horizon, d.soonest = now+lookAhead, d.soonest[:0]
		for _, r := range k.expiring {
			if at := k.item(r).expires; at < d.horizon {
				d.soonest = append(d.soonest, deadline{at, r})
			}
		}
		for i := len(d.soonest)/2 - 1; i >= 0; i-- {
			d.sink(i)
		}
	}
	for len(d.soonest) > 0 && d.soonest[0].at <= now {
		due := d.pop()
		if it := k.item(due.item); it.content != vacant && it.expires == due.at {
			k.remove(due.item)
		}
	}
}

func (d *deadlines) note(r ref, at time.Duration) {
	if at >= d.horizon {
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
