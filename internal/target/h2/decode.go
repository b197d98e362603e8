package h2

import (
	"bytes"
	"encoding/binary"
	"math"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2/hpack"

	"github.com/cachedrill/cachedrill/internal/base/nocopy"
)

const (
	// tableBytes is the most room that the server may give its dynamic table. It is the protocol's default.
	tableBytes = 4 << 10
	// maxEntries is more than the table can hold, since an entry takes at least fieldOverhead.
	maxEntries    = 2 * tableBytes / fieldOverhead
	staticEntries = 61
	// The first recentStrings of a block are remembered if they have at most maxRecentBytes.
	recentStrings  = 64
	maxRecentBytes = 512
)

const errUndecodable = malformed("the reply's headers cannot be decompressed")

type field struct{ name, value []byte }

func (f field) size() int { return len(f.name) + len(f.value) + fieldOverhead }

// staticTable is indexed from 1. The library exports it only by way of its decoder.
var staticTable = func() (table [1 + staticEntries]field) {
	for i := 1; i < len(table); i++ {
		entry, _ := hpack.NewDecoder(0, nil).DecodeFull([]byte{indexed | byte(i)}) // each of these is valid
		table[i] = field{[]byte(entry[0].Name), []byte(entry[0].Value)}
	}
	return table
}()

// block is a decoded header block.
type block struct {
	// status is 0 if the block has none, as trailers do.
	status int
	header Header
	size   int
	// err is set if the fields make no valid reply. That concerns only their stream.
	err error
}

// decoder decodes header blocks (RFC 7541). The library's allocates for each field that is not
// in the table, and nginx sends nearly every field so, in Huffman code, with every reply.
type decoder struct {
	block block
	// entries is the dynamic table, as a ring in which the count entries before next are in use. text holds their bytes.
	entries     [maxEntries]span
	text        []byte
	next, count int
	// used and room are sizes as the protocol counts them.
	used, room int
	// recent has the Huffman strings of earlier blocks by their position there. One reply mostly repeats those of the last.
	recent   [recentStrings]struct{ coded, plain []byte }
	position int
	// plain holds the strings of the current field that had to be decoded.
	plain bytes.Buffer
}

// decode returns a block that is valid until the next call. After an error the table is lost.
func (d *decoder) decode(coded []byte) (*block, error) {
	b := &d.block
	b.status, b.size, b.err, d.position = 0, 0, nil, 0
	b.header.reset()
	for len(coded) > 0 {
		var f field
		var ok bool
		switch kind := coded[0]; {
		case kind&indexed != 0:
			f, coded, ok = d.readEntry(coded, 7)
			b.add(f)
		case kind&0x40 != 0: // a literal that enters the table
			f, coded, ok = d.readLiteral(coded, 6)
			b.add(f)
			d.insert(f)
		case kind&0x20 != 0: // a new size for the table, which must come before any field
			d.room, coded, ok = readInteger(coded, 5)
			ok = ok && d.room <= tableBytes && b.size == 0
			d.evict(0)
		default:
			f, coded, ok = d.readLiteral(coded, 4)
			b.add(f)
		}
		if !ok {
			return nil, errUndecodable
		}
	}
	if d.plain.Cap() > keptBytes {
		d.plain = bytes.Buffer{}
	}
	return b, nil
}

// readInteger reads one that begins in the low bits of the first byte.
func readInteger(coded []byte, bits int) (n int, rest []byte, ok bool) {
	full := 1<<bits - 1
	n = int(coded[0]) & full
	if n < full {
		return n, coded[1:], true
	}
	more, size := binary.Uvarint(coded[1:])
	if size <= 0 || more > math.MaxInt32/2 {
		return 0, nil, false
	}
	return n + int(more), coded[1+size:], true
}

func (d *decoder) readEntry(coded []byte, bits int) (f field, rest []byte, ok bool) {
	index, rest, ok := readInteger(coded, bits)
	switch {
	case !ok || index == 0 || index > staticEntries+d.count:
		return field{}, nil, false
	case index <= staticEntries:
		return staticTable[index], rest, true
	}
	at := d.entry(index - staticEntries)
	return field{d.text[at.name:at.value], d.text[at.value:at.end]}, rest, true
}

