package keyfile

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"unicode"
	"unicode/utf8"
)

// separator is the byte between cells. A space stands for any run of blanks.
type separator byte

// No line holds a line break, so splitting at one leaves the line whole.
const noSeparator separator = '\n'

// addressLines leaves the line whole too, but removes any quotes around it.
const addressLines separator = '\r'

var separators = map[string]separator{"comma": ',', "semicolon": ';', "tab": '\t', "pipe": '|', "space": ' ', "none": noSeparator}

// record is a row of the file that is not empty.
type record struct {
	line int
	// cells are trimmed, and end with the last that is not empty.
	cells [][]byte
	// written counts the empty ones at the end too.
	written  int
	afterGap bool
	// comment is set for a line that opens with "# ", and for a Markdown fence. An id may well open with "#".
	comment bool
}

func (r record) clone() record {
	r.cells = slices.Clone(r.cells)
	for i, cell := range r.cells {
		r.cells[i] = bytes.Clone(cell)
	}
	return r
}

func cellAt(cells [][]byte, column int) []byte {
	if column < len(cells) {
		return cells[column]
	}
	return nil
}

// scanner splits text into records. encoding/csv cannot take padding around quotes or an
// inch mark in a cell unless it also lets an unclosed quote swallow the rest of the file.
type scanner struct {
	name      source
	lines     *bufio.Scanner
	separator separator
	line      int
	// text holds the cells of the current record, which the next one overwrites.
	text   []byte
	record record
	err    error
}

func newScanner(name source, text io.Reader, between separator) *scanner {
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, maxRowLength+2), maxRowLength+2)
	lines.Split(splitLines)
	return &scanner{name: name, lines: lines, separator: between}
}

// splitLines ends a line at LF, CRLF or CR.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	for i, c := range data {
		switch {
		case c > '\r':
		case c == '\r' && i+1 == len(data) && !atEOF:
			return 0, nil, nil
		case c == '\r' && i+1 < len(data) && data[i+1] == '\n':
			return i + 2, data[:i], nil
		case c == '\r' || c == '\n':
			return i + 1, data[:i], nil
		}
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// next moves to the next record. If there is none, err says whether something is wrong.
func (s *scanner) next() bool {
	r := &s.record
	for r.afterGap = false; ; r.afterGap = true {
		line, more := s.nextLine()
		if !more {
			return false
		}
		r.line, r.cells, s.text = s.line, r.cells[:0], s.text[:0]
		r.comment = bytes.HasPrefix(line, []byte("# ")) || string(line) == "#" || bytes.HasPrefix(line, []byte("```"))
		if !s.split(line) {
			return false
		}
		r.written = len(r.cells)
		for len(r.cells) > 0 && len(r.cells[len(r.cells)-1]) == 0 {
			r.cells = r.cells[:len(r.cells)-1]
		}
		if len(r.cells) > 0 {
			return true
		}
	}
}

func (s *scanner) nextLine() ([]byte, bool) {
	if !s.lines.Scan() {
		if err := s.lines.Err(); errors.Is(err, bufio.ErrTooLong) {
			s.err = s.name.rowTooLong(s.line + 1)
		} else if err != nil {
			s.err = s.name.unreadable(err)
		}
		return nil, false
	}
	s.line++
	line := s.lines.Bytes()
	if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
		s.err = s.name.errorf(s.line, "%s is not UTF-8 text; save the file as CSV UTF-8", quote(line))
		return nil, false
	}
	// Files that were joined keep their byte order marks, and DOS ends a file with Ctrl-Z.
	return bytes.TrimSuffix(bytes.TrimPrefix(line, []byte("\ufeff")), []byte("\x1a")), true
}

func (s *scanner) split(line []byte) bool {
	for more := true; more; {
		if s.separator == ' ' {
			line = trim(line)
		}
		start := len(s.text)
		cell, rest, found := s.cut(line)
		cell = trim(cell)
		if len(cell) == 0 || cell[0] != '"' || s.separator == noSeparator {
			s.text = append(s.text, cell...)
		} else {
			after, closed := s.unquote(line[bytes.IndexByte(line, '"')+1:])
			cell, rest, found = s.cut(after)
			if !closed || len(trim(cell)) > 0 {
				if s.err == nil {
					s.err = s.name.errorf(s.record.line, `a cell opens with a quote and does not end with one; close it, and write a quote inside it as ""`)
				}
				return false
			}
		}
		s.record.cells = append(s.record.cells, trim(s.text[start:]))
		line, more = rest, found
	}
	return true
}

func (s *scanner) cut(line []byte) (cell, rest []byte, found bool) {
	at := bytes.IndexByte(line, byte(s.separator))
	if s.separator == ' ' {
		at = bytes.IndexAny(line, " \t")
	}
	if at < 0 {
		return line, nil, false
	}
	return line[:at], line[at+1:], true
}

// unquote adds the text up to the closing quote, over several lines if need be, and returns what follows.
func (s *scanner) unquote(line []byte) (after []byte, closed bool) {
	for len(s.text) <= maxRowLength {
		inside, rest, found := bytes.Cut(line, []byte(`"`))
		s.text = append(s.text, inside...)
		switch {
		case !found:
			s.text = append(s.text, '\n')
			line, found = s.nextLine()
			if !found {
				return nil, false
			}
		case bytes.HasPrefix(rest, []byte(`"`)):
			s.text, line = append(s.text, '"'), rest[1:]
		default:
			return rest, true
		}
	}
	return nil, false
}

// trim removes padding, and the invisible marks that come along with pasted text.
func trim(cell []byte) []byte {
	if len(cell) == 0 || isVisibleASCII(cell[0]) && isVisibleASCII(cell[len(cell)-1]) {
		return cell
	}
	return bytes.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
}

func isVisibleASCII(c byte) bool { return c > ' ' && c <= '~' }
