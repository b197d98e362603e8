package keyfile

import (
	"bytes"
	"errors"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// Cells reads a table of something other than keys, with the same tolerance of how it was saved.
type Cells struct{ scanner *scanner }

// NewCells finds the separator of a table in UTF-8. The name is for messages.
func NewCells(name string, text []byte) (*Cells, error) {
	if err := source(name).checkKind(text); err != nil {
		return nil, withoutKey(err)
	}
	candidates, after := []separator{'\t', ';', ','}, 0
	if stated := separatorLine.FindSubmatch(text); stated != nil {
		candidates, after = []separator{separator(stated[1][0])}, 1
	}
	samples := make([]sample, len(candidates))
	for i, candidate := range candidates {
		samples[i] = takeSample(source(name), text, candidate, after)
	}
	s := newScanner(source(name), bytes.NewReader(text), guessSeparator(samples).separator)
	if after > 0 {
		s.nextLine()
	}
	return &Cells{s}, nil
}

// Next returns the next row that is neither empty nor a comment, without its empty cells at the end. It is nil after the last.
func (c *Cells) Next() (line int, cells []string, err error) {
	for c.scanner.next() {
		r := c.scanner.record
		if r.comment {
			continue
		}
		for _, cell := range r.cells {
			cells = append(cells, string(cell))
		}
		return r.line, cells, nil
	}
	return 0, nil, withoutKey(c.scanner.err)
}

// CommaSeparated reports whether commas are between the cells, which makes them an unlikely decimal mark.
func (c *Cells) CommaSeparated() bool { return c.scanner.separator == ',' }

// ParseNumber reads a number from 0 up, with the given decimal mark and any usual way of grouping thousands.
func ParseNumber(text string, mark byte) (number float64, valid bool) {
	return parseWeight([]byte(text), mark)
}

// withoutKey drops the profile's key from a problem, since no profile named this file.
func withoutKey(err error) error {
	if found, ok := errors.AsType[*problem.Problem](err); ok {
		return errors.New(found.Message)
	}
	return err
}
