package results

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/paged"
)

// maxLine is far above the largest record, a plan or an end that lists every written key.
const maxLine = 64 << 20

// record is one line of a recording file. Exactly one field is set, besides Checksum. Cells and
// sightings may come in parts, which the reader merges, so that the recorder can
// write out all it knows every second and a killed run loses only the last one.
type record struct {
	Plan       *Plan          `json:"plan,omitempty"`
	Cell       *Cell          `json:"cell,omitempty"`
	Sample     *Sample        `json:"sample,omitempty"`
	Step       *Step          `json:"step,omitempty"`
	Write      *Write         `json:"write,omitempty"`
	Sighting   *Sighting      `json:"sighting,omitempty"`
	Audit      *Audit         `json:"audit,omitempty"`
	Look       *Look          `json:"look,omitempty"`
	Round      *Round         `json:"round,omitempty"`
	ExtraReads *ExtraReads    `json:"extra_reads,omitempty"`
	Leak       *Leak          `json:"leak,omitempty"`
	Failed     *FailedRequest `json:"failed_request,omitempty"`
	HotKeys    *HotKeys       `json:"hot_keys,omitempty"`
	Usage      *Usage         `json:"usage,omitempty"`
	Readings   *Readings      `json:"readings,omitempty"`
	Trace      Trace          `json:"trace,omitempty"`
	EntryKind  *EntryKind     `json:"entry_kind,omitempty"`
	Worker     *Worker        `json:"worker,omitempty"`
	Warning    string         `json:"warning,omitempty"`
	End        *End           `json:"end,omitempty"`
	// Flushed closes each flush of a run on many workers, so that the leader can line up their seconds.
	Flushed *time.Duration `json:"flushed,omitempty"`
	// Checksum closes the line that has End. See checksum.
	Checksum *uint32 `json:"crc32,omitempty"`
}

// Read reads a recording file. A last line that is cut short, as after a kill, is left out.
func Read(r io.Reader) (*Recording, error) { return read(r, nil) }

// Stream is Read in memory that does not grow with the length of the run. It moves what is recorded tick by tick to a
// nameless file in os.TempDir, which goes when the recording does. If there is no room for that, it stays in memory.
func Stream(r io.Reader) (*Recording, error) { return read(r, &paged.Store{}) }

