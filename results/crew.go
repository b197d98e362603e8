package results

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	mostWorkers = 10_000
	// mostHeld bounds the cells, sightings, leaks and hot keys that wait for a flush.
	mostHeld     = 500_000
	mostCauses   = 1000
	mostWarnings = 200
	// mergedHotKeys is how many keys of each list are kept of the followers' sums.
	mergedHotKeys = 5 * hotKeysKept
	// rosterEvery is how often the workers' running totals are written out.
	rosterEvery = 10 * time.Second
)

// crew is the leader's view of its workers, and the sum of what they sent since the last flush.
type crew struct {
	mu       sync.Mutex
	plan     *Plan
	members  map[int]*member
	warnings map[string]bool
	held     held
	seconds  seconds
	// rosterAt is when the running totals are next due.
	rosterAt time.Duration
}

// member is one worker.
type member struct {
	index     int
	described bool
	// stated is what Recorder.Worker was last told, and written what the file last said.
	stated      Worker
	written     *Worker
	sent, bytes int64
	flushed     time.Duration
	end         *End
	refusal     string
	// usage is the latest that was not written out, with the peak of memory.
	usage *Usage
	// open has the requests since its last flush.
	open second

	// streamMu guards the rest, so that followers' lines are parsed side by side.
	streamMu   sync.Mutex
	unfinished []byte
	sum        checksum
	begun      bool
	err        error
}

// held is what waits for a flush.
type held struct {
	cells     map[cellID]Cell
	sightings map[sightingID]Sighting
	leaks     map[leakID]Leak
	// hot has the reads, misses and failures of each second.
	hot      map[time.Duration][3]map[string]int64
	hotKeys  int
	warnings []string
}

func newHeld() held {
	return held{
		cells: map[cellID]Cell{}, sightings: map[sightingID]Sighting{}, leaks: map[leakID]Leak{},
		hot: map[time.Duration][3]map[string]int64{},
	}
}

func newCrew(plan *Plan) *crew {
	return &crew{plan: plan, members: map[int]*member{}, warnings: map[string]bool{}, held: newHeld()}
}

func (c *crew) member(index int) *member {
	if c.members[index] == nil {
		c.members[index] = &member{index: index}
	}
	return c.members[index]
}

// repeats reports whether any worker has given the warning before.
func (c *crew) repeats(warning string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	said := c.warnings[warning]
	c.warnings[warning] = true
	return said
}

// take adds a record that the plan admits. Values and keys come redacted, with the same secrets.
func (c *crew) take(m *member, next record, redact func(string) string) error {
	h := &c.held
	if len(h.cells)+len(h.sightings)+len(h.leaks)+h.hotKeys >= mostHeld {
		return errors.New("more came within one second than the leader can hold")
	}
	switch {
	case next.Cell != nil:
		m.open.addCell(*next.Cell)
		if len(m.open.workloads[next.Cell.Workload].Causes) > mostCauses {
			return errors.New("they name more causes of failure than there are")
		}
		m.sent += next.Cell.Sent
		accumulate(h.cells, cellID{next.Cell.At, next.Cell.Workload}, *next.Cell, (*Cell).merge)
	case next.Sighting != nil:
		next.Sighting.LeaderLastSent = 0
		accumulate(h.sightings, next.Sighting.id(), *next.Sighting, (*Sighting).merge)
	case next.Leak != nil:
		accumulate(h.leaks, next.Leak.id(), *next.Leak, (*Leak).merge)
	case next.HotKeys != nil:
		h.addHotKeys(next.HotKeys)
	case next.Usage != nil:
		next.Usage.Worker = m.index
		if m.usage != nil {
			next.Usage.Memory = max(next.Usage.Memory, m.usage.Memory)
		}
		m.usage = next.Usage
	case next.Flushed != nil:
		m.flushed = max(m.flushed, *next.Flushed)
		c.seconds.add(m.flushed, m.open)
		m.open = second{}
	case next.End != nil:
		next.End.Stopped = redact(next.End.Stopped)
		m.end = next.End
	case next.Warning != "":
		if text := redact(next.Warning); !c.warnings[text] && len(c.warnings) < mostWarnings {
			c.warnings[text], h.warnings = true, append(h.warnings, text)
		}
	}
	return nil
}

