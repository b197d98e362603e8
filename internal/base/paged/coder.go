package paged

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"time"
)

// Codec says how the items of a list are packed.
type Codec[T any] struct {
	// Time is what the list is searched and sorted by.
	Time func(*T) time.Duration
	// Fields passes each of an item's fields to the Coder, which either packs or fills it.
	Fields func(*Coder, *T)
}

// Coder packs fields or unpacks them, so that one function describes both directions.
// It reads only what this process packed. Where that could not be read back, every field is zero.
type Coder struct {
	text      []byte
	next      int
	unpacking bool
}

// Int codes a whole number.
func Int[N ~int | ~int64 | ~uint64](c *Coder, n *N) {
	switch {
	case !c.unpacking:
		c.text = binary.AppendUvarint(c.text, uint64(*n))
	case c.next < len(c.text) && c.text[c.next] < 0x80:
		*n = N(c.text[c.next])
		c.next++
	default:
		value, used := binary.Uvarint(c.text[c.next:])
		*n, c.next = N(value), c.next+used
	}
}

// Ints codes several counts.
func (c *Coder) Ints(counts ...*int64) {
	for _, n := range counts {
		// Reading small counts is most of the work of a pass over a list, so it takes no call.
		if c.unpacking && c.next < len(c.text) && c.text[c.next] < 0x80 {
			*n = int64(c.text[c.next])
			c.next++
		} else {
			Int(c, n)
		}
	}
}

// Floats codes several figures, exactly.
func (c *Coder) Floats(figures ...*float64) {
	for _, f := range figures {
		// Reversed, the zeros that end a round figure take no room.
		packed := bits.ReverseBytes64(math.Float64bits(*f))
		Int(c, &packed)
		if c.unpacking {
			*f = math.Float64frombits(bits.ReverseBytes64(packed))
		}
	}
}

// Bool codes a flag.
func (c *Coder) Bool(flag *bool) {
	n := 0
	if *flag {
		n = 1
	}
	Int(c, &n)
	if c.unpacking {
		*flag = n == 1
	}
}

// Bytes codes a slice. An unpacked one shares its page's memory, and must not be changed.
func (c *Coder) Bytes(b *[]byte) {
	size := len(*b)
	Int(c, &size)
	switch {
	case !c.unpacking:
		c.text = append(c.text, *b...)
	case size == 0:
		*b = nil
	default:
		end := c.next + size
		*b, c.next = c.text[c.next:end:end], end
	}
}

// String codes a text.
func (c *Coder) String(s *string) {
	size := len(*s)
	Int(c, &size)
	if !c.unpacking {
		c.text = append(c.text, *s...)
		return
	}
	// The item before often had the same text, which saves a copy.
	if *s != string(c.text[c.next:c.next+size]) {
		*s = string(c.text[c.next : c.next+size])
	}
	c.next += size
}

// Slice codes a list of anything. An empty one comes back as nil.
func Slice[T any](c *Coder, items *[]T, fields func(*Coder, *T)) {
	size := len(*items)
	Int(c, &size)
	if c.unpacking {
		*items = slices.Grow([]T(nil), size)[:size]
	}
	for i := range *items {
		fields(c, &(*items)[i])
	}
}

// Optional codes a pointer that may be nil.
func Optional[T any](c *Coder, item **T, fields func(*Coder, *T)) {
	set := *item != nil
	c.Bool(&set)
	if c.unpacking {
		*item = nil
		if set {
			*item = new(T)
		}
	}
	if set {
		fields(c, *item)
	}
}

// UnlessZero codes a group of fields that is mostly unused.
func UnlessZero[T comparable](c *Coder, group *T, fields func(*Coder, *T)) {
	var zero T
	used := !c.unpacking && *group != zero
	c.Bool(&used)
	if used {
		fields(c, group)
	} else if c.unpacking {
		*group = zero
	}
}

// Map codes figures by name. An empty one comes back as nil.
func Map[V any](c *Coder, byName *map[string]V, field func(*Coder, *V)) {
	size := len(*byName)
	Int(c, &size)
	if c.unpacking {
		*byName = nil
	}
	if size == 0 {
		return
	}
	var name string
	var value V
	if !c.unpacking {
		for name, value = range *byName {
			c.String(&name)
			field(c, &value)
		}
		return
	}
	*byName = make(map[string]V, size)
	for range size {
		c.String(&name)
		field(c, &value)
		(*byName)[name] = value
	}
}
