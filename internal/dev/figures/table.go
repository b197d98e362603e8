package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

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
