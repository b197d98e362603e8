package report

import (
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"
)

// page lays text out for a terminal. Its methods tame the text that they
// are given, except for leads, which are the report's own words.
type page struct {
	palette
	width int
	lines []string
}

// narrowestText is the least room that wrapped text gets, however narrow the terminal.
const narrowestText = 20

func (p *page) add(line string) { p.lines = append(p.lines, strings.TrimRight(line, " ")) }

// gap starts a section.
func (p *page) gap() { p.add("") }

// hang adds lead and then text, wrapped so that all its lines start in one column.
func (p *page) hang(lead string, style lipgloss.Style, text string) {
	p.hangWithin(p.width, lead, style, text)
}

func (p *page) hangWithin(width int, lead string, style lipgloss.Style, text string) {
	// A target can answer with a whole page; the saved files have all of it.
	const longest = 600
	indent := lipgloss.Width(lead)
	for _, line := range wrap(ansi.Truncate(tame(text), longest, "…"), max(width-indent, narrowestText)) {
		p.add(lead + style.Render(line))
		lead = strings.Repeat(" ", indent)
	}
}

// wrap breaks only at spaces where it can, so that names such as flash-sale stay whole.
func wrap(text string, width int) []string {
	var lines []string
	var line string
	for i, word := range strings.Split(text, " ") {
		switch {
		case i == 0:
			line = word
		case lipgloss.Width(line+" "+word) <= width:
			line += " " + word
		default:
			lines, line = append(lines, line), word
		}
		if lipgloss.Width(line) > width {
			pieces := strings.Split(ansi.Hardwrap(line, width, true), "\n")
			lines, line = append(lines, pieces[:len(pieces)-1]...), pieces[len(pieces)-1]
		}
	}
	return append(lines, line)
}

// facts adds short phrases on as few lines as it can without splitting one.
func (p *page) facts(lead string, facts ...string) {
	const separator = " · "
	var line string
	for _, fact := range facts {
		if line != "" && fact != "" && lipgloss.Width(lead+line+separator+tame(fact)) > p.width {
			p.hang(lead, p.plain, line)
			lead, line = strings.Repeat(" ", lipgloss.Width(lead)), ""
		}
		line = join(separator, line, tame(fact))
	}
	p.hang(lead, p.plain, line)
}

// verbatim adds text that may be copied, and so is neither wrapped nor cut.
func (p *page) verbatim(lead, text string) {
	for line := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		p.add(lead + tame(line))
		lead = strings.Repeat(" ", lipgloss.Width(lead))
	}
}

// row is a table's line: a subject on the left, figures on the right and details below.
// The heading has no lead. Figures are set apart by two spaces or more.
type row struct {
	lead    string
	style   lipgloss.Style
	subject string
	figures string
	// reason has a line to itself, while details share lines where they fit.
	reason  string
	details []string
	// cause is set off below the details, with its first line in bold.
	cause []string
}

// table starts all figures in one column, wrapping subjects that reach into it.
// Where that would leave the subjects too little room, the figures go below them.
func (p *page) table(detailIndent int, rows []row) {
	const gutter, leastSubject = 2, 40
	var left, right int
	for _, r := range rows {
		left = max(left, lipgloss.Width(r.lead+tame(r.subject)))
		right = max(right, lipgloss.Width(r.figures))
	}
	column := min(left, p.width-right-gutter)
	indent := strings.Repeat(" ", detailIndent)
	for _, r := range rows {
		if first := len(p.lines); column >= min(left, leastSubject) {
			p.hangWithin(column, r.lead, r.style, r.subject)
			p.lines[first] = padRight(p.lines[first], column+gutter) + r.style.Render(strings.TrimRight(r.figures, " "))
		} else {
			p.hang(r.lead, r.style, r.subject)
			if r.lead != "" {
				p.facts(indent, each(strings.Split(r.figures, "  "), strings.TrimSpace)...)
			}
		}
		if r.reason != "" {
			p.hang(indent, p.plain, r.reason)
		}
		if join("", r.details...) != "" {
			p.facts(indent, r.details...)
		}
		for i, line := range r.cause {
			if i == 0 {
				p.hang(indent+"→ ", p.strong, line)
			} else {
				p.hang(indent+"  ", p.plain, line)
			}
		}
	}
}