func read(r io.Reader, store *paged.Store) (*Recording, error) {
	history, err := newHistoryBuilder(r)
	if err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLine)
	lines.Split(wholeLines)
	b := builder{lists: newListBuilder(store), history: history}
	var sum checksum
	for number := 1; lines.Scan(); number++ {
		var next record
		err := json.Unmarshal(lines.Bytes(), &next)
		if err == nil {
			err = b.add(next)
		}
		if err == nil {
			err = sum.verify(lines.Bytes(), next.Checksum)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	if b.recording == nil {
		return nil, errors.New("the recording is empty")
	}
	recording := b.finish()
	if err := recording.CellList().Err(); err != nil {
		return nil, err
	}
	return recording, nil
}

func wholeLines(data []byte, _ bool) (advance int, line []byte, err error) {
	if line, _, found := bytes.Cut(data, []byte("\n")); found {
		return len(line) + 1, line, nil
	}
	return 0, nil, nil
}

type cellID struct {
	at       time.Duration
	workload int
}

// builder merges records into a Recording. Its maps hold indexes into the recording's lists.
type builder struct {
	recording  *Recording
	lists      *listBuilder
	steps      map[string]int
	history    *historyBuilder
	leaks      map[leakID]int
	workers    map[int]int
	extraReads map[extraReadsID]int
}

func (b *builder) add(next record) error {
	if !next.plausible() {
		return errImplausible
	}
	if b.recording == nil {
		return b.begin(next.Plan)
	}
	r := b.recording
	switch {
	case next.Cell != nil:
		return b.addCell(next.Cell)
	case next.Sample != nil:
		b.lists.addSample(next.Sample)
	case next.Step != nil:
		upsert(&r.Steps, b.steps, next.Step.Name, *next.Step, replace)
	case next.Write != nil:
		b.history.add(r, next)
		return b.checkWorkload(next.Write.Workload)
	case next.Sighting != nil, next.Round != nil, next.Audit != nil:
		b.history.add(r, next)
	case next.Look != nil:
		r.Looks = append(r.Looks, *next.Look)
	case next.ExtraReads != nil:
		upsert(&r.ExtraReads, b.extraReads, extraReadsID{next.ExtraReads.At, next.ExtraReads.Route}, *next.ExtraReads, (*ExtraReads).merge)
	case next.Leak != nil:
		return b.addLeak(*next.Leak)
	case next.Failed != nil:
		(*failedList)(&r.FailedRequests).add(*next.Failed)
	case next.HotKeys != nil:
		b.lists.hotKeys.Add(next.HotKeys)
	case next.Usage != nil:
		b.lists.usage.Add(next.Usage)
	case next.Readings != nil:
		b.lists.readings.Add(next.Readings)
	case next.Trace != nil:
		r.Traces = append(r.Traces, next.Trace)
		return next.Trace.each(func(TracedRead) {})
	case next.EntryKind != nil:
		r.EntryKinds = append(r.EntryKinds, *next.EntryKind)
	case next.Worker != nil:
		upsert(&r.Workers, b.workers, next.Worker.Index, *next.Worker, replace)
	case next.Warning != "":
		r.Warnings = append(r.Warnings, next.Warning)
	case next.End != nil:
		r.End = next.End
	case next.Plan != nil:
		return errors.New("a second plan begins here; keep one run in a file")
	}
	return nil
}

func (b *builder) begin(plan *Plan) error {
	switch {
	case plan == nil:
		return errors.New("this is not a cachedrill recording: it does not begin with a plan")
	case plan.Format > Format:
		return fmt.Errorf("the recording has format %d and this cachedrill reads up to %d; upgrade cachedrill", plan.Format, Format)
	case plan.Format < 1 || plan.Tick <= 0 || plan.Duration <= 0:
		return errors.New("the recording's plan lacks its format, tick or duration")
	case plan.Workers < 0 || plan.Workers > maxWorkers:
		return fmt.Errorf("the recording's plan has %d workers, and a run has at most %d", plan.Workers, maxWorkers)
	}
	*b = builder{
		recording:  &Recording{Plan: *plan, Samples: map[string][]Sample{}},
		lists:      b.lists,
		steps:      map[string]int{},
		history:    b.history,
		leaks:      map[leakID]int{},
		workers:    map[int]int{},
		extraReads: map[extraReadsID]int{},
	}
	return nil
}

func (b *builder) checkWorkload(index int) error {
	if index < 0 || index >= len(b.recording.Plan.Workloads) {
		return fmt.Errorf("the plan has no workload number %d", index)
	}
	return nil
}

func (b *builder) addCell(cell *Cell) error {
	ignore := func(int, int64) {}
	err := errors.Join(b.checkWorkload(cell.Workload), cell.Latency.each(ignore), cell.Service.each(ignore), cell.Lag.each(ignore))
	if err != nil {
		return err
	}
	b.lists.cells.Add(cell)
	return nil
}

func (b *builder) finish() *Recording {
	r := b.recording
	b.lists.finish(r)
	slices.SortFunc(r.Writes, func(x, y Write) int { return x.Number - y.Number })
	slices.SortStableFunc(r.Looks, func(x, y Look) int { return cmp.Compare(x.At, y.At) })
	slices.SortStableFunc(r.Rounds, func(x, y Round) int { return cmp.Compare(x.Sent, y.Sent) })
	slices.SortStableFunc(r.ExtraReads, func(x, y ExtraReads) int { return cmp.Compare(x.At, y.At) })
	if r.Plan.Workers > 0 {
		r.mergeWorkers()
	}
	return r
}

func upsert[ID comparable, T any](list *[]T, index map[ID]int, id ID, item T, merge func(*T, T)) {
	if at, seen := index[id]; seen {
		merge(&(*list)[at], item)
		return
	}
	index[id] = len(*list)
	*list = append(*list, item)
}

func replace[T any](old *T, latest T) { *old = latest }

const checksumKey = `,"crc32":`

var errChanged = errors.New("the recording was damaged or edited after the run, so no verdict can rest on it; use an untouched copy, or run again")

// checksum covers a recording up to the last key of its last line. Without it a lost
// line would look like a tick in which nothing was due, and could turn a failure into a pass.
// It leaves out line ends, which version control may convert.
type checksum struct {
	crc    uint32
	closed bool
}

func (c *checksum) add(text []byte) {
	c.crc = crc32.Update(c.crc, crc32.IEEETable, bytes.TrimRight(text, "\r\n"))
}

// addWritten takes in the line that runs from start to the end of lines. To the recording's last line it appends the sum.
func (c *checksum) addWritten(lines *bytes.Buffer, start int, last bool) {
	if !last {
		c.add(lines.Bytes()[start:])
		return
	}
	lines.Truncate(lines.Len() - len("}\n"))
	c.add(lines.Bytes()[start:])
	fmt.Fprintf(lines, "%s%d}\n", checksumKey, c.crc)
}

// verify takes in a line that was read, with the sum that it states, if any.
func (c *checksum) verify(line []byte, stated *uint32) error {
	if c.closed {
		return errChanged
	}
	if stated == nil {
		c.add(line)
		return nil
	}
	c.add(line[:max(0, bytes.LastIndex(line, []byte(checksumKey)))])
	c.closed = true
	if c.crc != *stated {
		return errChanged
	}
	return nil
}

const (
	// maxRunTime is beyond the longest run that a profile can ask for.
	maxRunTime = 31 * 24 * time.Hour
	// maxTime is beyond any run, and leaves room to add two times.
	maxTime = 10 * 365 * 24 * time.Hour
	// maxCount keeps sums from overflowing.
	maxCount = 1 << 40
)

var errImplausible = errors.New("it has a time or a count that no run can have; use an untouched copy of the recording, or run again")

// plausible keeps out figures that would overflow a sum, or size a table beyond memory.
// The checksum does not: a killed run's recording has none.
func (r record) plausible() bool {
	return ifSet(r.Plan, (*Plan).plausible) && ifSet(r.Cell, (*Cell).plausible) &&
		ifSet(r.Round, (*Round).plausible) && ifSet(r.ExtraReads, (*ExtraReads).plausible) && ifSet(r.Failed, (*FailedRequest).plausible) &&
		ifSet(r.Readings, (*Readings).plausible) && ifSet(r.EntryKind, (*EntryKind).plausible) &&
		ifSet(r.Sample, func(s *Sample) bool { return inRun(s.At, s.Took) }) &&
		ifSet(r.Step, func(s *Step) bool {
			return inRun(s.Began, s.Lag, s.ConfirmedAt, s.UndoneAt, s.RecoveredAt, s.EndedEarlyAt)
		}) &&
		ifSet(r.Write, func(w *Write) bool { return inRun(w.Due, w.Sent, w.Ended, w.Lag) }) &&
		ifSet(r.Sighting, func(s *Sighting) bool {
			return validCounts(s.Count, s.Hits, s.Misses) && s.Timings.plausible() &&
				validTimes(s.FirstSent, s.FirstEnd, s.LastSent, s.LeaderLastSent, s.Replaced, s.Resumed, s.LastMissSent, s.LastMissEnd)
		}) &&
		ifSet(r.Leak, func(l *Leak) bool {
			return validCounts(l.Count, l.Shared, l.Count-l.Shared, l.Hits, l.Misses, l.InHeaders) && validTimes(l.First, l.Last)
		}) &&
		ifSet(r.HotKeys, func(h *HotKeys) bool { return inRun(h.Span.From, h.Span.To) }) &&
		ifSet(r.Worker, func(w *Worker) bool { return validTimes(w.Uncertainty, w.StartedLate, w.Reached) }) &&
		ifSet(r.End, func(e *End) bool { return inRun(e.At) })
}

// ifSet is true of a nil field, and otherwise tests it.
func ifSet[T any](field *T, holds func(*T) bool) bool { return field == nil || holds(field) }

func inRun(times ...time.Duration) bool {
	return slices.Min(times) >= -maxRunTime && slices.Max(times) <= maxRunTime
}

func (p *Plan) plausible() bool {
	return inRun(p.Duration) && p.Tick <= time.Hour && (p.Tick <= 0 || p.Tick >= time.Millisecond) && len(p.Rules) <= MostRules &&
		!slices.ContainsFunc(p.Workloads, func(w Workload) bool {
			return !validTimes(w.Span.From, w.Span.To, w.Every) || w.Times < 0 || w.Times > maxRepetitions
		}) &&
		!slices.ContainsFunc(p.Steps, func(s PlannedStep) bool { return !validTimes(s.Span.From, s.Span.To, s.Recover, s.Lag) }) &&
		!slices.ContainsFunc(p.Signals, func(s Signal) bool { return !validTimes(s.Resolution) })
}

func validCounts(counts ...int64) bool {
	return slices.Min(counts) >= 0 && slices.Max(counts) <= maxCount
}

func validTimes(times ...time.Duration) bool {
	return slices.Min(times) >= -maxTime && slices.Max(times) <= maxTime
}
