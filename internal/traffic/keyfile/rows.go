package keyfile

import (
	"bytes"
	"regexp"
	"slices"
	"unicode"

	"github.com/cachedrill/cachedrill/internal/base/inputfile"
)

// builder fills a table with the rows that are keys.
type builder struct {
	layout
	name    source
	options Options
	table   *Table
	// held are the latest rows, which are no keys if the file ends with them.
	held []record
}

func newBuilder(name source, shape layout, options Options) *builder {
	return &builder{layout: shape, name: name, options: options, table: &Table{columns: shape.columns, id: shape.id}}
}

// reserve makes room once, since growing would for a moment take twice the memory.
func (b *builder) reserve(head []byte, size int) {
	lines := float64(bytes.Count(head, []byte("\n"))) / float64(max(len(head), 1)) * float64(size)
	b.table.arena = make([]byte, 0, size+size/128+maxColumns)
	b.table.rows = make([]row, 0, min(int(lines)+1, maxKeys))
}

func (b *builder) readAll(s *scanner) error {
	for s.next() {
		if err := b.take(s.record); err != nil {
			return err
		}
	}
	switch {
	case s.err != nil:
		return s.err
	case len(b.table.rows) == 0 && len(b.held) > 0:
		return b.release()
	case len(b.table.rows) == 0:
		return b.name.noKeys()
	}
	for _, r := range b.held {
		b.table.warnings = append(b.table.warnings, b.name.sayf(r.line,
			"%s was left out as a total or a footnote; delete the row, or add verbatim: true to keys if it is a key", quote(bytes.Join(r.cells, []byte(" ")))))
	}
	return nil
}

func (b *builder) take(r record) error {
	const maxEnding = 10
	switch {
	case r.line <= b.keysAfter:
		return nil
	case b.options.Verbatim:
	case r.comment, slices.EqualFunc(r.cells, b.header.cells, bytes.Equal), isRule(r):
		return nil
	case len(b.held) < maxEnding && b.mayBeFooter(r):
		b.held = append(b.held, r.clone())
		return nil
	}
	if err := b.release(); err != nil {
		return err
	}
	return b.add(r)
}

// release takes the held rows as keys after all.
func (b *builder) release() error {
	for _, r := range b.held {
		if len(b.columns) > 1 && isTotal(cellAt(r.cells, b.id)) {
			return b.name.errorf(r.line, "%s looks like a total among the keys; delete the row, or add verbatim: true to keys if it is one", quote(r.cells[b.id]))
		}
		if err := b.add(r); err != nil {
			return err
		}
	}
	b.held = b.held[:0]
	return nil
}

func (b *builder) add(r record) error {
	if len(r.cells) > len(b.columns) && r.written != b.header.written {
		if len(b.columns) == 1 {
			return b.name.errorf(r.line, "the row has %d cells in a list of one column; put one id on each line, or add separator: none to keys if this is one", len(r.cells))
		}
		return b.name.errorf(r.line, "the row has %d cells for %d columns; put quotes around a cell that holds a %q", len(r.cells), len(b.columns), rune(b.separator))
	}
	if len(cellAt(r.cells, b.id)) == 0 {
		return b.name.errorf(r.line, "the row has no id in column %s; fill it in, or delete the row", quote(b.columns[b.id]))
	}
	if !b.options.Verbatim {
		r.cells[b.id] = stripTextGuard(r.cells[b.id])
		if len(r.cells) == 1 && len(b.columns) > 1 && bytes.ContainsAny(r.cells[0], ",;\t") {
			return b.name.errorf(r.line, "%s is not split at %q as the other rows are; use one separator throughout", quote(r.cells[0]), rune(b.separator))
		}
		if what := mangled(r.cells[b.id]); what != "" {
			return b.name.errorf(r.line, "the id %s looks like %s; export the column again as text, or add verbatim: true to keys if it is right", quote(r.cells[b.id]), what)
		}
	}
	switch id := r.cells[b.id]; {
	case len(id) > LongestID:
		return b.name.errorf(r.line, "the id is %d bytes long; use at most %d", len(id), LongestID)
	case bytes.ContainsFunc(id, func(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar }):
		return b.name.errorf(r.line, "the id %s holds a character that is not text; remove it, or export the file again as CSV UTF-8", quote(id))
	case len(b.table.rows) == maxKeys || int64(len(b.table.arena)) > inputfile.Keys.Limit:
		return b.name.tooLarge()
	}
	b.table.add(r.cells, r.line)
	return nil
}

