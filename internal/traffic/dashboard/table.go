package dashboard

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/traffic/keyfile"
)

var (
	timeHeading = regexp.MustCompile(`(?i)^[_@]?(time|timestamp|date ?time|date)( \d+| \(.*\))?$`)
	// nameHeading is the column that says whose value a row has, as in Grafana 6 and in "series to rows".
	nameHeading = regexp.MustCompile(`(?i)^(series|metric)$`)
)

// table gathers the series of one CSV file.
type table struct {
	file string
	// heading is the latest row of names. A file may hold several tables, one under the other.
	heading []string
	// timeOf has for each column the column with its times, or -1 if it has no values. It is nil above the first row of data.
	timeOf     []int
	nameColumn int
	series     []*series
	byPlace    map[place]*series
	// stamps has the text of every time, and waiting the cells that get one once the file has shown how its dates are written.
	stamps  []stamp
	waiting []waitingCell
}

type place struct {
	column int
	name   string
}

type waitingCell struct {
	series *series
	stamp  int
	text   string
}

func (r *reader) readTable(file string, text []byte) ([]*series, error) {
	rows, err := keyfile.NewCells(file, text)
	if err != nil {
		return nil, err
	}
	t := &table{file: file, byPlace: map[place]*series{}}
	if err := t.readRows(rows); err != nil {
		return nil, err
	}
	if len(t.series) == 0 {
		return nil, fmt.Errorf("%s has no rows with a date, a time and a value; export a time series panel with Inspect, Data, Download CSV", file)
	}
	times, err := r.times.readAll(file, t.stamps)
	if err != nil {
		return nil, err
	}
	for _, w := range t.waiting {
		w.series.cells = append(w.series.cells, cell{t.stamps[w.stamp].line, times[w.stamp], w.text})
		if rows.CommaSeparated() {
			w.series.likelyMark = '.'
		}
	}
	// A column of remarks is no series. If there is nothing else, the error for its first cell says more.
	numeric := slices.DeleteFunc(slices.Clone(t.series), func(s *series) bool {
		return !slices.ContainsFunc(s.cells, func(c cell) bool { return printedValue.MatchString(plainSpaces(strings.TrimPrefix(c.text, "-"))) })
	})
	if len(numeric) > 0 {
		return numeric, nil
	}
	return t.series, nil
}

func (t *table) readRows(rows *keyfile.Cells) error {
	// A row without a time is a footnote if no data follow it.
	var stray error
	for {
		line, cells, err := rows.Next()
		switch {
		case cells == nil:
			return err
		case slices.ContainsFunc(cells, timeHeading.MatchString):
			t.heading, t.timeOf = cells, nil
			continue
		case t.timeOf == nil && !t.layOut(cells):
			continue
		}
		first := slices.IndexFunc(t.timeOf, func(column int) bool { return column >= 0 })
		if first >= 0 && !slices.ContainsFunc(t.timeOf, func(column int) bool { return column >= 0 && startsLikeTime.MatchString(cellAt(cells, column)) }) {
			stray = fmt.Errorf("%s:%d: %s is not a time; mend the row, or delete it", t.file, line, metric.Quote(cellAt(cells, t.timeOf[first])))
			continue
		}
		if stray != nil {
			return stray
		}
		if err := t.add(line, cells); err != nil {
			return err
		}
	}
}

// layOut says what each column is, if cells is a row of data. Any other row above the data is a title or the heading.
func (t *table) layOut(cells []string) bool {
	isTime := func(column int) bool { return timeHeading.MatchString(cellAt(t.heading, column)) }
	if !slices.ContainsFunc(t.heading, timeHeading.MatchString) {
		found := slices.IndexFunc(cells, looksLikeTime)
		if found < 0 || len(cells) < 2 {
			t.heading = cells
			return false
		}
		isTime = func(column int) bool { return column == found }
	}
	width := len(t.heading)
	if width < 2 {
		t.heading, width = nil, len(cells)
	}
	t.timeOf, t.nameColumn = make([]int, width), slices.IndexFunc(t.heading, nameHeading.MatchString)
	latest := -1
	for column := width - 1; column >= 0; column-- {
		if isTime(column) {
			latest = column
		}
	}
	for column := range width {
		t.timeOf[column] = latest
		if isTime(column) {
			latest, t.timeOf[column] = column, -1
		} else if column == t.nameColumn {
			t.timeOf[column] = -1
		}
	}
	return true
}

func (t *table) add(line int, cells []string) error {
	if len(cells) > len(t.timeOf) {
		return fmt.Errorf("%s:%d: the row has %d cells for %d columns; put quotes around a number that holds a comma", t.file, line, len(cells), len(t.timeOf))
	}
	stamped := -1
	for column, text := range cells {
		timeColumn := t.timeOf[column]
		if timeColumn < 0 || text == "" {
			continue
		}
		if timeColumn != stamped {
			t.stamps, stamped = append(t.stamps, stamp{line, cellAt(cells, timeColumn)}), timeColumn
		}
		t.waiting = append(t.waiting, waitingCell{t.seriesAt(column, cells), len(t.stamps) - 1, text})
		if len(t.waiting) > maxCells || len(t.series) > maxSeries {
			return tooMuch(t.file)
		}
	}
	return nil
}

func (t *table) seriesAt(column int, cells []string) *series {
	name := strings.Join(strings.Fields(cellAt(t.heading, column)), " ")
	switch {
	case t.nameColumn >= 0 && strings.EqualFold(name, "value"):
		name = cellAt(cells, t.nameColumn)
	case t.nameColumn >= 0:
		name = cellAt(cells, t.nameColumn) + " " + name
	case name == "":
		name = "column " + strconv.Itoa(column+1)
	}
	at := place{column, name}
	if t.byPlace[at] == nil {
		t.byPlace[at] = &series{name: name, query: name, file: t.file}
		t.series = append(t.series, t.byPlace[at])
	}
	return t.byPlace[at]
}

func cellAt(cells []string, column int) string {
	if column < len(cells) {
		return cells[column]
	}
	return ""
}
