package keyfile

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// layout says where in a file the keys are.
type layout struct {
	separator separator
	// header is the row of names, if there is one. The keys begin after line keysAfter.
	header    record
	keysAfter int
	columns   []string
	// weight is -1 if there is no such column.
	id, weight int
}

// sample is the start of a file, split at one separator.
type sample struct {
	separator separator
	records   []record
	// err is what ended the sample early.
	err error
}

var separatorLine = regexp.MustCompile(`^"?(?i:sep)=([,;\t| ])"?[,;\t]*(?:\r|\n|$)`)

func findLayout(name source, head []byte, options Options) (layout, error) {
	shape := layout{weight: -1}
	// In order of preference: a comma is the likeliest to be part of a cell.
	candidates := []separator{'\t', ';', ',', '|'}
	if stated := separatorLine.FindSubmatch(head); stated != nil {
		candidates, shape.keysAfter = []separator{separator(stated[1][0])}, 1
	}
	if stated, given := separators[options.Separator]; given {
		candidates = []separator{stated}
	} else if shape.keysAfter == 0 && options.Weight == "" && isAddressList(name, head) {
		candidates = []separator{addressLines}
	}
	samples := make([]sample, len(candidates))
	for i, candidate := range candidates {
		samples[i] = takeSample(name, head, candidate, shape.keysAfter)
	}

	headless := options.Header != nil && !*options.Header
	chosen, headerAt := guessSeparator(samples), -1
	if wanted := cmp.Or(options.Column, options.Weight); wanted != "" && !headless {
		chosen, headerAt = findNamed(samples, chosen, wanted)
	}
	if headerAt < 0 {
		if !options.Verbatim {
			chosen.records = slices.DeleteFunc(chosen.records, func(r record) bool { return r.comment })
		}
		if len(chosen.records) == 0 {
			return shape, cmp.Or(chosen.err, name.noKeys())
		}
	}
	if headerAt < 0 && !headless {
		var err error
		headerAt, err = guessHeader(name, chosen, options)
		if err != nil {
			return shape, err
		}
	}
	shape.separator = chosen.separator
	width := usualWidth(chosen.records)
	if headerAt >= 0 {
		shape.header = chosen.records[headerAt]
		shape.keysAfter, width = shape.header.line, len(shape.header.cells)
	}
	if width > maxColumns {
		return shape, name.errorf(cmp.Or(shape.header.line, 1), "there are over %d columns; put each key on its own line, with the columns that you use", maxColumns)
	}
	shape.nameColumns(width)
	if err := shape.chooseColumns(name, options); err != nil {
		return shape, err
	}
	if width == 1 && options.Separator == "" {
		return shape, checkNotAligned(name, chosen.records[headerAt+1:])
	}
	return shape, nil
}

func takeSample(name source, head []byte, between separator, after int) sample {
	s, taken := newScanner(name, bytes.NewReader(head), between), sample{separator: between}
	for len(taken.records) < headRows && s.next() {
		if s.record.line > after {
			taken.records = append(taken.records, s.record.clone())
		}
	}
	taken.err = s.err
	return taken
}

var address = regexp.MustCompile(`^(/|(?i:https?)://)`)

// isAddressList reports whether the file has one path or URL on each line, so that a comma or semicolon in some is part of them.
func isAddressList(name source, head []byte) bool {
	var addresses, whole, others int
	for _, r := range takeSample(name, head, noSeparator, 0).records {
		switch line := r.cells[0]; {
		case r.comment:
		case bytes.ContainsAny(line, "\t|"), !address.Match(line) && line[0] != '"' && bytes.ContainsAny(line, ",;"):
			return false // a header, or another sign of a table
		case !address.Match(line):
			others++
		case bytes.ContainsAny(line, ",;"):
			addresses++
		default:
			addresses, whole = addresses+1, whole+1
		}
	}
	return whole > 0 && addresses >= others
}

