package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

// row is one situation, which gives one or more figures.
type row struct {
	name string
	// slow rows are left out of the tests.
	slow bool
	run  func(*sheet) error
}

func (r row) measure() ([]figure, error) {
	s := &sheet{row: r.name}
	if err := r.run(s); err != nil {
		return nil, fmt.Errorf("%s: %w", r.name, err)
	}
	return s.figures, nil
}

// sheet collects a row's figures.
type sheet struct {
	row     string
	figures []figure
}

func (s *sheet) add(what string, simulated float64, published claim) {
	s.figures = append(s.figures, figure{s.row, what, simulated, published})
}

type figure struct {
	row, what string
	simulated float64
	claim
}

// claim is a published figure, and the simulated values that count as agreeing with it.
type claim struct {
	published, tolerance string
	least, most          float64
	unit                 unit
	// missedBecause explains a figure that the model is known to miss.
	missedBecause string
}

// unit writes a value.
type unit func(float64) string

func percent(n float64) string { return strconv.FormatFloat(n, 'f', 2, 64) + "%" }
func seconds(n float64) string { return units.Number(n) + " s" }
func millis(n float64) string  { return units.Number(n) + " ms" }

var (
	count     unit = units.Number
	perSecond unit = units.Rate
)

// near accepts a value within so many percent of the published one.
func near(published float64, u unit, percentage float64) claim {
	margin := published * percentage / 100
	return claim{published: u(published), tolerance: fmt.Sprintf("±%g%%", percentage), least: published - margin, most: published + margin, unit: u}
}

// points accepts a percentage within so many points of the published one.
func points(published, margin float64) claim {
	return claim{published: fmt.Sprintf("%g%%", published), tolerance: fmt.Sprintf("±%g points", margin), least: published - margin, most: published + margin, unit: percent}
}

func between(published string, u unit, least, most float64) claim {
	return claim{published: published, tolerance: u(least) + " to " + u(most), least: least, most: most, unit: u}
}

func under(published string, u unit, limit float64) claim {
	return claim{published: published, tolerance: "under " + u(limit), most: math.Nextafter(limit, 0), unit: u}
}

func exactly(published float64) claim {
	return claim{published: count(published), tolerance: "exactly", least: published, most: published, unit: count}
}

func (f figure) within() bool { return f.simulated >= f.least && f.simulated <= f.most }

func (f figure) cells() []string {
	verdict := "yes"
	if !f.within() {
		verdict = "NO"
		if f.missedBecause != "" {
			verdict = "no: " + f.missedBecause
		}
	}
	return []string{f.row, f.what, f.published, f.unit(f.simulated), f.tolerance, verdict}
}

// check reports each figure that misses without a known cause.
func check(figures []figure) (err error) {
	for _, f := range figures {
		if !f.within() && f.missedBecause == "" {
			err = errors.Join(err, fmt.Errorf("%s: %s: simulated %s, published %s (%s)", f.row, f.what, f.unit(f.simulated), f.published, f.tolerance))
		}
	}
	return err
}

var headings = []string{"Row", "Figure", "Published", "Simulated", "Tolerance", "Within"}

func printTable(out io.Writer, figures []figure) error {
	text := strings.Join(headings, "\t") + "\n"
	for _, f := range figures {
		text += strings.Join(f.cells(), "\t") + "\n"
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text); err != nil {
		return err
	}
	return table.Flush()
}

func markdownLine(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func updatePage(path string, figures []figure) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	updated, err := withTable(string(page), rows, figures)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, []byte(updated), 0o644)
}

// withTable replaces the page's table. A row that was not run keeps its lines.
func withTable(page string, all []row, figures []figure) (string, error) {
	head := markdownLine(headings) + strings.Repeat("|---", len(headings)) + "|\n"
	before, rest, found := strings.Cut(page, head)
	if !found {
		return "", fmt.Errorf("there is no table to update; start one with\n%s", head)
	}
	old := slices.Collect(strings.Lines(rest))
	end := 0
	for end < len(old) && strings.HasPrefix(old[end], "|") {
		end++
	}
	var lines []string
	for _, r := range all {
		start := len(lines)
		for _, f := range figures {
			if f.row == r.name {
				lines = append(lines, markdownLine(f.cells()))
			}
		}
		if len(lines) > start {
			continue
		}
		for _, line := range old[:end] {
			if strings.HasPrefix(line, "| "+r.name+" |") {
				lines = append(lines, line)
			}
		}
	}
	return before + head + strings.Join(lines, "") + strings.Join(old[end:], ""), nil
}
