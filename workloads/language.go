package workloads

import (
	"unicode/utf8"
)

// maxDrawn is more ids than a run can ask for, and small enough
// that a count of it for every character there is still fits 64 bits.
const maxDrawn = 1 << 42

// language is a state of a deterministic automaton without cycles, and stands for the
// strings that lead from it to an end. Each has one path, so different paths give different ids.
type language struct {
	ends  bool
	edges []edge
	// count is the number of strings, or at least maxDrawn if there are that many.
	count uint64
	// saturatedEdges counts the characters after which there are still maxDrawn strings.
	saturatedEdges uint64
	// longest is the length of the longest string, in characters.
	longest int
}

// edge is taken by the characters from first on.
type edge struct {
	first rune
	width uint64
	to    *language
}

func (l *language) size() uint64 { return min(l.count, maxDrawn) }

func (l *language) add(e edge) {
	if e.to.count == 0 {
		return
	}
	l.edges = append(l.edges, e)
	l.count += e.width * e.to.size()
	l.longest = max(l.longest, e.to.longest+1)
	if e.to.count >= maxDrawn {
		l.saturatedEdges += e.width
	}
}

// appendAt appends a string that no other index below size gives. While there are
// strings to spare, characters are drawn by salt; the index then spells out the rest.
func (l *language) appendAt(dst []byte, index, salt uint64) []byte {
	const golden = 0x9e3779b97f4a7c15
	noise := scramble(index ^ salt)
	for l.saturatedEdges > 0 {
		noise += golden
		n := scramble(noise) % l.saturatedEdges
		for _, e := range l.edges {
			if e.to.count < maxDrawn {
				continue
			}
			if n < e.width {
				dst, l = utf8.AppendRune(dst, e.first+rune(n)), e.to
				break
			}
			n -= e.width
		}
	}
	index += l.size() * (scramble(noise+golden) % (l.count / l.size()))
	for !l.ends || index > 0 {
		if l.ends {
			index--
		}
		for _, e := range l.edges {
			if index < e.width*e.to.count {
				dst, index, l = utf8.AppendRune(dst, e.first+rune(index/e.to.count)), index%e.to.count, e.to
				break
			}
			index -= e.width * e.to.count
		}
	}
	return dst
}

// appendLongest appends a string that has as many characters as any.
func (l *language) appendLongest(dst []byte) []byte {
	for _, e := range l.edges {
		if e.to.longest == l.longest-1 {
			return e.to.appendLongest(utf8.AppendRune(dst, e.first))
		}
	}
	return dst
}