// guessSeparator picks the separator that most rows have. It is never the pipe, which ids
// hold too. A plain list counts as CSV, so that a stray second cell in it is noticed.
func guessSeparator(samples []sample) sample {
	fallback, longest := samples[0], 0
	for _, s := range samples {
		longest = max(longest, len(s.records))
	}
	for _, s := range samples {
		if s.separator == ',' {
			fallback = s
		}
		split := 0
		for _, r := range s.records {
			if r.written > 1 {
				split++
			}
		}
		if s.separator != '|' && 2*split > longest {
			return s
		}
	}
	return fallback
}

// findNamed returns the widest row that has the wanted name: a title can have it too.
func findNamed(samples []sample, likely sample, wanted string) (chosen sample, at int) {
	chosen, at, wanted = likely, -1, normalizeName(wanted)
	widest := 0
	for _, s := range append([]sample{likely}, samples...) {
		for i, r := range s.records {
			if len(r.cells) > widest && slices.ContainsFunc(r.cells, func(cell []byte) bool { return normalizeName(string(cell)) == wanted }) {
				chosen, at, widest = s, i, len(r.cells)
			}
		}
	}
	return chosen, at
}

// normalizeName lets "Product ID" stand for product_id.
func normalizeName(name string) string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return unicode.IsSpace(r) || r == '_' || r == '-' })
	return strings.Join(words, " ")
}

// usualWidth is the commonest number of cells in a row; of two, the greater.
func usualWidth(records []record) (usual int) {
	counts := map[int]int{}
	for _, r := range records {
		width := len(r.cells)
		counts[width]++
		if counts[width] > counts[usual] || counts[width] == counts[usual] && width > usual {
			usual = width
		}
	}
	return usual
}

var (
	idName      = regexp.MustCompile(`^(id|sku|key|uuid)$`)
	addressName = regexp.MustCompile(`^(url|path|address|loc)$`)
	listHeading = regexp.MustCompile(`^(\pL+ )?(id|sku|key|uuid|guid|slug|url|path)s?$`)
)

// guessHeader returns the header's place in a file where no name shows it, or -1 for a plain list.
func guessHeader(name source, s sample, options Options) (int, error) {
	records := s.records
	if width := usualWidth(records); width > 1 {
		return slices.IndexFunc(records, func(r record) bool { return len(r.cells) >= width }), nil
	}
	odd := countTitleRows(records)
	last := max(odd-1, 0)
	for at := last; at >= 0; at-- {
		if listHeading.MatchString(normalizeName(string(records[at].cells[0]))) {
			return at, nil
		}
	}
	switch {
	case options.Column != "":
		return last, nil
	case options.Header != nil:
		return statedHeader(name, records, last)
	case odd > 0 && options.Separator != "none":
		return 0, name.errorf(records[last].line, "%s is unlike the ids below it; if it is the heading, add column: %[1]s to keys, and if it is an id, add header: false", quote(records[last].cells[0]))
	}
	return -1, nil
}

// statedHeader finds the heading of a list that is said to have one, where last is the last of its top rows that is unlike the rest.
// That alone does not make the rows above it titles: among cities, New York is the only one with a space.
func statedHeader(name source, records []record, last int) (int, error) {
	const maxTitles = 4
	hasDigit := func(r record) bool { return bytes.ContainsAny(r.cells[0], "0123456789") }
	aboveNumbers := last > 0 && !hasDigit(records[last]) && hasDigit(records[last+1])
	other := slices.IndexFunc(records[1:min(len(records), maxTitles)], func(r record) bool { return r.afterGap }) + 1
	switch {
	case aboveNumbers && records[last].afterGap:
		return last, nil
	case aboveNumbers && bytes.Contains(records[0].cells[0], []byte(" ")):
		other = last
	case other == 0 || hasDigit(records[other]):
		return 0, nil
	}
	return 0, name.errorf(records[other].line, "the heading may be %s, or %s under a title; name it with column: in keys", quote(records[0].cells[0]), quote(records[other].cells[0]))
}

