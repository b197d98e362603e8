package dashboard

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/system/signals"
)

const (
	maxFiles  = 100
	maxSeries = 1000
	maxCells  = 2_000_000
)

// series is one line of a panel. Its cells stay text until it is chosen, so that a column of something else is no error.
type series struct {
	name, file string
	// query is the text that made it, if that is known, and otherwise its name, which Grafana often takes from the query.
	query string
	cells []cell
	// mark is the decimal mark where the format settles it, and likelyMark where it only suggests one.
	mark, likelyMark byte

	// points are in order of time, and leave out the gaps.
	points []point
	// rounded is a cell such as 1.23 Mil, if there is one.
	rounded cell
}

type cell struct {
	line int
	at   time.Time
	text string
}

type point struct {
	at    time.Time
	value float64
}

// errorf names the file and the line, where there is one.
func (s *series) errorf(line int, format string, args ...any) error {
	place := s.file
	if line > 0 {
		place += ":" + strconv.Itoa(line)
	}
	return fmt.Errorf("%s: %s", place, fmt.Sprintf(format, args...))
}

// open returns all the series of a source. A file of that name comes before a query.
func (r *reader) open(source string) ([]*series, error) {
	files := []string{source}
	if _, err := os.Stat(source); err != nil {
		matches, _ := filepath.Glob(source) // a query is seldom a valid pattern
		switch {
		case len(matches) > maxFiles:
			return nil, fmt.Errorf("%s matches over %d files; export the series joined by time", source, maxFiles)
		case len(matches) > 0:
			files = matches
		case r.Ask != nil && !fileName.MatchString(source):
			return r.ask(source)
		case strings.ContainsAny(source, "({") && !fileName.MatchString(source):
			return nil, errors.New("this is no file; if it is a query, add --prometheus URL with --from and --to")
		}
	}
	var all []*series
	cells := 0
	for _, file := range files {
		text, _, err := inputfile.Dashboard.Read(file)
		if errors.Is(err, os.ErrNotExist) {
			err = fmt.Errorf("there is no file %s; check the path", file)
		}
		if err != nil {
			return nil, err
		}
		found, err := r.parse(file, text)
		if err != nil {
			return nil, err
		}
		for _, s := range found {
			cells += len(s.cells)
			if len(files) > 1 {
				s.name = filepath.Base(file) + ": " + s.name
			}
		}
		all = append(all, found...)
		if cells > maxCells || len(all) > maxSeries {
			return nil, tooMuch(source)
		}
	}
	return all, nil
}

var fileName = regexp.MustCompile(`(?i)\.(csv|tsv|txt|json)$`)

func tooMuch(file string) error {
	return fmt.Errorf("%s has over %s series or %s values; export their sum, for the time around the incident", file, units.Count(maxSeries), units.Count(maxCells))
}

func (r *reader) parse(file string, text []byte) ([]*series, error) {
	if trimmed := bytes.TrimSpace(text); bytes.HasPrefix(trimmed, []byte("{")) || bytes.HasPrefix(trimmed, []byte("[")) {
		matrix, err := signals.ReadPast(trimmed)
		if err != nil {
			return nil, fmt.Errorf("%s: %w; give a whole reply of /api/v1/query_range, or a panel's CSV", file, err)
		}
		return r.fromMatrix(file, "", matrix)
	}
	return r.readTable(file, text)
}