// mayBeFooter reports whether the row would be a total or a footnote at the end of the file.
func (b *builder) mayBeFooter(r record) bool {
	id := cellAt(r.cells, b.id)
	switch {
	case len(id) == 0:
		// Totals need no label, but a row with a name in it has lost its id.
		return len(r.cells) == 1 || slices.ContainsFunc(r.cells, isTotal) ||
			!slices.ContainsFunc(r.cells, func(cell []byte) bool { return bytes.ContainsFunc(cell, unicode.IsLetter) })
	case isTotal(id):
		return true
	case len(r.cells) > 1 || bytes.IndexByte(id, ' ') < 0:
		return false
	}
	return looksLikeFooter(r) || len(b.columns) > 1 || len(b.held) > 0
}

func looksLikeFooter(r record) bool {
	first := r.cells[0]
	return isTotal(first) || len(r.cells) == 1 && (rowCount.Match(first) || r.afterGap && bytes.IndexByte(first, ' ') >= 0)
}

var (
	rowCount   = regexp.MustCompile(`(?i)^\(?\d+ (rows?|records?)\b`)
	totalLabel = regexp.MustCompile(`(?i)^(totals?|totale|totaal|(grand|sub) ?totals?|total général|total general|sum|summe|suma|somme|gesamt(summe|ergebnis)?)( ?:.*| \(.*)?$`)
)

func isTotal(cell []byte) bool {
	// Most ids are turned away here, at a fraction of the expression's cost.
	if len(cell) < 3 {
		return false
	}
	switch string([]byte{cell[0] | ' ', cell[1] | ' '}) {
	case "to", "gr", "su", "so", "ge":
		return totalLabel.Match(cell)
	}
	return false
}

// isRule reports whether the row is a line that a database client drew under the header.
func isRule(r record) bool {
	return bytes.HasPrefix(r.cells[0], []byte("---")) &&
		!slices.ContainsFunc(r.cells, func(cell []byte) bool { return len(bytes.Trim(cell, "-+")) > 0 })
}

// stripTextGuard removes what exporters put around digits to keep a spreadsheet from changing them: ="007" or '007.
func stripTextGuard(id []byte) []byte {
	switch {
	case len(id) > 3 && id[0] == '=' && id[1] == '"' && id[len(id)-1] == '"':
		return id[2 : len(id)-1]
	case len(id) > 1 && id[0] == '\'' && allDigits(id[1:]):
		return id[1:]
	}
	return id
}

var (
	// The sign tells these from hexadecimal ids such as 12E45.
	scientific = regexp.MustCompile(`^\d([.,]\d+)?[Ee]\+\d+$`)
	formatted  = regexp.MustCompile(`^\d+[.,]00?$|^\d{1,3}([,'’\x{a0}\x{202f}]\d{3})+([.,]00?)?$`)
	dayOfMonth = regexp.MustCompile(`^\d\d?-(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)$`)
	errorValue = regexp.MustCompile(`^#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|ERROR!|##+)$`)
)

// mangled says what an id has been turned into on its way through a spreadsheet, or returns "".
func mangled(id []byte) string {
	const maxMangled = 30
	switch {
	case string(id) == "NULL" || string(id) == `\N` || string(id) == "NaN" || id[0] == '#' && errorValue.Match(id):
		return "a missing value"
	case !isDigit(id[0]) || len(id) > maxMangled || allDigits(id):
		return ""
	case scientific.Match(id):
		return "a long number that a spreadsheet has rounded"
	case formatted.Match(id):
		return "a number that a spreadsheet has formatted"
	case dayOfMonth.Match(id):
		return "text that a spreadsheet has turned into a date"
	}
	return ""
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

func allDigits(text []byte) bool {
	return !bytes.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}
