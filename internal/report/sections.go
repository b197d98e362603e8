package report

import (
	"io"
	"strings"

	"github.com/charmbracelet/lipgloss"
)

// Section is a titled list of facts, as check prints them.
type Section struct {
	Title string
	Facts []Fact
}

// Fact is a line of a Section. The subjects line up in a column.
type Fact struct{ Subject, Text string }

// Sections writes the sections that have any facts.
func Sections(w io.Writer, sections []Section, style Style) error {
	const widestSubject = 28
	p := &page{palette: style.palette(), width: style.width()}
	for _, section := range sections {
		if len(section.Facts) == 0 {
			continue
		}
		if len(p.lines) > 0 {
			p.gap()
		}
		p.hang("", p.strong, section.Title)
		column := 0
		for _, fact := range section.Facts {
			column = max(column, min(lipgloss.Width(tame(fact.Subject)), widestSubject))
		}
		for _, fact := range section.Facts {
			p.hang("  "+padRight(tame(fact.Subject), column)+strings.Repeat(" ", min(column, 2)), p.plain, fact.Text)
		}
	}
	_, err := io.WriteString(w, strings.Join(p.lines, "\n")+"\n")
	return err
}
