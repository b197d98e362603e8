package results

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/paged"
)

// These pack the records that Stream keeps out of memory. A new field of one needs a place here.

var cellCodec = &paged.Codec[Cell]{
	Time: func(cell *Cell) time.Duration { return cell.At },
	Fields: func(c *paged.Coder, cell *Cell) {
		paged.Int(c, &cell.At)
		paged.Int(c, &cell.Workload)
		codeCounts(c, &cell.Counts)
		for _, h := range [...]*Histogram{&cell.Latency, &cell.Service, &cell.Lag} {
			c.Bytes(&h.Buckets)
			paged.Int(c, &h.Max)
		}
	},
}

func codeCounts(c *paged.Coder, n *Counts) {
	c.Ints(&n.Due, &n.Sent, &n.Dropped, &n.Lost, &n.Late, &n.Resent, &n.Timeouts, &n.Failed, &n.Unexpected,
		&n.Hits, &n.Degraded, &n.HitField, &n.DegradedField, &n.NoValue, &n.Found, &n.FalseAbsent, &n.Gone, &n.Created)
	paged.Map(c, &n.Causes, paged.Int[int64])
	paged.UnlessZero(c, &n.Bunched, func(c *paged.Coder, b *Bunched) { c.Ints(&b.Due, &b.Errors, &b.Hits, &b.Degraded) })
	paged.UnlessZero(c, &n.Privacy, func(c *paged.Coder, p *Privacy) {
		c.Ints(&p.Searched, &p.Unreadable, &p.Leaks, &p.Chances, &p.KeysChecked)
		for i := range p.Confirmed {
			paged.Int(c, &p.Confirmed[i])
			paged.Int(c, &p.Tested[i])
		}
	})
}

var sampleCodec = &paged.Codec[Sample]{
	Time: func(s *Sample) time.Duration { return s.At },
	Fields: func(c *paged.Coder, s *Sample) {
		c.String(&s.Signal)
		paged.Int(c, &s.At)
		paged.Int(c, &s.Took)
		c.Floats(&s.Value, &s.Of)
		paged.Map(c, &s.Parts, func(c *paged.Coder, total *float64) { c.Floats(total) })
		c.String(&s.Problem)
	},
}

var hotKeysCodec = &paged.Codec[HotKeys]{
	Time: func(h *HotKeys) time.Duration { return h.Span.From },
	Fields: func(c *paged.Coder, h *HotKeys) {
		paged.Int(c, &h.Span.From)
		paged.Int(c, &h.Span.To)
		for _, keys := range [...]*[]KeyCount{&h.Reads, &h.Misses, &h.Failures} {
			paged.Slice(c, keys, func(c *paged.Coder, k *KeyCount) {
				c.String(&k.Key)
				c.Ints(&k.Count)
			})
		}
	},
}

var usageCodec = &paged.Codec[Usage]{
	Time: func(u *Usage) time.Duration { return u.At },
	Fields: func(c *paged.Coder, u *Usage) {
		paged.Int(c, &u.At)
		paged.Int(c, &u.CPU)
		paged.Int(c, &u.Memory)
		paged.Int(c, &u.Worker)
	},
}

var readingsCodec = &paged.Codec[Readings]{
	Time: func(r *Readings) time.Duration { return r.At },
	Fields: func(c *paged.Coder, r *Readings) {
		paged.Int(c, &r.At)
		paged.Slice(c, &r.Databases, func(c *paged.Coder, d *DatabaseReading) {
			c.String(&d.Name)
			paged.Int(c, &d.Open)
			paged.Int(c, &d.Active)
			paged.Int(c, &d.Pool)
			c.Floats(&d.Queries, &d.QueryTime, &d.Connections.Busy, &d.Connections.Available, &d.Cores.Busy, &d.Cores.Available)
		})
		paged.Slice(c, &r.Caches, func(c *paged.Coder, cache *CacheReading) {
			c.String(&cache.Name)
			c.Bool(&cache.Replica)
			paged.Int(c, &cache.Threads)
			c.Floats(&cache.Busy, &cache.Commands, &cache.Hits, &cache.Misses, &cache.BytesOut, &cache.Bandwidth, &cache.Evictions)
			c.Ints(&cache.Entries, &cache.Memory, &cache.MaxMemory)
		})
		paged.Optional(c, &r.Servers, func(c *paged.Coder, s *ServersReading) {
			paged.Int(c, &s.Workers)
			paged.Int(c, &s.Cores)
			c.Floats(&s.Busy, &s.CoresBusy)
		})
	},
}
