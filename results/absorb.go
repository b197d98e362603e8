package results

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// longestFollowerLine is far above a plan, the longest that a follower writes.
	longestFollowerLine = 1 << 20
	// mostInCell keeps sums from overflowing.
	mostInCell = 1 << 40
	// furthestTime is beyond any run, and leaves room to add two times.
	furthestTime = 10 * 365 * 24 * time.Hour
)

// Absorb takes in the next piece of a follower's recording, which is on the leader's clock
// and may be cut anywhere. The next Flush writes it out, summed with the other followers'.
//
// A follower records only reads. After an error nothing more is taken from it, and
// the recording says so. Calls for one worker must come in order.
func (r *Recorder) Absorb(worker int, lines []byte) error {
	if worker < 1 || worker >= r.plan.Workers {
		return fmt.Errorf("a run on %d workers has no follower number %d", r.plan.Workers, worker)
	}
	c := r.crew
	c.mu.Lock()
	m := c.member(worker)
	m.bytes += int64(len(lines))
	c.mu.Unlock()

	m.streamMu.Lock()
	defer m.streamMu.Unlock()
	for m.err == nil && len(lines) > 0 {
		line, rest, whole := bytes.Cut(lines, []byte("\n"))
		if len(m.unfinished)+len(line) > longestFollowerLine {
			m.err = errors.New("a line is over 1 MiB long")
		} else if m.unfinished = append(m.unfinished, line...); whole {
			m.err = r.absorbLine(m, m.unfinished)
			m.unfinished = m.unfinished[:0]
		}
		lines = rest
	}
	if m.err == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	m.refusal = r.redact("its records were refused: " + m.err.Error())
	return fmt.Errorf("worker %d: %s", worker, m.refusal)
}

func (r *Recorder) absorbLine(m *member, line []byte) error {
	var next record
	if err := json.Unmarshal(line, &next); err != nil {
		return err
	}
	if m.sum.verify(line, next.Checksum) != nil || (next.End != nil) != (next.Checksum != nil) {
		return errors.New("some were lost, repeated or changed on the way")
	}
	if m.begun == (next.Plan != nil) {
		return errors.New("they must begin with a plan, and have only one")
	}
	m.begun = true
	if err := r.plan.admits(next); err != nil {
		return err
	}
	r.crew.mu.Lock()
	defer r.crew.mu.Unlock()
	return r.crew.take(m, next, r.redact)
}

// admits says why a follower in this run cannot have written the record.
func (p *Plan) admits(next record) error {
	kinds := 0
	for _, set := range []bool{
		next.Plan != nil, next.Cell != nil, next.Sighting != nil, next.Leak != nil, next.HotKeys != nil,
		next.Usage != nil, next.Warning != "", next.Flushed != nil, next.End != nil,
	} {
		kinds += int(one(set))
	}
	if kinds != 1 || next.Sample != nil || next.Step != nil || next.Write != nil || next.Audit != nil || next.Look != nil || next.Worker != nil {
		return errors.New("a line is not one record of a kind that a follower may send")
	}
	fits, what := true, ""
	switch {
	case next.Plan != nil:
		fits, what = p.sharedWith(next.Plan), "the plan"
	case next.Cell != nil:
		fits, what = p.admitsCell(next.Cell), "a cell"
	case next.Sighting != nil:
		s := next.Sighting
		what, fits = "a sighting", slices.ContainsFunc(p.Reads, func(r ReadRoute) bool { return r.Name == s.Route }) &&
			countable(s.Count, s.Hits, s.Misses) && datable(s.FirstSent, s.FirstEnd, s.LastSent, s.Replaced, s.Resumed, s.LastMissSent, s.LastMissEnd)
	case next.Leak != nil:
		l := next.Leak
		what, fits = "a leak", p.readsWith(l.Workload) && l.Rule >= 0 && l.Rule < len(p.Rules) &&
			countable(l.Count, l.Hits, l.Misses, l.InHeaders) && datable(l.First, l.Last)
	case next.HotKeys != nil:
		h := next.HotKeys
		keys := slices.Concat(h.Reads, h.Misses, h.Failures)
		what, fits = "a list of hot keys", datable(h.Span.From, h.Span.To) && len(keys) <= 3*hotKeysKept &&
			!slices.ContainsFunc(keys, func(k KeyCount) bool { return !countable(k.Count) })
	case next.Usage != nil:
		what, fits = "its use of the machine", datable(next.Usage.At) && next.Usage.CPU >= 0
	case next.Flushed != nil:
		what, fits = "the time of a flush", datable(*next.Flushed)
	case next.End != nil:
		what, fits = "the end", datable(next.End.At) && next.End.Restored == 0 && len(next.End.Unrestored) == 0
	}
	if !fits || !next.plausible() {
		return errors.New(what + " does not fit this run")
	}
	return nil
}

// sharedWith reports whether the other plan's indexes and ticks mean the same.
func (p *Plan) sharedWith(other *Plan) bool {
	return other.Format == Format && other.Workers == p.Workers && other.Tick == p.Tick && len(other.Rules) == len(p.Rules) &&
		slices.EqualFunc(p.Workloads, other.Workloads, func(a, b Workload) bool { return a.Name == b.Name })
}

func (p *Plan) readsWith(workload int) bool {
	return workload >= 0 && workload < len(p.Workloads) && !p.Workloads[workload].Writes
}

func (p *Plan) admitsCell(c *Cell) bool {
	if !p.readsWith(c.Workload) || c.At < 0 || c.At > p.Duration+time.Minute || c.At != c.At.Truncate(p.Tick) {
		return false
	}
	for _, h := range []Histogram{c.Latency, c.Service, c.Lag} {
		var timed int64
		if err := h.each(func(_ int, n int64) { timed += n }); err != nil || timed > c.Sent || !datable(h.Max) {
			return false
		}
	}
	return c.plausible() &&
		c.Due == c.Sent+c.Dropped+c.Lost && c.Errors()+c.Hits+c.Degraded <= c.Sent
}

func countable(counts ...int64) bool {
	return slices.Min(counts) >= 0 && slices.Max(counts) <= mostInCell
}

func datable(times ...time.Duration) bool {
	return slices.Min(times) >= -furthestTime && slices.Max(times) <= furthestTime
}
