package httptarget

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/cachedrill/cachedrill/internal/base/nocopy"
)

// maxWholeFields keeps a connection's list of them small.
const maxWholeFields = 100

// wholeReply reads an ordinary HTTP/1.1 reply where it lies, if all of it has come. It never finds fault
// with one: it declines whatever is cut short, unusual or wrong, and fasthttp then reads that from its start.
type wholeReply struct {
	status         int
	encoding, body []byte

	text   []byte
	fields []fieldSpan
	found  [][]byte
}

// fieldSpan is where in the text a header's name and value lie.
type fieldSpan struct{ name, nameEnd, value, valueEnd int32 }

// knownField is a header that says how to read the rest, or of which fasthttp keeps only one.
type knownField uint8

const (
	lengthField knownField = 1 << iota
	transferField
	encodingField
	typeField
	serverField
	connectionField
	trailerField
)

func knownFieldOf(name string) knownField {
	var known knownField
	var spelling string
	switch len(name) {
	case len("Content-Length"):
		known, spelling = lengthField, "Content-Length"
	case len("Transfer-Encoding"):
		known, spelling = transferField, "Transfer-Encoding"
	case len("Content-Encoding"):
		known, spelling = encodingField, "Content-Encoding"
	case len("Content-Type"):
		known, spelling = typeField, "Content-Type"
	case len("Server"):
		known, spelling = serverField, "Server"
	case len("Connection"):
		known, spelling = connectionField, "Connection"
	case len("Trailer"):
		known, spelling = trailerField, "Trailer"
	}
	if known != 0 && sameName(name, spelling) {
		return known
	}
	return 0
}

// sameName compares two names of one length, which is not zero. Most differ in their first letter, or not at all.
func sameName(a, b string) bool {
	const lowerCase = 'a' - 'A'
	return a[0]|lowerCase == b[0]|lowerCase && (a == b || strings.EqualFold(a, b))
}

// read reports whether the text is exactly one ordinary reply. Only then may it have changed the text.
func (w *wholeReply) read(text []byte, headOnly bool) bool {
	w.text, w.fields, w.encoding, w.body = text, w.fields[:0], nil, nil
	at, ok := w.readStatus()
	if !ok {
		return false
	}
	var seen knownField
	length := 0
	for !endsLine(text, at) {
		f, next, ok := readField(text, at)
		if !ok || len(w.fields) == maxWholeFields {
			return false
		}
		w.fields, at = append(w.fields, f), next
		known, value := knownFieldOf(nocopy.String(text[f.name:f.nameEnd])), text[f.value:f.valueEnd]
		switch known {
		case 0:
			continue
		case lengthField:
			length, ok = readLength(value)
		case transferField:
			ok = string(value) == "chunked"
		case encodingField:
			w.encoding = value
		case connectionField:
			ok = len(value) == len("keep-alive") && sameName(nocopy.String(value), "keep-alive")
		case trailerField:
			ok = false
		}
		if !ok || seen&known != 0 || len(value) == 0 {
			return false
		}
		seen |= known
	}
	return w.readBody(text[at+2:len(text):len(text)], seen&(lengthField|transferField), length, headOnly)
}

// readStatus returns where the next line begins.
func (w *wholeReply) readStatus() (next int, ok bool) {
	const version, afterStatus = "HTTP/1.1 ", len("HTTP/1.1 200")
	text := w.text
	if len(text) <= afterStatus || string(text[:len(version)]) != version {
		return 0, false
	}
	w.status, ok = readLength(text[len(version):afterStatus])
	end := nextControl(text, afterStatus)
	return end + 2, ok && w.status >= http.StatusOK && (end == afterStatus || text[afterStatus] == ' ') && endsLine(text, end)
}

func (w *wholeReply) readBody(rest []byte, framing knownField, length int, headOnly bool) bool {
	switch {
	case framing == lengthField|transferField:
		return false
	case w.status == http.StatusNoContent, w.status == http.StatusNotModified, headOnly && framing != 0:
		return len(rest) == 0
	case framing == lengthField:
		w.body = rest
		return len(rest) == length
	case framing == transferField && areWholeChunks(rest):
		w.body = joinChunks(rest)
		return true
	}
	return false
}

