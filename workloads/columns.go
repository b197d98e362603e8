package workloads

// Columns names the columns of the key file. Numbered keys have none.
func (c *Catalog) Columns() []string { return nil }

// AppendColumn appends a key's cell in the column with the given index to dst.
func (c *Catalog) AppendColumn(dst []byte, rank int64, column int) []byte { return dst }

// Weighted reports whether the keys have weights of their own.
func (c *Catalog) Weighted() bool { return false }

// Weight is the key's share of all weights, or 0 if there are none.
func (c *Catalog) Weight(rank int64) float64 { return 0 }
