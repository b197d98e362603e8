package engine

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// largestBatch bounds how long a batch's first reply waits for its last.
const largestBatch = 64

// batch is reads for one node, which one task sends and records together.
type batch struct {
	run     *execution
	node    int
	senders []*sender

	exchanges []target.Exchange
	outcomes  []*results.Outcome
}

// read reports whether the last of the reads failed on the way.
func (b *batch) read(to target.Batcher, now time.Duration) (failed bool) {
	r := b.run
	b.exchanges, b.outcomes = b.exchanges[:0], b.outcomes[:0]
	for _, s := range b.senders {
		b.exchanges = append(b.exchanges, target.Exchange{Request: &s.request, Reply: &s.reply})
		b.outcomes = append(b.outcomes, &s.outcome)
	}
	stalledBefore := r.stalls.total(now)
	to.DoBatch(b.node, b.exchanges)
	ended := r.clock.Now()
	stalled := r.stalls.total(ended) - stalledBefore
	for i, s := range b.senders {
		s.conclude(now, ended-b.exchanges[i].Early, stalled)
		key := r.written.Find(s.request.ID)
		s.judgeExistence(key)
		if key != nil {
			r.observe(key, s.request.Route, &s.reply, now, s.outcome.Ended)
		}
		failed = s.reply.Fate == results.Failed
	}
	r.recorder.Requests(b.outcomes)
	return failed
}

// answered reports whether the node replied to the batch, if only with an error, and how long that took.
func (b *batch) answered() (took time.Duration, ok bool) {
	last := b.senders[len(b.senders)-1]
	return last.outcome.Ended - last.outcome.Sent, last.reply.Fate == results.Answered || last.reply.Fate == results.Unexpected
}

func takeSender(r *execution, spare *[]*sender) *sender {
	last := len(*spare) - 1
	if last < 0 {
		return &sender{run: r}
	}
	s := (*spare)[last]
	*spare = (*spare)[:last]
	return s
}