var isNameByte = func() (table [256]bool) {
	for b := range table {
		table[b] = httpguts.IsTokenRune(rune(b))
	}
	return table
}()

// readField reads the line that begins at start, and returns where the next one begins.
func readField(text []byte, start int) (f fieldSpan, next int, ok bool) {
	colon := start
	for colon < len(text) && isNameByte[text[colon]] {
		colon++
	}
	end := nextControl(text, colon)
	if colon == start || !endsLine(text, end) || text[colon] != ':' {
		return f, 0, false
	}
	from, to := colon+1, end
	for text[from] == ' ' {
		from++
	}
	for to > from && text[to-1] == ' ' {
		to--
	}
	return fieldSpan{int32(start), int32(colon), int32(from), int32(to)}, end + 2, true
}

func endsLine(text []byte, at int) bool {
	return at+1 < len(text) && text[at] == '\r' && text[at+1] == '\n'
}

// nextControl finds the next control character, such as the one that ends a line, or else the end of the text.
func nextControl(text []byte, at int) int {
	const each, del = 0x0101010101010101, 0x7f
	for ; at+8 <= len(text); at += 8 {
		// Eight bytes at once: a subtraction sets the top bit of the first byte that is too small for it.
		word := binary.LittleEndian.Uint64(text[at:])
		controls := ((word - ' '*each) | ((word ^ del*each) - each)) &^ word & (0x80 * each)
		if controls != 0 {
			return at + bits.TrailingZeros64(controls)/8
		}
	}
	for at < len(text) && text[at] >= ' ' && text[at] != del {
		at++
	}
	return at
}

// readLength takes nothing but digits, and few enough for 32 bits.
func readLength(digits []byte) (n int, ok bool) {
	for _, digit := range digits {
		if digit < '0' || digit > '9' {
			return 0, false
		}
		n = 10*n + int(digit-'0')
	}
	return n, len(digits) <= 9
}

// cutChunk takes a chunk that is all there, and has no extension.
func cutChunk(text []byte) (chunk, rest []byte, ok bool) {
	const maxDigits = 7
	size, at := 0, 0
	for ; at < min(len(text), maxDigits); at++ {
		digit := strings.IndexByte("0123456789abcdefABCDEF", text[at])
		if digit < 0 {
			break
		}
		if digit >= 16 {
			digit -= len("ABCDEF")
		}
		size = size<<4 | digit
	}
	end := at + 2 + size
	if at == 0 || !endsLine(text, at) || !endsLine(text, end) {
		return nil, nil, false
	}
	return text[at+2 : end], text[end+2:], true
}

// areWholeChunks reports whether the text ends with the last chunk, which is empty and has no trailer.
func areWholeChunks(text []byte) bool {
	chunk, rest, ok := cutChunk(text)
	for len(chunk) > 0 {
		chunk, rest, ok = cutChunk(rest)
	}
	return ok && len(rest) == 0
}

// joinChunks moves the later chunks up to the first.
func joinChunks(text []byte) []byte {
	joined, rest, _ := cutChunk(text)
	for len(rest) > 0 {
		var chunk []byte
		chunk, rest, _ = cutChunk(rest)
		joined = append(joined, chunk...)
	}
	return joined[:len(joined):len(joined)]
}

// PeekAll implements target.HeaderReader. The list is valid until the next call.
func (w *wholeReply) PeekAll(name string) [][]byte {
	w.found = w.found[:0]
	for _, f := range w.fields {
		if int(f.nameEnd-f.name) == len(name) && sameName(nocopy.String(w.text[f.name:f.nameEnd]), name) {
			w.found = append(w.found, w.text[f.value:f.valueEnd:f.valueEnd])
		}
	}
	return w.found
}

// All yields each header's name and value.
func (w *wholeReply) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for _, f := range w.fields {
			if !yield(w.text[f.name:f.nameEnd], w.text[f.value:f.valueEnd]) {
				return
			}
		}
	}
}

// forget lets go of the text, so that an idle connection keeps no borrowed buffer alive.
func (w *wholeReply) forget() {
	w.text, w.encoding, w.body = nil, nil, nil
	clear(w.found[:cap(w.found)])
}
