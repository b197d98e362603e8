package h2

import (
	"iter"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/nocopy"
)

// fieldOverhead is what HTTP/2 adds for each field when it counts the size of headers.
const fieldOverhead = 32

// Header holds the fields of a reply, in the order in which they came. Their names are in lower case.
// Its memory serves one reply after another.
type Header struct {
	// text has each name followed by its value.
	text   []byte
	fields []span
	found  [][]byte
}

// span is where a field's name begins, where its value begins, and where that ends.
type span struct{ name, value, end int32 }

func (h *Header) reset() { h.text, h.fields = h.text[:0], h.fields[:0] }

// shrink lets go of unusually large fields.
func (h *Header) shrink() {
	if cap(h.text) > keptBytes || cap(h.fields) > keptBytes/fieldOverhead {
		*h = Header{}
	}
}

func (h *Header) add(name, value []byte) {
	start := len(h.text)
	h.text = append(append(h.text, name...), value...)
	h.fields = append(h.fields, span{int32(start), int32(start + len(name)), int32(len(h.text))})
}

// Size is about how much memory the fields take.
func (h *Header) Size() int { return len(h.text) + fieldOverhead*len(h.fields) }

// PeekAll returns every value of the named field. The list is valid until the next call.
func (h *Header) PeekAll(name string) [][]byte {
	h.found = h.found[:0]
	for _, f := range h.fields {
		if int(f.value-f.name) == len(name) && strings.EqualFold(nocopy.String(h.text[f.name:f.value]), name) {
			h.found = append(h.found, h.text[f.value:f.end:f.end])
		}
	}
	return h.found
}

// All yields each name and value.
func (h *Header) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for _, f := range h.fields {
			if !yield(h.text[f.name:f.value:f.value], h.text[f.value:f.end:f.end]) {
				return
			}
		}
	}
}