// ask takes about 500 points by default, at a step that usual scrape intervals divide.
func (r *reader) ask(query string) ([]*series, error) {
	const points, usualScrape = 500, 15 * time.Second
	from, to := r.from.at, r.to.at
	switch {
	case from.IsZero() || to.IsZero():
		return nil, errors.New("a query needs the incident's time; add --from and --to as times, such as 2026-03-01T14:05:00Z")
	case !to.After(from):
		return nil, errors.New("--to is not after --from; swap them")
	case r.times.local != "":
		return nil, fmt.Errorf("%s has a time without a zone; end it with Z for UTC, or add --zone", r.times.local)
	case grafanaVariable.MatchString(query):
		return nil, fmt.Errorf("only Grafana knows %s; put its value in the query, such as 1m for an interval", grafanaVariable.FindString(query))
	}
	step := to.Sub(from) / points
	if step > usualScrape/3 {
		step = (step + usualScrape - 1).Truncate(usualScrape)
	}
	step = cmp.Or(r.Step, max(step.Round(time.Second), time.Second))
	// A value is about the window before it, so the last ones that matter come after the incident's end.
	window, _ := windowOf(query)
	matrix, err := r.Ask(query, from, to.Add(cmp.Or(window, r.Window)/2), step)
	if err != nil {
		return nil, fmt.Errorf("%w; check --prometheus, --header and the query", err)
	}
	return r.fromMatrix("the query", query, matrix)
}

var grafanaVariable = regexp.MustCompile(`\$\{?[a-zA-Z_]\w*\}?`)

func (r *reader) fromMatrix(file, query string, matrix []model.SampleStream) ([]*series, error) {
	if len(matrix) > maxSeries {
		return nil, tooMuch(file)
	}
	r.times.zoned = file
	var all []*series
	for _, stream := range matrix {
		s := &series{name: stream.Metric.String(), file: file, mark: '.'}
		if len(stream.Metric) == 0 {
			s.name = cmp.Or(query, "its series")
		}
		s.query = cmp.Or(query, s.name)
		if len(stream.Histograms) > 0 {
			return nil, s.errorf(0, "it gives histograms; put histogram_quantile() or histogram_count() around it")
		}
		for _, pair := range stream.Values {
			at := pair.Timestamp.Time()
			if !plausible(at) {
				return nil, s.errorf(0, "%s is not a time from 2000 to 2099; give the reply as the server sent it", pair.Timestamp)
			}
			s.cells = append(s.cells, cell{at: at, text: pair.Value.String()})
		}
		all = append(all, s)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s has no series; check the metric's name and labels, and that the server still keeps that time", file)
	}
	return all, nil
}

// choose returns the series that make a figure. It never picks or adds by itself: a panel may show a total beside its parts.
func (r *reader) choose(all []*series, m *metric.Metric) ([]*series, error) {
	chosen, pattern := all, r.Series[m.Name]
	if pattern != "" {
		chosen = slices.DeleteFunc(slices.Clone(all), func(s *series) bool { return !strings.EqualFold(s.name, pattern) })
	}
	if len(chosen) == 0 {
		wildcard := regexp.MustCompile("(?is)^" + strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "")), `\*`, ".*") + "$")
		chosen = slices.DeleteFunc(slices.Clone(all), func(s *series) bool { return !wildcard.MatchString(s.name) })
	}
	adds := m.Units[0] == metric.PerSecond
	switch {
	case len(chosen) == 0:
		return nil, fmt.Errorf("no series is called %s; there are %s. Name one, where * stands for any text", quoted(pattern), names(all))
	case len(chosen) == 1, adds && strings.Contains(pattern, "*"):
		return chosen, nil
	case adds:
		return nil, fmt.Errorf("there are %d series: %s; choose one with --series %s=NAME, or add them up with --series '%[3]s=*'", len(chosen), names(chosen), m.Name)
	}
	return nil, fmt.Errorf("there are %d series, which cannot be added up: %s; choose one with --series %s=NAME, where * stands for any text", len(chosen), names(chosen), m.Name)
}

// quoted leaves the quotes in a series' labels as they are, so that the name can be pasted into a shell.
func quoted(name string) string {
	escaped := metric.Quote(name)
	return "'" + strings.ReplaceAll(escaped[1:len(escaped)-1], `\"`, `"`) + "'"
}

func names(all []*series) string {
	const maxListed = 8
	var listed []string
	for _, s := range all[:min(len(all), maxListed)] {
		listed = append(listed, quoted(s.name))
	}
	if len(all) > maxListed {
		listed = append(listed, "and more")
	}
	return strings.Join(listed, ", ")
}
