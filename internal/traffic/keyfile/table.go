package keyfile

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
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
