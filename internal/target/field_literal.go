package target

// caseBit makes a letter small. It also makes some other bytes alike, which only gives more places to try.
const caseBit = 0x20

// literalFinder finds ASCII text in any letter case, without looking at every place. A literal of 14 bytes has
// 11 pieces of 4, so wherever it stands, one of its pieces begins at a multiple of 11.
type literalFinder struct {
	// text has caseBit set in each byte.
	text []byte
	// stride is the number of pieces, and mask keeps as many bytes of a word as a piece has.
	stride int
	mask   uint32
	// isPiece is indexed by a hash.
	isPiece [1 << pieceBits]bool
}

const pieceBits, wordBytes = 12, 4

func newLiteralFinder(literal []byte) *literalFinder {
	size := min((len(literal)+1)/2, wordBytes)
	f := &literalFinder{stride: len(literal) - size + 1, mask: uint32(uint64(1)<<(8*size) - 1)}
	for _, b := range literal {
		f.text = append(f.text, b|caseBit)
	}
	padded := string(literal) + "   "
	for at := range f.stride {
		f.isPiece[hashPiece(padded[at:at+wordBytes], f.mask)] = true
	}
	return f
}

func hashPiece(word string, mask uint32) uint32 {
	const caseBits, goldenRatio = caseBit * 0x01010101, 0x9e3779b1
	n := uint32(word[0]) | uint32(word[1])<<8 | uint32(word[2])<<16 | uint32(word[3])<<24
	return ((n | caseBits) & mask) * goldenRatio >> (32 - pieceBits)
}

// next returns the first place from there on that has the literal, or -1.
func (f *literalFinder) next(text string, from int) int {
	for last := len(text) - len(f.text); from <= last; {
		from = f.skip(text, from)
		for end := min(from+f.stride, last+1); from < end; from++ {
			if f.begins(text[from:]) {
				return from
			}
		}
	}
	return -1
}

// skip passes over the strides in which the literal cannot begin.
func (f *literalFinder) skip(text string, from int) int {
	stride, mask := f.stride, f.mask
	at := from + stride - 1
	for at+wordBytes <= len(text) && !f.isPiece[hashPiece(text[at:at+wordBytes], mask)] {
		at += stride
	}
	return at - stride + 1
}

func (f *literalFinder) begins(text string) bool {
	for i, b := range f.text {
		if text[i]|caseBit != b {
			return false
		}
	}
	return true
}