func (d *decoder) readLiteral(coded []byte, bits int) (f field, rest []byte, ok bool) {
	d.plain.Reset()
	if coded[0]&(1<<bits-1) == 0 {
		f.name, rest, ok = d.readString(coded[1:])
	} else {
		f, rest, ok = d.readEntry(coded, bits)
	}
	if ok {
		f.value, rest, ok = d.readString(rest)
	}
	return f, rest, ok
}

func (d *decoder) readString(coded []byte) (text, rest []byte, ok bool) {
	const huffman = 0x80
	if len(coded) == 0 {
		return nil, nil, false
	}
	length, rest, ok := readInteger(coded, 7)
	if !ok || length > len(rest) {
		return nil, nil, false
	}
	text, rest = rest[:length], rest[length:]
	position := d.position
	d.position++
	if coded[0]&huffman == 0 {
		return text, rest, true
	}
	if position < recentStrings && bytes.Equal(d.recent[position].coded, text) {
		return d.recent[position].plain, rest, true
	}
	start := d.plain.Len()
	_, err := hpack.HuffmanDecode(&d.plain, text)
	plain := d.plain.Bytes()[start:]
	if err == nil && position < recentStrings && length <= maxRecentBytes {
		known := &d.recent[position]
		known.coded, known.plain = append(known.coded[:0], text...), append(known.plain[:0], plain...)
	}
	return plain, rest, err == nil
}

// entry counts from the newest, which is 1.
func (d *decoder) entry(age int) *span { return &d.entries[uint(d.next-age)%maxEntries] }

// evict drops the oldest entries until size more bytes fit, or none is left.
func (d *decoder) evict(size int) {
	for d.count > 0 && d.used+size > d.room {
		oldest := d.entry(d.count)
		d.used -= int(oldest.end-oldest.name) + fieldOverhead
		d.count--
	}
}

// insert appends before it moves anything, since the name may be that of an entry which it evicts.
func (d *decoder) insert(f field) {
	d.evict(f.size())
	if f.size() > d.room {
		return
	}
	start := len(d.text)
	d.text = append(append(d.text, f.name...), f.value...)
	d.next, d.count, d.used = (d.next+1)%maxEntries, d.count+1, d.used+f.size()
	*d.entry(1) = span{int32(start), int32(start + len(f.name)), int32(len(d.text))}
	unused := d.entry(d.count).name
	if unused < tableBytes {
		return
	}
	d.text = d.text[:copy(d.text, d.text[unused:])]
	for age := 1; age <= d.count; age++ {
		at := d.entry(age)
		*at = span{at.name - unused, at.value - unused, at.end - unused}
	}
}

// add keeps nothing after an error, so a few bytes that name a large entry many times take no memory.
func (b *block) add(f field) {
	if b.err != nil {
		return
	}
	first := b.size == 0
	b.size += f.size()
	switch {
	case b.size > MaxHeaderBytes:
		b.err = ErrHeadersTooLarge
	case first && string(f.name) == ":status":
		b.status, b.err = statusIn(f.value)
	case f.isValid():
		b.header.add(f.name, trimBlanks(f.value))
	default:
		b.err = errBadField
	}
}

func statusIn(digits []byte) (status int, err error) {
	for _, digit := range digits {
		if digit < '0' || digit > '9' {
			return 0, errBadStatus
		}
		status = 10*status + int(digit-'0')
	}
	if len(digits) != 3 || status < 100 {
		return 0, errBadStatus
	}
	return status, nil
}

var inName = func() (allowed [256]bool) {
	for letter := range rune(len(allowed)) {
		allowed[letter] = httpguts.IsTokenRune(letter) && (letter < 'A' || letter > 'Z')
	}
	return allowed
}()

func (f field) isValid() bool {
	for _, letter := range f.name {
		if !inName[letter] {
			return false
		}
	}
	// With a Transfer-Encoding there is no telling what the body's bytes mean, and browsers refuse the reply.
	return len(f.name) > 0 && string(f.name) != "transfer-encoding" && httpguts.ValidHeaderFieldValue(nocopy.String(f.value))
}
