package workloads

import (
	"errors"
	"fmt"
	"maps"
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"
)

const (
	// openRepeats is how far *, + and {n,} go beyond their least.
	openRepeats      = 8
	maxPatternLength = 256
	maxStates        = 10_000
	maxSteps         = 20_000_000
)

var errPatternTooComplex = errors.New("the pattern is too intricate to count its ids; use fewer optional and repeated parts")

// compileLanguage returns the ids that match the whole expression.
func compileLanguage(expression string) (*language, error) {
	tree, err := syntax.Parse(expression, syntax.Perl)
	if err != nil {
		return nil, fmt.Errorf(`%w; write digits, uuid or a regular expression in single quotes, such as 'SKU-\d{6}'`, err)
	}
	if err := bound(tree); err != nil {
		return nil, err
	}
	// Bounding multiplies nested repeats, so the parser's limits on size must hold for the result too.
	if _, err := syntax.Parse(tree.String(), syntax.Perl); err != nil {
		return nil, errPatternTooComplex
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, errPatternTooComplex
	}
	d := determiniser{program: program, known: map[string]*language{}}
	start, err := d.state([]uint32{uint32(program.Start)}, 0)
	if err == nil && start.count == 0 {
		err = errors.New(`no id matches the pattern; write one such as 'SKU-\d{6}'`)
	}
	return start, err
}

// bound leaves an expression that matches only finitely many strings.
func bound(tree *syntax.Regexp) error {
	switch tree.Op {
	case syntax.OpStar:
		tree.Op, tree.Min, tree.Max = syntax.OpRepeat, 0, -1
	case syntax.OpPlus:
		tree.Op, tree.Min, tree.Max = syntax.OpRepeat, 1, -1
	case syntax.OpWordBoundary, syntax.OpNoWordBoundary:
		return errors.New(`\b and \B have no use in an id; remove them`)
	}
	if tree.Op == syntax.OpRepeat && tree.Max < 0 {
		tree.Max = tree.Min + openRepeats
	}
	for _, part := range tree.Sub {
		if err := bound(part); err != nil {
			return err
		}
	}
	return nil
}

// determiniser makes a language of a program by the subset construction.
type determiniser struct {
	program *syntax.Prog
	known   map[string]*language
	steps   int
}

// state returns the language of the instructions that are reached after so many characters.
func (d *determiniser) state(reached []uint32, depth int) (*language, error) {
	waiting, ends := d.follow(reached, depth == 0)
	key := fmt.Sprint(waiting, ends)
	switch known := d.known[key]; {
	case depth > maxPatternLength || known != nil && depth+known.longest > maxPatternLength:
		return nil, fmt.Errorf("the pattern gives ids of over %d characters; make it shorter", maxPatternLength)
	case len(d.known) > maxStates || d.steps > maxSteps:
		return nil, errPatternTooComplex
	case known != nil:
		return known, nil
	}
	l := &language{ends: ends}
	if ends {
		l.count = 1
	}
	// Between two cuts, all characters lead to the same instructions.
	var cuts []rune
	classes := make([][]span, len(waiting))
	for i, at := range waiting {
		classes[i] = drawable(&d.program.Inst[at])
		for _, s := range classes[i] {
			cuts = append(cuts, s.first, s.last+1)
		}
	}
	slices.Sort(cuts)
	cuts = slices.Compact(cuts)
	for i := 0; i+1 < len(cuts); i++ {
		var next []uint32
		for j, at := range waiting {
			d.steps += len(classes[j])
			if slices.ContainsFunc(classes[j], func(s span) bool { return s.first <= cuts[i] && cuts[i] <= s.last }) {
				next = append(next, d.program.Inst[at].Out)
			}
		}
		to, err := d.state(next, depth+1)
		if err != nil {
			return nil, err
		}
		l.add(edge{cuts[i], uint64(cuts[i+1] - cuts[i]), to})
	}
	d.known[key] = l
	return l, nil
}

// follow returns the instructions that wait for a character, and whether the id may end here.
func (d *determiniser) follow(reached []uint32, atStart bool) (waiting []uint32, ends bool) {
	type place struct {
		at    uint32
		ended bool
	}
	seen, waits := map[place]bool{}, map[uint32]bool{}
	var visit func(at uint32, ended bool)
	visit = func(at uint32, ended bool) {
		if seen[place{at, ended}] {
			return
		}
		// A visit costs as much as comparing with many spans.
		seen[place{at, ended}], d.steps = true, d.steps+10
		switch inst := &d.program.Inst[at]; inst.Op {
		case syntax.InstFail:
		case syntax.InstMatch:
			ends = !atStart // an id is never empty
		case syntax.InstAlt, syntax.InstAltMatch:
			visit(inst.Out, ended)
			visit(inst.Arg, ended)
		case syntax.InstCapture, syntax.InstNop:
			visit(inst.Out, ended)
		case syntax.InstEmptyWidth:
			if begins := syntax.EmptyOp(inst.Arg)&(syntax.EmptyBeginText|syntax.EmptyBeginLine) != 0; atStart || !begins {
				visit(inst.Out, ended || !begins)
			}
		default:
			if !ended {
				waits[at] = true
			}
		}
	}
	for _, at := range reached {
		visit(at, false)
	}
	return slices.Sorted(maps.Keys(waits)), ends
}

type span struct{ first, last rune }

// drawable returns the characters of an instruction that are fit for an id.
func drawable(inst *syntax.Inst) (spans []span) {
	// Text leaves out controls and surrogates, and the long s and Kelvin sign that (?i) brings in.
	allowed := []span{{' ', '~'}, {0xa0, 0x17e}, {0x180, 0x2129}, {0x212b, 0xd7ff}, {0xe000, 0xfffc}, {0x10000, unicode.MaxRune}}
	pairs := inst.Rune
	if len(pairs) == 1 {
		only := pairs[0]
		pairs = []rune{only, only}
		for r := unicode.SimpleFold(only); syntax.Flags(inst.Arg)&syntax.FoldCase != 0 && r != only; r = unicode.SimpleFold(r) {
			pairs = append(pairs, r, r)
		}
	} else if len(pairs) > 0 && pairs[len(pairs)-1] == unicode.MaxRune {
		// Whoever writes . or [^/] does not have all of Unicode in mind.
		allowed = []span{{'!', '~'}}
	}
	for pair := range slices.Chunk(pairs, 2) {
		for _, s := range allowed {
			if first, last := max(pair[0], s.first), min(pair[1], s.last); first <= last {
				spans = append(spans, span{first, last})
			}
		}
	}
	return spans
}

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
