package workloads

import (
	"slices"
	"sync"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/traffic/keyfile"
)

func (k Keys) openFile() (*Catalog, error) {
	switch {
	case k.Count != 0:
		return nil, problem.At("count", "the file says how many keys there are; remove count or file")
	case k.Format != "":
		return nil, problem.At("format", "the file says how the ids are spelled; remove format, and put any prefix in the route's path")
	}
	table, err := keyfile.Load(k.File, k.Options)
	if err != nil {
		return nil, err
	}
	return catalogOf(table), nil
}

func catalogOf(table *keyfile.Table) *Catalog {
	c := &Catalog{count: int64(table.Len()), table: table}
	c.aliases = sync.OnceValue(func() aliasTable { return newAliasTable(table.Len(), table.Share) })
	c.spelling = sync.OnceValue(func() idFormat { return idFormatOf(table) })
	return c
}

// row lets the first row stand in for a key that is not in the file.
func (c *Catalog) row(rank int64) int {
	if rank < 1 || rank > c.count {
		return 0
	}
	return int(rank - 1)
}

// Columns names the columns of the key file. Numbered keys have none.
func (c *Catalog) Columns() []string {
	if c.table == nil {
		return nil
	}
	return slices.Clone(c.table.Columns())
}

// IDColumn names the column that holds the ids, if there is one.
func (c *Catalog) IDColumn() string {
	if c.table == nil {
		return ""
	}
	return c.table.IDColumn()
}

// AppendColumn appends a key's cell to dst; column is an index into Columns.
// A rank that no key has, such as 0, gets the cell of the most popular key.
func (c *Catalog) AppendColumn(dst []byte, rank int64, column int) []byte {
	return append(dst, c.table.Cell(c.row(rank), column)...)
}

// Weighted reports whether the keys have weights of their own.
func (c *Catalog) Weighted() bool { return c.table != nil && c.table.Weighted() }

// Weight is the key's share of all weights, from 0 to 1. It is 0 if there are none.
func (c *Catalog) Weight(rank int64) float64 {
	if c.table == nil || rank < 1 || rank > c.count {
		return 0
	}
	return c.table.Share(c.row(rank))
}

// Warnings names the rows of the key file that were left out and could have been keys.
func (c *Catalog) Warnings() []string {
	if c.table == nil {
		return nil
	}
	return slices.Clone(c.table.Warnings())
}
