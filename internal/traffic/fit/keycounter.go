package fit

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
)

// maxKeyLength bounds the memory that one key takes. Longer ones are still told apart, by their hash.
const maxKeyLength = 512

// key is a key that keyCounter follows.
type key struct {
	id string
	// weight is how many keys it stands for.
	weight        int64
	found, absent int64
	// ordinary is found, less the reads of surges and scans.
	ordinary float64
	// interval is that of its latest read; series, for a busy key only, counts its reads in each.
	interval int
	series   []float64
	// place is where it is in the LRU stack, and rank where it is by popularity, both from 1.
	place, rank int
}

// keyCounter is the second pass. It follows every busy key, and a sample of the others chosen by
// hash. Sampling the busy ones too would let the luck of one key decide every figure.
type keyCounter struct {
	survey   *survey
	timeline timeline
	sampling int64
	byHash   map[uint64]*key
	keys     []*key
	// all, found and absent count the reads in each interval.
	all, found, absent []float64
	stack              *lruStack
	runs               *runFinder
}

func newKeyCounter(s *survey, tracked int) *keyCounter {
	s.closeChunk(maxBusy)
	t := newTimeline(s.last)
	return &keyCounter{
		survey: s, timeline: t, sampling: max(1, int64(math.Ceil(s.distinct()/float64(tracked)))),
		byHash: map[uint64]*key{}, all: t.series(), found: t.series(), absent: t.series(),
		stack: newLRUStack(), runs: newRunFinder(),
	}
}

func (c *keyCounter) add(r read) {
	interval := c.timeline.index(r.at)
	c.all[interval]++
	if len(r.id) == 0 {
		return
	}
	hash := xxhash.Sum64(r.id)
	k := c.follow(hash, r.id)
	if r.absent {
		c.absent[interval]++
		if k != nil {
			k.absent++
		}
		return
	}
	c.found[interval]++
	c.runs.add(r, c.survey.share(hash))
	if k == nil {
		return
	}
	k.found++
	k.ordinary++
	k.interval = interval
	if k.series != nil {
		k.series[interval]++
	}
	c.stack.touch(k)
}

// follow returns nil for a key that is outside the sample.
func (c *keyCounter) follow(hash uint64, id []byte) *key {
	if k := c.byHash[hash]; k != nil {
		return k
	}
	_, busy := c.survey.busy[hash]
	if !busy && int64(hash>>32)%c.sampling != 0 {
		return nil
	}
	k := &key{id: string(id[:min(len(id), maxKeyLength)]), weight: c.sampling}
	if busy {
		k.weight, k.series = 1, c.timeline.series()
	}
	c.byHash[hash], c.keys = k, append(c.keys, k)
	return k
}

const (
	sketchSize = 1 << 22
	// A key is busy if it has busyReads among chunkReads consecutive reads, however rare it is otherwise.
	chunkReads = 8192
	busyReads  = 4
	maxBusy    = 2000
)

// survey is the first pass: it finds what the second needs to know in advance, in fixed memory.
type survey struct {
	keyed int64
	last  time.Duration
	// sketch counts reads by a few bits of the key's hash, so it never counts too few.
	sketch []uint32
	filled int
	// chunk counts the latest reads, and busy has each busy key's highest count in a chunk.
	chunk, busy map[uint64]int
}

func newSurvey() *survey {
	return &survey{sketch: make([]uint32, sketchSize), chunk: map[uint64]int{}, busy: map[uint64]int{}}
}

func (s *survey) add(r read) {
	s.last = r.at
	if len(r.id) == 0 {
		return
	}
	hash := xxhash.Sum64(r.id)
	s.sketch[hash%sketchSize]++
	if s.sketch[hash%sketchSize] == 1 {
		s.filled++
	}
	s.chunk[hash]++
	s.keyed++
	if s.keyed%chunkReads == 0 {
		s.closeChunk(2 * maxBusy)
	}
}

// closeChunk keeps only the busiest keys once there are more than limit.
func (s *survey) closeChunk(limit int) {
	for hash, count := range s.chunk {
		if count >= busyReads {
			s.busy[hash] = max(s.busy[hash], count)
		}
	}
	clear(s.chunk)
	if len(s.busy) <= limit {
		return
	}
	hashes := slices.SortedFunc(maps.Keys(s.busy), func(a, b uint64) int {
		return cmp.Or(cmp.Compare(s.busy[b], s.busy[a]), cmp.Compare(a, b))
	})
	for _, hash := range hashes[maxBusy:] {
		delete(s.busy, hash)
	}
}

// share is at least the key's share of all reads.
func (s *survey) share(hash uint64) float64 {
	return float64(s.sketch[hash%sketchSize]) / float64(s.keyed)
}

// distinct estimates the number of keys by linear counting.
func (s *survey) distinct() float64 {
	return min(float64(s.keyed), -sketchSize*math.Log1p(-float64(s.filled)/sketchSize))
}

// read is what the analysis needs of a logged request. Its id is empty if it has no key.
type read struct {
	at     time.Duration
	id     []byte
	absent bool
}

// spool keeps the reads on disk for a second pass, since a log may be a pipe or still growing.
type spool struct {
	file   *os.File
	writer *bufio.Writer
	count  int64
}

const spoolHeader = 13

func newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "cachedrill-fit-")
	if err != nil {
		return nil, spoolError(err)
	}
	// Where an open file can be removed, even a killed process leaves nothing behind.
	_ = os.Remove(file.Name())
	return &spool{file: file, writer: bufio.NewWriterSize(file, 1<<16)}, nil
}

func spoolError(err error) error {
	return fmt.Errorf("cannot keep a temporary file: %w; set TMPDIR to a folder with room for the log's keys", err)
}

// add leaves a failed write for each to report.
func (s *spool) add(r read) {
	record := binary.LittleEndian.AppendUint64(s.writer.AvailableBuffer(), uint64(r.at))
	record = append(binary.LittleEndian.AppendUint32(record, uint32(len(r.id))), 0)
	if r.absent {
		record[spoolHeader-1] = 1
	}
	_, _ = s.writer.Write(append(record, r.id...))
	s.count++
}

func (s *spool) each(visit func(index int64, r read)) error {
	if err := s.writer.Flush(); err != nil {
		return spoolError(err)
	}
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return spoolError(err)
	}
	records := bufio.NewReaderSize(s.file, 1<<16)
	header := make([]byte, spoolHeader)
	var id []byte
	for index := range s.count {
		if _, err := io.ReadFull(records, header); err != nil {
			return spoolError(err)
		}
		size := int(binary.LittleEndian.Uint32(header[8:]))
		id = slices.Grow(id[:0], size)[:size]
		if _, err := io.ReadFull(records, id); err != nil {
			return spoolError(err)
		}
		visit(index, read{time.Duration(binary.LittleEndian.Uint64(header)), id, header[spoolHeader-1] == 1})
	}
	return nil
}

func (s *spool) discard() {
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}