// countTitleRows counts the rows at the top of a plain list up to the last that lacks
// a digit where all later ones have one, or has a space where none of them does.
func countTitleRows(records []record) (count int) {
	const maxTitles = 10
	hasDigit := func(r record) bool { return bytes.ContainsAny(r.cells[0], "0123456789") }
	hasSpace := func(r record) bool { return bytes.Contains(r.cells[0], []byte(" ")) }
	for len(records) > 0 && looksLikeFooter(records[len(records)-1]) {
		records = records[:len(records)-1]
	}
	top := min(maxTitles, (len(records)+1)/2)
	body := records[top:]
	if len(body) == 0 {
		return 0
	}
	isAddress := func(r record) bool { return address.Match(r.cells[0]) }
	if !slices.ContainsFunc(body, func(r record) bool { return !isAddress(r) }) {
		return slices.IndexFunc(records, isAddress)
	}
	digits := !slices.ContainsFunc(body, func(r record) bool { return !hasDigit(r) })
	spaces := slices.ContainsFunc(body, hasSpace)
	for i, r := range records[:top] {
		if digits && !hasDigit(r) || !spaces && hasSpace(r) {
			count = i + 1
		}
	}
	return count
}

var countAndID = regexp.MustCompile(`^\d+ +\S+$|\S {2,}\S`)

// checkNotAligned keeps the output of uniq -c and its like from being taken for ids.
func checkNotAligned(name source, records []record) error {
	if len(records) == 0 || slices.ContainsFunc(records, func(r record) bool { return !countAndID.Match(r.cells[0]) }) {
		return nil
	}
	return name.errorf(records[0].line, "%s looks like columns with spaces between them; add separator: space to keys, or separator: none if it is one id", quote(records[0].cells[0]))
}

func (l *layout) nameColumns(width int) {
	for i := range width {
		name := strings.Join(strings.Fields(string(cellAt(l.header.cells, i))), " ")
		if name == "" || strings.ContainsFunc(name, unicode.IsControl) || slices.ContainsFunc(l.columns, func(taken string) bool { return strings.EqualFold(taken, name) }) {
			name = "column" + strconv.Itoa(i+1)
		}
		l.columns = append(l.columns, name)
	}
}

func (l *layout) chooseColumns(name source, options Options) (err error) {
	likely := l.columnsWhere(idName.MatchString)
	if len(likely) == 0 {
		likely = l.columnsWhere(addressName.MatchString)
	}
	switch {
	case options.Column != "":
		l.id, err = l.find(name, "column", options.Column)
	case len(likely) == 1:
		l.id = likely[0]
	case len(l.columns) > 1:
		err = name.errorAt("column", l.header.line, "which of the columns %s holds the ids is not known; name it with column:, or give its number and header: false, or add separator: none if each line is one id",
			quote(strings.Join(l.columns, ", ")))
	}
	if err != nil || options.Weight == "" {
		return err
	}
	l.weight, err = l.find(name, "weight", options.Weight)
	if err == nil && l.weight == l.id {
		err = name.errorAt("weight", l.header.line, "%s is the column of ids; name another, or remove weight", quote(options.Weight))
	}
	return err
}

func (l *layout) columnsWhere(named func(string) bool) (columns []int) {
	for i, cell := range l.header.cells {
		if named(normalizeName(string(cell))) {
			columns = append(columns, i)
		}
	}
	return columns
}

func (l *layout) find(name source, key, wanted string) (int, error) {
	matches := l.columnsWhere(func(name string) bool { return name == normalizeName(wanted) })
	number, notNumber := strconv.Atoi(wanted)
	switch {
	case len(matches) == 1:
		return matches[0], nil
	case len(matches) > 1:
		return 0, name.errorAt(key, l.header.line, "columns %d and %d are both called %s; rename one", matches[0]+1, matches[1]+1, quote(wanted))
	case slices.Contains(l.columns, wanted):
		return slices.Index(l.columns, wanted), nil
	case l.header.line == 0 && notNumber == nil && number >= 1 && number <= len(l.columns):
		return number - 1, nil
	case l.header.line == 0:
		return 0, name.errorAt(key, 0, "there is no column %s in a file without a header; give a number from 1 to %d", quote(wanted), len(l.columns))
	case notNumber == nil:
		return 0, name.errorAt(key, l.header.line, "no column is called %d; use its name, or add header: false if this line is a key", number)
	}
	return 0, name.errorAt(key, l.header.line, "there is no column %s; %s", quote(wanted), problem.Suggest(wanted, l.columns))
}
