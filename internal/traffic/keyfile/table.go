package keyfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"math"
	"slices"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// Table holds a file's keys, most popular first, from row 0. It is safe for concurrent use.
type Table struct {
	columns []string
	id      int
	// arena holds each row's cells, each after its length. Nothing here has a pointer for
	// each key, so the garbage collector has no more to do during a run than without the file.
	arena []byte
	rows  []row
	// slots is an open-addressed index of ids. It holds row+1, or 0 where it is free.
	slots    []uint32
	seed     maphash.Seed
	weighted bool
	warnings []string
}

type row struct {
	share       float64
	start, line uint32
}

// Of returns a table of so many ids, which must all differ.
func Of(count int, id func(row int) string) *Table {
	t := &Table{columns: []string{"id"}, rows: make([]row, 0, count)}
	for i := range count {
		t.add([][]byte{[]byte(id(i))}, i+1)
	}
	t.buildIndex()
	return t
}

// Len is the number of keys, at least 1.
func (t *Table) Len() int { return len(t.rows) }

// Columns names the columns. One without a name is called by its number, as in column2.
func (t *Table) Columns() []string { return t.columns }

// ID returns a row's id, which the caller must not change.
func (t *Table) ID(row int) []byte { return t.Cell(row, t.id) }

// Cell returns a cell, which the caller must not change.
func (t *Table) Cell(row, column int) []byte { return t.cell(t.rows[row], column) }

// IDColumn is the name of the column that holds the ids, or "" if the file has no header.
func (t *Table) IDColumn() string {
	if t.id >= len(t.columns) {
		return ""
	}
	return t.columns[t.id]
}

// Weighted reports whether the rows have weights.
func (t *Table) Weighted() bool { return t.weighted }

// Share is a row's part of the sum of the weights, or 0 if there are none.
func (t *Table) Share(row int) float64 { return t.rows[row].share }

// Warnings names the rows that were left out and could have been keys.
func (t *Table) Warnings() []string { return t.warnings }

// Find returns the row that has the given id.
func (t *Table) Find(id []byte) (row int, found bool) {
	taken := *t.slotFor(id)
	return int(taken) - 1, taken != 0
}

func (t *Table) cell(r row, column int) []byte {
	for rest := t.arena[r.start:]; ; column-- {
		length, skip := binary.Uvarint(rest)
		end := skip + int(length)
		if column == 0 {
			return rest[skip:end:end]
		}
		rest = rest[end:]
	}
}

func (t *Table) add(cells [][]byte, line int) {
	t.rows = append(t.rows, row{start: uint32(len(t.arena)), line: uint32(line)})
	for column := range t.columns {
		cell := cellAt(cells, column)
		t.arena = append(binary.AppendUvarint(t.arena, uint64(len(cell))), cell...)
	}
}

// slotFor returns the slot that holds id, or the free one where it belongs.
func (t *Table) slotFor(id []byte) *uint32 {
	for at := maphash.Bytes(t.seed, id) >> 32 * uint64(len(t.slots)) >> 32; ; at++ {
		if at == uint64(len(t.slots)) {
			at = 0
		}
		if slot := &t.slots[at]; *slot == 0 || bytes.Equal(t.ID(int(*slot)-1), id) {
			return slot
		}
	}
}

// buildIndex stops at the first two rows that share an id.
func (t *Table) buildIndex() (first, again row, found bool) {
	t.seed, t.slots = maphash.MakeSeed(), make([]uint32, 2*len(t.rows))
	for i := range t.rows {
		slot := t.slotFor(t.ID(i))
		if *slot != 0 {
			return t.rows[*slot-1], t.rows[i], true
		}
		*slot = uint32(i) + 1
	}
	return row{}, row{}, false
}

