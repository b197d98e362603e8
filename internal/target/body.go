package target

import (
	"errors"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// ownBytes of headers, and as many of body, are every request's own. The rest comes from sharedBytes.
	ownBytes    = 16 << 10
	sharedBytes = 256 << 20
	// usualBody is the most that is pooled, and that may be uncompressed on every core at once.
	usualBody = 4 << 20
)

var errNoMemory = errors.New("too many large replies came at once; lower max_in_flight or the rate")

// room bounds the memory of all replies in flight. A limit on each would not: there are thousands.
type room struct {
	free atomic.Int64
	// A place in unpacking allows usualBody uncompressed bytes, and one in unpackingLarge largestBody.
	unpacking, unpackingLarge chan struct{}
}

func newRoom() *room {
	r := &room{unpacking: make(chan struct{}, 2*runtime.GOMAXPROCS(0)), unpackingLarge: make(chan struct{}, 1)}
	r.free.Store(sharedBytes)
	return r
}

var largeBuffers sync.Pool

// body holds one reply's body, and its part of the room, until release.
type body struct {
	room *room
	text []byte
	// dropped is set if the body was wanted, and there was no room for it.
	dropped bool

	own     []byte
	large   *[]byte
	charged int64
	place   chan struct{}
}

func (b *body) charge(n int) bool {
	if b.room.free.Add(-int64(n)) < 0 {
		b.room.free.Add(int64(n))
		return false
	}
	b.charged += int64(n)
	return true
}

// read takes the body to its end, even if it is not kept: only that shows whether the target
// is at fault. length is negative if it is not known.
func (b *body) read(from io.Reader, length int64, keep bool) error {
	if length > largestBody {
		return fasthttp.ErrBodyTooLarge
	}
	if b.own == nil {
		b.own = make([]byte, 0, 1<<10)
	}
	b.text = b.own
	for total := 0; ; {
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
		total += n
		if total > largestBody {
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

// grow makes a byte more room than is expected, in which to find the end.
func (b *body) grow(expected int) bool {
	if cap(b.text) < ownBytes && expected < ownBytes {
		b.own = make([]byte, 0, min(4*cap(b.text), ownBytes))
		b.text = append(b.own, b.text...)
		return true
	}
	size := min(max(2*cap(b.text), expected+1), largestBody+1)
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
		b.room.free.Add(size)
		b.charged, b.large = b.charged-size, nil
	}
}

// uncompressed is valid until release. It waits for its turn no longer than the request may take.
func (b *body) uncompressed(encoding []byte, deadline time.Time) ([]byte, error) {
	switch {
	case b.dropped:
		return nil, errNoMemory
	case len(b.text) == 0 || len(encoding) == 0 || string(encoding) == "identity":
		return b.text, nil
	}
	packed := fasthttp.AcquireResponse()
	defer fasthttp.ReleaseResponse(packed)
	packed.Header.SetContentEncodingBytes(encoding)
	packed.SetBodyRaw(b.text)
	if !b.enter(b.room.unpacking, deadline) {
		return nil, errNoMemory
	}
	plain, err := packed.BodyUncompressedWithLimit(usualBody)
	if !errors.Is(err, fasthttp.ErrBodyTooLarge) {
		return plain, err
	}
	b.leave()
	if !b.enter(b.room.unpackingLarge, deadline) {
		return nil, errNoMemory
	}
	return packed.BodyUncompressedWithLimit(largestBody)
}

func (b *body) enter(places chan struct{}, deadline time.Time) bool {
	select {
	case places <- struct{}{}:
	default:
		select {
		case places <- struct{}{}:
		case <-time.After(time.Until(deadline)):
			return false
		}
	}
	b.place = places
	return true
}

func (b *body) leave() {
	if b.place != nil {
		<-b.place
		b.place = nil
	}
}

func (b *body) release() {
	b.leave()
	if b.large != nil && cap(*b.large) <= usualBody {
		largeBuffers.Put(b.large)
	}
	if b.charged > 0 {
		b.room.free.Add(b.charged)
	}
	b.text, b.dropped, b.large, b.charged = nil, false, nil, 0
}
