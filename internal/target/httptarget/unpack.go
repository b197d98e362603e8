package httptarget

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/valyala/fasthttp"
)

// maxQuickBody is the most that is unpacked without waiting for a slot.
const maxQuickBody = 256 << 10

// maxEncodings bounds the work for a body that was compressed again and again.
const maxEncodings = 4

var errTooManyEncodings = fmt.Errorf("it is compressed over %d times", maxEncodings)

// appendEncoding joins the lines of a Content-Encoding into one list.
func appendEncoding(list, line []byte) []byte {
	if len(list) > 0 {
		list = append(list, ',')
	}
	return append(list, line...)
}

func isCompressed(encoding []byte) bool {
	return len(encoding) > 0 && !bytes.EqualFold(encoding, []byte("identity"))
}

func isGzip(encoding []byte) bool {
	return bytes.EqualFold(encoding, []byte("gzip")) || bytes.EqualFold(encoding, []byte("x-gzip"))
}

// isRawDeflate is true of a body that lacks the two bytes of zlib's header, as some servers send it.
func isRawDeflate(encoding, packed []byte) bool {
	hasHeader := len(packed) >= 2 && packed[0]&0x8f == 8 && binary.BigEndian.Uint16(packed)%31 == 0
	return !hasHeader && bytes.EqualFold(encoding, []byte("deflate"))
}

// uncompressed is valid until release. It waits for its turn no longer than the deadline, if there is one.
func (b *body) uncompressed(encoding []byte, deadline time.Time) (plain []byte, err error) {
	switch {
	case b.dropped:
		return nil, errNoMemory
	case len(b.text) == 0 || !isCompressed(encoding):
		return b.text, nil
	}
	// Gzip ends with its unpacked size. That only saves tries with too little room, since it may be wrong.
	expected := maxPooledBody
	if isGzip(encoding) && len(b.text) > 4 {
		expected = int(min(binary.LittleEndian.Uint32(b.text[len(b.text)-4:]), maxBody))
	}
	for _, room := range [...]struct {
		bytes int
		slots chan struct{}
	}{{maxQuickBody, nil}, {maxPooledBody, b.budget.unpacking}, {maxBody, b.budget.unpackingLarge}} {
		if expected > room.bytes {
			continue
		}
		if room.slots != nil && !b.acquireSlot(room.slots, deadline) {
			return nil, errNoMemory
		}
		plain, err = b.unpackUpTo(encoding, room.bytes)
		if !errors.Is(err, fasthttp.ErrBodyTooLarge) {
			break
		}
		b.releaseUnpacked()
	}
	return plain, err
}

// Unpack is uncompressed for a known body whose judging has begun. It cannot fail: the same bytes
// were unpacked before, and it waits for its turn as long as it takes, which is while others are judged.
func (b *body) Unpack() []byte {
	plain, _ := b.uncompressed(b.encoding, time.Time{})
	return plain
}

// unpackUpTo undoes the encodings from the last to the first (RFC 9110, section 8.4). A proxy may compress what was compressed already.
func (b *body) unpackUpTo(encodings []byte, limit int) (text []byte, err error) {
	text = b.text
	for undone := 0; len(encodings) > 0; {
		comma := bytes.LastIndexByte(encodings, ',')
		last := bytes.TrimSpace(encodings[comma+1:])
		encodings = encodings[:max(comma, 0)]
		switch {
		case !isCompressed(last):
			continue
		case undone == maxEncodings:
			return nil, errTooManyEncodings
		case undone > 0:
			text = bytes.Clone(text) // the inflater is about to write over it
		}
		text, err = b.unpackOnce(text, last, limit)
		if err != nil {
			return nil, err
		}
		undone++
	}
	return text, nil
}

func (b *body) unpackOnce(text, encoding []byte, limit int) ([]byte, error) {
	if isGzip(encoding) || isRawDeflate(encoding, text) {
		if b.inflater == nil {
			b.inflater = inflaters.Get().(*inflater)
		}
		return b.inflater.inflate(text, isGzip(encoding), limit)
	}
	packed := fasthttp.AcquireResponse()
	defer fasthttp.ReleaseResponse(packed)
	packed.Header.SetContentEncodingBytes(encoding)
	packed.SetBodyRaw(text)
	plain, err := packed.BodyUncompressedWithLimit(limit)
	if errors.Is(err, fasthttp.ErrContentEncodingUnsupported) {
		err = fmt.Errorf("its Content-Encoding %.40q is none of gzip, deflate, br and zstd", encoding)
	}
	return plain, err
}

func (b *body) acquireSlot(slots chan struct{}, deadline time.Time) bool {
	select {
	case slots <- struct{}{}:
	default:
		var late <-chan time.Time
		if !deadline.IsZero() {
			late = time.After(time.Until(deadline))
		}
		select {
		case slots <- struct{}{}:
		case <-late:
			return false
		}
	}
	b.slot = slots
	return true
}

func (b *body) releaseUnpacked() {
	if b.inflater != nil {
		b.inflater.packed.Reset(nil)
		if cap(b.inflater.plain) <= maxPooledBody {
			inflaters.Put(b.inflater)
		}
		b.inflater = nil
	}
	if b.slot != nil {
		<-b.slot
		b.slot = nil
	}
}

// inflater unpacks one body after another without allocating.
type inflater struct {
	packed bytes.Reader
	gzip   gzip.Reader
	plain  []byte
}

var inflaters = sync.Pool{New: func() any { return new(inflater) }}

func (f *inflater) inflate(packed []byte, isGzip bool, limit int) ([]byte, error) {
	f.packed.Reset(packed)
	f.plain = f.plain[:0]
	if !isGzip {
		err := f.readAll(flate.NewReader(&f.packed), limit)
		return f.plain, err
	}
	// A body may be several gzip members. Browsers ignore anything else that follows the first.
	const magic = "\x1f\x8b"
	for more := true; more; more = bytes.HasPrefix(packed[len(packed)-f.packed.Len():], []byte(magic)) {
		if err := f.gzip.Reset(&f.packed); err != nil {
			return nil, err
		}
		f.gzip.Multistream(false)
		if err := f.readAll(&f.gzip, limit); err != nil {
			return nil, err
		}
	}
	return f.plain, nil
}

func (f *inflater) readAll(from io.Reader, limit int) error {
	for {
		if len(f.plain) == cap(f.plain) {
			f.plain = slices.Grow(f.plain, min(max(len(f.plain), ownBytes), limit+1-len(f.plain)))
		}
		n, err := from.Read(f.plain[len(f.plain):cap(f.plain)])
		f.plain = f.plain[:len(f.plain)+n]
		switch {
		case len(f.plain) > limit:
			return fasthttp.ErrBodyTooLarge
		case err == io.EOF:
			return nil
		case err != nil:
			return err
		}
	}
}
