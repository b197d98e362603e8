package shop

// deque is a ring of queries, oldest first. It allocates only to double in size.
type deque struct {
	ring          []*query
	first, length int
}

func (d *deque) at(i int) **query { return &d.ring[(d.first+i)&(len(d.ring)-1)] }

func (d *deque) push(q *query) {
	if d.length == len(d.ring) {
		grown := make([]*query, max(16, 2*d.length))
		copied := copy(grown, d.ring[d.first:])
		copy(grown[copied:], d.ring[:d.first])
		d.ring, d.first = grown, 0
	}
	*d.at(d.length) = q
	d.length++
}

func (d *deque) oldest() *query { return *d.at(0) }

func (d *deque) popOldest() *query {
	q := d.take(0)
	d.first = (d.first + 1) & (len(d.ring) - 1)
	return q
}

func (d *deque) popNewest() *query { return d.take(d.length - 1) }

func (d *deque) take(i int) (q *query) {
	slot := d.at(i)
	q, *slot = *slot, nil
	d.length--
	return q
}
