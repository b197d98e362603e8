package target

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// minSkippedText is the size below which an expression is simply run over all of a text.
const minSkippedText = 256

// shortcut finds an expression's first match by way of a literal that every match has. Package regexp skips ahead only to
// a literal that begins the expression and has one letter case. Otherwise it takes a millisecond for a page.
//
// In (?i)(\d+) items, the literal is " item" and only digits can come before it. So a match begins within the digits in front of
// some " item", and the expression need be tried only there.
type shortcut struct {
	literal *literalFinder
	// before has every byte that a match can have in front of the literal.
	before byteSet
	// near passes over one byte, which \b and ^ need to see, and then finds the first match that begins in a run of such bytes or at its end.
	near *regexp.Regexp
}

// newShortcut returns nil if the expression has no such literal, or needs none.
func newShortcut(pattern *regexp.Regexp) *shortcut {
	// A literal of enough bytes is seldom there by chance, and a long one is found sooner here than by package regexp.
	const enough, long = 3, 8
	tree, err := syntax.Parse(pattern.String(), syntax.Perl)
	if err != nil {
		return nil
	}
	var s shortcut
	var passed, beforeRun byteSet
	var run, longest []byte
	for _, part := range sequenceOf(tree) {
		if !isPlainASCII(part) {
			passed.addAllOf(part)
			run, beforeRun = nil, passed
			// After something like .*, a longer literal says little of where the match begins.
			if len(longest) >= enough && !slices.Contains(passed[' ':'~'], false) {
				break
			}
			continue
		}
		passed.addAllOf(part)
		run = append(run, byte(part.Rune[0]))
		if len(run) > len(longest) {
			longest, s.before = run, beforeRun
		}
	}
	prefix, _ := pattern.LiteralPrefix()
	if len(longest) == 0 || len(prefix) >= enough && len(longest) < long {
		return nil
	}
	s.literal = newLiteralFinder(longest)
	s.near, err = regexp.Compile(`\A(?s:.)` + s.before.class() + `*?(?:` + pattern.String() + `)`)
	if err != nil {
		return nil // as when a \Q has no \E
	}
	return &s
}

// sequenceOf lists the parts that every match has, one after another. A literal is a part for each character.
func sequenceOf(tree *syntax.Regexp) (parts []*syntax.Regexp) {
	switch tree.Op {
	case syntax.OpConcat, syntax.OpCapture:
		for _, sub := range tree.Sub {
			parts = append(parts, sequenceOf(sub)...)
		}
	case syntax.OpLiteral:
		for _, r := range tree.Rune {
			parts = append(parts, &syntax.Regexp{Op: syntax.OpLiteral, Flags: tree.Flags, Rune: []rune{r}})
		}
	default:
		parts = append(parts, tree)
	}
	return parts
}

// isPlainASCII is false for k and s in any letter case, which also match the Kelvin sign and the long s.
func isPlainASCII(part *syntax.Regexp) bool {
	var matched byteSet
	matched.addAllOf(part)
	return part.Op == syntax.OpLiteral && !matched[utf8.RuneSelf]
}

// byteSet has either all of the bytes beyond ASCII, or none.
type byteSet [256]bool

func (s *byteSet) add(from, to rune) {
	if to >= utf8.RuneSelf {
		from, to = min(from, utf8.RuneSelf), rune(len(s)-1)
	}
	for b := from; b <= to; b++ {
		s[b] = true
	}
}

// addAllOf adds every byte that the expression can match.
func (s *byteSet) addAllOf(tree *syntax.Regexp) {
	switch tree.Op {
	case syntax.OpLiteral:
		for _, r := range tree.Rune {
			s.add(r, r)
			for other := unicode.SimpleFold(r); other != r && tree.Flags&syntax.FoldCase != 0; other = unicode.SimpleFold(other) {
				s.add(other, other)
			}
		}
	case syntax.OpCharClass:
		for pair := range slices.Chunk(tree.Rune, 2) {
			s.add(pair[0], pair[1])
		}
	case syntax.OpAnyCharNotNL:
		s.add(0, '\n'-1)
		s.add('\n'+1, unicode.MaxRune)
	case syntax.OpAnyChar:
		s.add(0, unicode.MaxRune)
	default:
		for _, sub := range tree.Sub {
			s.addAllOf(sub)
		}
	}
}

// class is the set as an expression.
func (s *byteSet) class() string {
	var members []byte
	for b, isMember := range s[:utf8.RuneSelf] {
		if isMember {
			members = fmt.Appendf(members, `\x%02x`, b)
		}
	}
	if s[utf8.RuneSelf] {
		members = append(members, `\x80-\x{10FFFF}`...)
	}
	if len(members) == 0 {
		return `(?:)`
	}
	return "[" + string(members) + "]"
}

var textReaders = sync.Pool{New: func() any { return new(strings.Reader) }}

// match returns what pattern.FindStringSubmatchIndex would, apart from where the whole match begins.
func (s *shortcut) match(pattern *regexp.Regexp, text string) []int {
	// A reader shows how far a try has read.
	rest := textReaders.Get().(*strings.Reader)
	defer textReaders.Put(rest)
	// Tries that each read far would take quadratic time. Once they have read as much as the text has, one pass does the job.
	budget := len(text)
	for at := s.literal.next(text, 0); at >= 0; at = s.literal.next(text, at+1) {
		from := at - 1
		for from >= 0 && s.before[text[from]] {
			from--
		}
		if from < 0 || budget < 0 {
			return pattern.FindStringSubmatchIndex(text)
		}
		rest.Reset(text[from:])
		match := s.near.FindReaderSubmatchIndex(rest)
		for i := range match {
			if match[i] >= 0 {
				match[i] += from
			}
		}
		if match != nil {
			return match
		}
		budget -= len(text) - from - rest.Len()
	}
	return nil
}