// weigh gives each row its share, and puts the rows in descending order of it.
func (b *builder) weigh() error {
	mark, err := b.decimalMark()
	if err != nil {
		return err
	}
	t := b.table
	var sum float64
	for i := range t.rows {
		r := &t.rows[i]
		cell := t.cell(*r, b.weight)
		weight, valid := parseWeight(cell, mark)
		// A total can be labelled in any language, but its weight gives it away.
		mayBeTotal := i == len(t.rows)-1 && i >= 3 && len(b.held) == 0 && !b.options.Verbatim
		switch {
		case !valid:
			return b.badWeight(*r, mark)
		case mayBeTotal && sum > 0 && math.Abs(weight-sum) <= sum*1e-9:
			return b.name.errorf(int(r.line), "the weight of %s is the sum of all the others; delete the row if it is a total, or add verbatim: true to keys", quote(t.ID(i)))
		}
		r.share, sum = weight, sum+weight
	}
	if sum == 0 || math.IsInf(sum, 0) {
		return b.name.errorAt("weight", 0, "the weights add up to %v; name a column of counts or shares, or remove weight", sum)
	}
	for i := range t.rows {
		t.rows[i].share /= sum
	}
	slices.SortFunc(t.rows, func(x, y row) int {
		if x.share == y.share {
			return cmp.Compare(x.line, y.line)
		}
		return cmp.Compare(y.share, x.share)
	})
	t.weighted = true
	return nil
}

func (b *builder) badWeight(r row, mark byte) error {
	cell := b.table.cell(r, b.weight)
	if len(cell) == 0 {
		return b.name.errorf(int(r.line), "the row has no weight in column %s; fill it in, with 0 for a key that is never read", quote(b.columns[b.weight]))
	}
	if _, valid := parseWeight(cell, otherMark(mark)); valid {
		return b.name.errorf(int(r.line), "the weight %s does not fit the decimal mark %q of the others; write all weights in one way", quote(cell), mark)
	}
	return b.name.errorf(int(r.line), "%s is not a weight; write a number from 0 up", quote(cell))
}

// decimalMark takes the mark from the first weight that can be read in only one way.
func (b *builder) decimalMark() (byte, error) {
	if mark, given := map[string]byte{"point": '.', "comma": ','}[b.options.Decimal]; given {
		return mark, nil
	}
	var doubt error
	for _, r := range b.table.rows {
		cell := b.table.cell(r, b.weight)
		if !bytes.ContainsAny(cell, ".,") {
			continue
		}
		withPoint, fitsPoint := parseWeight(cell, '.')
		withComma, fitsComma := parseWeight(cell, ',')
		switch {
		case !fitsComma:
			return '.', nil
		case !fitsPoint:
			return ',', nil
		case b.separator == ',' && withPoint > withComma:
			// Where commas separate cells, "1,234" in quotes is a thousand and more.
		case doubt == nil:
			doubt = b.name.errorf(int(r.line), "the weight %s could be %v or %v; add decimal: point to keys for the first, or decimal: comma for the second", quote(cell), withPoint, withComma)
		}
	}
	return '.', doubt
}

func otherMark(mark byte) byte {
	if mark == '.' {
		return ','
	}
	return '.'
}

// parseWeight reads a number from 0 up, with the given decimal mark, any usual way of
// grouping thousands, and a percent or currency sign.
func parseWeight(cell []byte, mark byte) (weight float64, valid bool) {
	cell, percent := bytes.CutSuffix(cell, []byte("%"))
	if len(cell) > 0 && (!isDigit(cell[0]) || !isDigit(cell[len(cell)-1])) {
		cell = bytes.TrimFunc(cell, func(r rune) bool { return r == '+' || unicode.IsSpace(r) || unicode.Is(unicode.Sc, r) })
	}
	var room [32]byte
	number, rest, valid := appendWhole(room[:0], cell, otherMark(mark))
	if len(rest) > 0 && rest[0] == mark {
		number, rest = append(number, '.'), rest[1:]
	}
	if !valid || len(number) == 0 || len(bytes.Trim(rest, "0123456789eE+-")) > 0 {
		return 0, false
	}
	weight, err := strconv.ParseFloat(string(append(number, rest...)), 64)
	if percent {
		weight /= 100
	}
	return weight, err == nil
}

// appendWhole appends the digits before the decimal mark. The last group must have
// three; those before it may have two, as in India.
func appendWhole(digits, cell []byte, grouping byte) (whole, rest []byte, valid bool) {
	run, grouped := 0, false
	for len(cell) > 0 {
		r, size := utf8.DecodeRune(cell)
		switch {
		case isDigit(cell[0]):
			digits, run = append(digits, cell[0]), run+1
		case r != rune(grouping) && r != '\'' && r != '’' && r != '_' && !unicode.IsSpace(r):
			return digits, cell, !grouped || run == 3
		case run == 0 || run > 3 || grouped && run == 1 || digits[0] == '0':
			return digits, cell, false
		default:
			run, grouped = 0, true
		}
		cell = cell[size:]
	}
	return digits, nil, !grouped || run == 3
}
