package results

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// maxFollowerLine is far above a plan, the longest that a follower writes.
const maxFollowerLine = 1 << 20

// Absorb takes in the next piece of a follower's recording, which is on the leader's clock
// and may be cut anywhere. The next Flush writes it out, summed with the other followers'.
//
// A follower records only reads. After an error nothing more is taken from it, and
// the recording says so. Calls for one worker must come in order.
func (r *Recorder) Absorb(worker int, lines []byte) error {
	if worker < 1 || worker >= r.plan.Workers {
		return fmt.Errorf("a run on %d workers has no follower number %d", r.plan.Workers, worker)
	}
	c := r.workers
	c.mu.Lock()
	m := c.worker(worker)
	m.bytes += int64(len(lines))
	c.mu.Unlock()

	m.streamMu.Lock()
	defer m.streamMu.Unlock()
	for m.err == nil && len(lines) > 0 {
		line, rest, whole := bytes.Cut(lines, []byte("\n"))
		if len(m.unfinished)+len(line) > maxFollowerLine {
			m.err = errors.New("a line is over 1 MiB long")
			break
		}
		m.unfinished = append(m.unfinished, line...)
		if whole {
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

func (r *Recorder) absorbLine(m *workerState, line []byte) error {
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
	if err := r.plan.checkFromFollower(next); err != nil {
		return err
	}
	r.workers.mu.Lock()
	defer r.workers.mu.Unlock()
	return r.workers.add(m, next, r.redact)
}

// checkFromFollower says why a follower in this run cannot have written the record, or is nil. It adds to what record.plausible asks of any.
func (p *Plan) checkFromFollower(next record) error {
	kinds := 0
	for _, set := range []bool{
		next.Plan != nil, next.Cell != nil, next.Sighting != nil, next.Leak != nil, next.HotKeys != nil,
		next.Usage != nil, next.Warning != "", next.Flushed != nil, next.End != nil, next.Failed != nil,
	} {
		kinds += int(oneIf(set))
	}
	if kinds != 1 || next.Sample != nil || next.Step != nil || next.Write != nil || next.Audit != nil || next.Look != nil || next.Worker != nil ||
		next.Round != nil || next.ExtraReads != nil {
		return errors.New("a line is not one record of a kind that a follower may send")
	}
	fits, what := true, ""
	switch {
	case next.Plan != nil:
		fits, what = p.compatible(next.Plan), "the plan"
	case next.Cell != nil:
		fits, what = p.fitsCell(next.Cell), "a cell"
	case next.Sighting != nil:
		what, fits = "a sighting", slices.ContainsFunc(p.Reads, func(r ReadRoute) bool { return r.Name == next.Sighting.Route })
	case next.Leak != nil:
		l := next.Leak
		what, fits = "a leak", p.isReadWorkload(l.Workload) && l.Rule >= AnotherKey && l.Rule < len(p.Rules)
	case next.HotKeys != nil:
		h := next.HotKeys
		keys := slices.Concat(h.Reads, h.Misses, h.Failures)
		what, fits = "a list of hot keys", len(keys) <= 3*hotKeysKept &&
			!slices.ContainsFunc(keys, func(k KeyCount) bool { return !validCounts(k.Count) })
	case next.Failed != nil:
		what = "a failed request"
	case next.Usage != nil:
		what, fits = "its use of the machine", validTimes(next.Usage.At) && next.Usage.CPU >= 0
	case next.Flushed != nil:
		what, fits = "the time of a flush", validTimes(*next.Flushed)
	case next.End != nil:
		what, fits = "the end", next.End.Restored == 0 && len(next.End.Unrestored) == 0
	}
	if !fits || !next.plausible() {
		return errors.New(what + " does not fit this run")
	}
	return nil
}

// compatible reports whether the other plan's indexes and ticks mean the same.
func (p *Plan) compatible(other *Plan) bool {
	return other.Format == Format && other.Workers == p.Workers && other.Tick == p.Tick && len(other.Rules) == len(p.Rules) &&
		slices.EqualFunc(p.Workloads, other.Workloads, func(a, b Workload) bool { return a.Name == b.Name })
}

func (p *Plan) isReadWorkload(workload int) bool {
	return workload >= 0 && workload < len(p.Workloads) && !p.Workloads[workload].Writes
}

func (p *Plan) fitsCell(c *Cell) bool {
	if !p.isReadWorkload(c.Workload) || c.At < 0 || c.At > p.Duration+time.Minute || c.At != c.At.Truncate(p.Tick) {
		return false
	}
	for _, h := range []Histogram{c.Latency, c.Service, c.Lag} {
		var timed int64
		if err := h.each(func(_ int, n int64) { timed += n }); err != nil || timed > c.Sent {
			return false
		}
	}
	return c.Due == c.Sent+c.Dropped+c.Lost && c.Errors()+c.Hits+c.Degraded <= c.Sent
}

const (
	maxWorkers = 10_000
	// maxUnwritten bounds the cells, sightings, leaks and hot keys that wait for a flush.
	maxUnwritten = 500_000
	maxCauses    = 1000
	maxWarnings  = 200
	// mergedHotKeys is how many keys of each list are kept of the followers' sums.
	mergedHotKeys = 5 * hotKeysKept
	// totalsEvery is how often the workers' running totals are written out.
	totalsEvery = 10 * time.Second
)

// workerSet is the leader's view of all workers, and the sum of what the followers sent since the last flush.
type workerSet struct {
	mu        sync.Mutex
	plan      *Plan
	byIndex   map[int]*workerState
	warnings  map[string]bool
	unwritten unwritten
	seconds   secondQueue
	// totalsAt is when the running totals are next due.
	totalsAt time.Duration
}

// workerState is what the leader knows of one worker.
type workerState struct {
	index     int
	described bool
	// reported is the latest state passed to Recorder.Worker, and written the latest in the file.
	reported    Worker
	written     *Worker
	sent, bytes int64
	flushed     time.Duration
	end         *End
	refusal     string
	// usage is the latest that was not written out, with the peak of memory.
	usage *Usage
	// unflushed has the requests since its last flush.
	unflushed second

	// streamMu guards the rest, so that followers' lines are parsed side by side.
	streamMu   sync.Mutex
	unfinished []byte
	sum        checksum
	begun      bool
	err        error
}

// unwritten is the followers' records that wait for the leader's next flush.
type unwritten struct {
	cells     map[cellID]Cell
	sightings map[sightingID]Sighting
	leaks     map[leakID]Leak
	// hot has the reads, misses and failures of each second.
	hot      map[time.Duration][3]map[string]int64
	hotKeys  int
	warnings []string
	failed   failedList
}

func newUnwritten() unwritten {
	return unwritten{
		cells: map[cellID]Cell{}, sightings: map[sightingID]Sighting{}, leaks: map[leakID]Leak{},
		hot: map[time.Duration][3]map[string]int64{},
	}
}

func newWorkerSet(plan *Plan) *workerSet {
	return &workerSet{plan: plan, byIndex: map[int]*workerState{}, warnings: map[string]bool{}, unwritten: newUnwritten()}
}

func (c *workerSet) worker(index int) *workerState {
	if c.byIndex[index] == nil {
		c.byIndex[index] = &workerState{index: index}
	}
	return c.byIndex[index]
}

// alreadyWarned reports whether any worker has given the warning before.
func (c *workerSet) alreadyWarned(warning string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	said := c.warnings[warning]
	c.warnings[warning] = true
	return said
}

// add adds a record that has been checked. Values and keys come redacted, with the same secrets.
func (c *workerSet) add(m *workerState, next record, redact func(string) string) error {
	h := &c.unwritten
	if len(h.cells)+len(h.sightings)+len(h.leaks)+h.hotKeys >= maxUnwritten {
		return errors.New("more came within one second than the leader can hold")
	}
	switch {
	case next.Cell != nil:
		m.unflushed.addCell(*next.Cell)
		if len(m.unflushed.workloads[next.Cell.Workload].Causes) > maxCauses {
			return errors.New("they name more causes of failure than there are")
		}
		m.sent += next.Cell.Sent
		accumulate(h.cells, cellID{next.Cell.At, next.Cell.Workload}, *next.Cell, (*Cell).merge)
	case next.Sighting != nil:
		next.Sighting.LeaderLastSent = 0
		accumulate(h.sightings, next.Sighting.id(), *next.Sighting, (*Sighting).merge)
	case next.Leak != nil:
		accumulate(h.leaks, next.Leak.id(), *next.Leak, (*Leak).merge)
	case next.Failed != nil:
		f := *next.Failed
		f.URL, f.Outcome, f.Reply = redact(f.URL), redact(f.Outcome), redact(f.Reply)
		if f.plausible() {
			h.failed.add(f)
		}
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
		c.seconds.add(m.flushed, m.unflushed)
		m.unflushed = second{}
	case next.End != nil:
		next.End.Stopped = redact(next.End.Stopped)
		m.end = next.End
	case next.Warning != "":
		if text := redact(next.Warning); !c.warnings[text] && len(c.warnings) < maxWarnings {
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

func (h *unwritten) addHotKeys(hot *HotKeys) {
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
	return hottest(top, mergedHotKeys)
}

// drain returns the followers' records, and turns the leader's own Recent into that of all workers.
func (c *workerSet) drain(now time.Duration, recent *Recent) []record {
	c.mu.Lock()
	h, records := c.unwritten, c.workerRecords(now >= c.totalsAt, nil)
	c.unwritten = newUnwritten()
	if now >= c.totalsAt {
		c.totalsAt = now + totalsEvery
	}
	c.alignSeconds(now, recent)
	c.mu.Unlock()

	for _, warning := range h.warnings {
		records = append(records, record{Warning: warning})
	}
	for _, f := range h.failed {
		records = append(records, record{Failed: &f})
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

// close returns the final state of each worker.
func (c *workerSet) close(end *End) []record {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.workerRecords(true, end)
}

// workerRecords returns a record for each worker whose state has changed in a way that bears on a verdict,
// or with totals set, in any way. A follower's own recorder knows of no workers, and returns none.
func (c *workerSet) workerRecords(totals bool, end *End) []record {
	if len(c.byIndex) == 0 {
		return nil
	}
	leader := c.worker(0)
	leader.described, leader.sent, leader.flushed, leader.end = true, c.seconds.ownSent, c.seconds.ownFlushed, end
	var records []record
	for _, index := range slices.Sorted(maps.Keys(c.byIndex)) {
		m := c.byIndex[index]
		if totals && m.usage != nil {
			records, m.usage = append(records, record{Usage: m.usage}), nil
		}
		w, old := m.summary(end), m.written
		if m.described && (old == nil || totals && w != *old || w.Problem != old.Problem || w.Finished != old.Finished || w.Uncertainty > old.Uncertainty) {
			records, m.written = append(records, record{Worker: &w}), &w
		}
	}
	return records
}

// summary sums up the worker. It needs the leader's end to tell a follower that gave up from one that was told to stop.
func (m *workerState) summary(leader *End) Worker {
	w := m.reported
	w.Index, w.Sent, w.Bytes, w.Reached, w.Finished = m.index, m.sent, max(w.Bytes, m.bytes), m.flushed, m.end != nil
	w.Problem = cmp.Or(m.refusal, w.Problem)
	if m.end != nil {
		w.Reached = m.end.At
		if leader != nil && (m.end.At < leader.At-maxWait || leader.Stopped == "" && m.end.At < leader.At) {
			w.Problem = cmp.Or(w.Problem, "it stopped early: "+cmp.Or(m.end.Stopped, "no reason was given"))
		}
	}
	return w
}