func accumulate[ID comparable, T any](sums map[ID]T, id ID, part T, merge func(*T, T)) {
	if sum, seen := sums[id]; seen {
		merge(&sum, part)
		part = sum
	}
	sums[id] = part
}

func (h *held) addHotKeys(hot *HotKeys) {
	at := ((hot.Span.From + hot.Span.To) / 2).Truncate(time.Second)
	sums, seen := h.hot[at]
	if !seen {
		sums = [3]map[string]int64{{}, {}, {}}
		h.hot[at] = sums
		h.hotKeys++
	}
	for i, keys := range [][]KeyCount{hot.Reads, hot.Misses, hot.Failures} {
		for _, k := range keys {
			sums[i][k.Key] += k.Count
		}
		h.hotKeys += len(keys)
	}
}

func largestSums(sums map[string]int64) []KeyCount {
	var top []KeyCount
	for key, count := range sums {
		top = append(top, KeyCount{key, count})
	}
	slices.SortFunc(top, func(a, b KeyCount) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Key, b.Key)) })
	return top[:min(len(top), mergedHotKeys)]
}

// drain returns the followers' records, and turns the leader's own Recent into that of all workers.
func (c *crew) drain(now time.Duration, recent *Recent) []record {
	c.mu.Lock()
	h, records := c.held, c.roster(now >= c.rosterAt, nil)
	c.held = newHeld()
	if now >= c.rosterAt {
		c.rosterAt = now + rosterEvery
	}
	c.gather(now, recent)
	c.mu.Unlock()

	for _, warning := range h.warnings {
		records = append(records, record{Warning: warning})
	}
	for _, s := range slices.SortedFunc(maps.Values(h.sightings), compareSightings) {
		records = append(records, record{Sighting: &s})
	}
	for _, cell := range slices.SortedFunc(maps.Values(h.cells), compareCells) {
		records, recent.Cells = append(records, record{Cell: &cell}), append(recent.Cells, cell)
	}
	for _, leak := range slices.SortedFunc(maps.Values(h.leaks), compareLeaks) {
		records = append(records, record{Leak: &leak})
	}
	for _, at := range slices.Sorted(maps.Keys(h.hot)) {
		sums := h.hot[at]
		records = append(records, record{HotKeys: &HotKeys{Span{at, at + time.Second}, largestSums(sums[0]), largestSums(sums[1]), largestSums(sums[2])}})
	}
	return records
}

// close returns the last word on each worker.
func (c *crew) close(end *End) []record {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.roster(true, end)
}

// roster has the workers of which the file lacks something that a verdict needs, or
// with totals set, anything. Only a recorder that was told of workers is a leader's.
func (c *crew) roster(totals bool, end *End) []record {
	if len(c.members) == 0 {
		return nil
	}
	leader := c.member(0)
	leader.described, leader.sent, leader.flushed, leader.end = true, c.seconds.ownSent, c.seconds.ownFlushed, end
	var records []record
	for _, index := range slices.Sorted(maps.Keys(c.members)) {
		m := c.members[index]
		if totals && m.usage != nil {
			records, m.usage = append(records, record{Usage: m.usage}), nil
		}
		w, old := m.state(end), m.written
		if m.described && (old == nil || totals && w != *old || w.Problem != old.Problem || w.Finished != old.Finished || w.Uncertainty > old.Uncertainty) {
			records, m.written = append(records, record{Worker: &w}), &w
		}
	}
	return records
}

// state needs the leader's end to tell a follower that gave up from one that was told to stop.
func (m *member) state(leader *End) Worker {
	w := m.stated
	w.Index, w.Sent, w.Bytes, w.Reached, w.Finished = m.index, m.sent, max(w.Bytes, m.bytes), m.flushed, m.end != nil
	w.Problem = cmp.Or(m.refusal, w.Problem)
	if m.end != nil {
		w.Reached = m.end.At
		if leader != nil && (m.end.At < leader.At-longestWait || leader.Stopped == "" && m.end.At < leader.At) {
			w.Problem = cmp.Or(w.Problem, "it stopped early: "+cmp.Or(m.end.Stopped, "no reason was given"))
		}
	}
	return w
}
