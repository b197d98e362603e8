package httptarget

import (
	"errors"
	"io"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/target"
)

const (
	// Every request may use ownBytes for headers, and as many for its body. Anything more is charged to a budget of sharedBytes.
	ownBytes    = 16 << 10
	sharedBytes = 256 << 20
	// maxPooledBody is the most that is pooled, and that may be uncompressed on every core at once.
	maxPooledBody = 4 << 20
	// The table of known bodies has ample room for 100,000 pages, and takes 3 MB beside what was read from them.
	knownBodies, knownBodyBytes = 1 << 18, 16 << 20
)

var errNoMemory = errors.New("too many large replies came at once; lower max_in_flight or the rate")

// memoryBudget bounds the memory of all replies in flight. A limit on each would not: there are thousands.
type memoryBudget struct {
	free atomic.Int64
	// A slot in unpacking allows maxPooledBody uncompressed bytes, and one in unpackingLarge maxBody.
	unpacking, unpackingLarge chan struct{}
	// bodies has what was read from earlier replies.
	bodies *target.BodyTable
}

func newMemoryBudget() *memoryBudget {
	r := &memoryBudget{unpacking: make(chan struct{}, 2*runtime.GOMAXPROCS(0)), unpackingLarge: make(chan struct{}, 1)}
	r.free.Store(sharedBytes)
	r.bodies = target.NewBodyTable(knownBodies, knownBodyBytes)
	return r
}

var largeBuffers sync.Pool

// body holds one reply's body, and its part of the budget, until release.
type body struct {
	budget *memoryBudget
	text   []byte
	// size is how many bytes came, whether or not they were kept.
	size int
	// dropped is set if the body was wanted, and the budget had no memory for it.
	dropped bool
	memo    target.Memo
	// encoding is set for Unpack.
	encoding []byte

	own      []byte
	large    *[]byte
	charged  int64
	slot     chan struct{}
	inflater *inflater
}

func (b *body) charge(n int) bool {
	if b.budget.free.Add(-int64(n)) < 0 {
		b.budget.free.Add(int64(n))
		return false
	}
	b.charged += int64(n)
	return true
}

// read takes the body to its end, even if it is not kept: only that shows whether the target
// is at fault. length is negative if it is not known.
func (b *body) read(from io.Reader, length int64, keep bool) error {
	if length > maxBody {
		return fasthttp.ErrBodyTooLarge
	}
	if b.own == nil {
		b.own = make([]byte, 0, 1<<10)
	}
	b.text = b.own
	for {
		switch {
		case len(b.text) < cap(b.text):
		case (keep || cap(b.text) < ownBytes) && b.grow(int(length)):
		default:
			b.dropped, keep = b.dropped || keep, false
			b.dropText()
			if cap(b.own) < ownBytes {
				b.own = make([]byte, 0, ownBytes)
			}
			b.text = b.own
		}
		if !keep {
			length = -1
		}
		n, err := from.Read(b.text[len(b.text):cap(b.text)])
		b.text = b.text[:len(b.text)+n]
		b.size += n
		if b.size > maxBody {
			return fasthttp.ErrBodyTooLarge
		}
		if err != nil && !keep {
			b.text = nil
		}
		if err == io.EOF { // one that wraps it is a body cut short
			return nil
		} else if err != nil {
			return err
		}
	}
}

// borrow takes a whole body where it lies. The caller leaves it there until release.
func (b *body) borrow(text []byte) { b.text, b.size = text, len(text) }

// write is read for a body that is handed over in pieces.
func (b *body) write(piece []byte, length int64, keep bool) error {
	b.size += len(piece)
	if length > maxBody || b.size > maxBody {
		return fasthttp.ErrBodyTooLarge
	}
	if !keep || b.dropped {
		return nil
	}
	if b.text == nil {
		b.text = b.own
	}
	for cap(b.text) < b.size {
		if !b.grow(max(int(length), b.size)) {
			b.dropped = true
			b.dropText()
			return nil
		}
	}
	b.text = append(b.text, piece...)
	return nil
}

// grow makes the buffer one byte larger than the body is expected to be, so that the read which finds its end needs no more.
func (b *body) grow(expected int) bool {
	if cap(b.text) < ownBytes && expected < ownBytes {
		b.own = make([]byte, 0, min(max(4*cap(b.text), expected+1), ownBytes))
		b.text = append(b.own, b.text...)
		return true
	}
	size := min(max(2*cap(b.text), expected+1), maxBody+1)
	next, _ := largeBuffers.Get().(*[]byte)
	if next == nil || cap(*next) < size || !b.charge(cap(*next)) {
		if !b.charge(size) {
			return false
		}
		next = new(make([]byte, 0, size))
	}
	text := append(*next, b.text...)
	b.dropText()
	b.text, b.large = text, next
	return true
}

func (b *body) dropText() {
	b.text = nil
	if b.large != nil {
		size := int64(cap(*b.large))
		b.budget.free.Add(size)
		b.charged, b.large = b.charged-size, nil
	}
}

func (b *body) release() {
	b.releaseUnpacked()
	b.encoding = nil
	if b.large != nil && cap(*b.large) <= maxPooledBody {
		largeBuffers.Put(b.large)
	}
	if b.charged > 0 {
		b.budget.free.Add(b.charged)
	}
	b.text, b.size, b.dropped, b.large, b.charged = nil, 0, false, nil, 0
}
