package report

import (
	"io"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"
	"github.com/muesli/termenv"

	"github.com/cachedrill/cachedrill/internal/base/facts"
)

// Style says what the output can show.
type Style struct {
	Color bool
	// Width is in columns. 0 stands for 100.
	Width int
	// Details asks for the whole of a run's verdict, and not only what fits on one screen.
	Details bool
}

func (s Style) width() int {
	if s.Width <= 0 {
		return 100
	}
	return s.Width
}

// palette uses only the terminal's own basic colours, which suit its background.
type palette struct{ plain, strong, faint, good, doubtful, bad lipgloss.Style }

func (s Style) palette() palette {
	renderer := lipgloss.NewRenderer(io.Discard)
	renderer.SetColorProfile(termenv.Ascii)
	if s.Color {
		renderer.SetColorProfile(termenv.ANSI)
	}
	plain := renderer.NewStyle()
	return palette{
		plain:    plain,
		strong:   plain.Bold(true),
		faint:    plain.Faint(true),
		good:     plain.Foreground(lipgloss.Color("2")),
		doubtful: plain.Foreground(lipgloss.Color("3")).Bold(true),
		bad:      plain.Foreground(lipgloss.Color("1")).Bold(true),
	}
}

func padRight(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-lipgloss.Width(text)))
}

func padLeft(text string, width int) string {
	return strings.Repeat(" ", max(0, width-lipgloss.Width(text))) + text
}

// page lays text out for a terminal. A lead is what stands left of a text: a label, a sign or an indent.
// Leads are the report's own words, and all other text is sanitized.
type page struct {
	palette
	width int
	lines []string
	// clipped is set if a row was cut short to keep it on one line.
	clipped bool
}

// minTextWidth is the least width that wrapped text gets, however narrow the terminal.
const minTextWidth = 20

func newPage(style Style) *page { return &page{palette: style.palette(), width: style.width()} }

func (p *page) write(w io.Writer) error {
	_, err := io.WriteString(w, strings.Join(p.lines, "\n")+"\n")
	return err
}

func (p *page) add(line string) { p.lines = append(p.lines, strings.TrimRight(line, " ")) }

// height counts a line that is too wide, such as a long path, as often as the terminal will wrap it.
func (p *page) height() (n int) {
	for _, line := range p.lines {
		n += 1 + max(lipgloss.Width(line)-1, 0)/p.width
	}
	return n
}

// items adds a paragraph for each item that is not empty, with the lead before the first.
func (p *page) items(lead, bullet string, items []string) {
	for _, item := range items {
		if item != "" {
			p.paragraph(lead+bullet, p.plain, item)
			lead = strings.Repeat(" ", lipgloss.Width(lead))
		}
	}
}

// gap starts a section.
func (p *page) gap() { p.add("") }

// paragraph adds lead and then text, wrapped so that all its lines start in one column.
func (p *page) paragraph(lead string, style lipgloss.Style, text string) {
	p.paragraphWithin(p.width, lead, style, text)
}

func (p *page) paragraphWithin(width int, lead string, style lipgloss.Style, text string) {
	// A target can answer with a whole page; the saved files have all of it.
	const maxLength = 600
	indent := lipgloss.Width(lead)
	for _, line := range Wrap(ansi.Truncate(Sanitize(text), maxLength, "…"), max(width-indent, minTextWidth)) {
		p.add(lead + style.Render(line))
		lead = strings.Repeat(" ", indent)
	}
}

// Wrap breaks only at spaces where it can, so that names such as flash-sale stay whole.
func Wrap(text string, width int) []string {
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

// phrases adds short phrases on as few lines as it can without splitting one.
func (p *page) phrases(lead string, facts ...string) {
	const separator = " · "
	var line string
	for _, fact := range facts {
		if line != "" && fact != "" && lipgloss.Width(lead+line+separator+Sanitize(fact)) > p.width {
			p.paragraph(lead, p.plain, line)
			lead, line = strings.Repeat(" ", lipgloss.Width(lead)), ""
		}
		line = join(separator, line, Sanitize(fact))
	}
	p.paragraph(lead, p.plain, line)
}

// verbatim adds text that may be copied, and so is neither wrapped nor cut.
func (p *page) verbatim(lead, text string) {
	for line := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		p.add(lead + Sanitize(line))
		lead = strings.Repeat(" ", lipgloss.Width(lead))
	}
}

// row is a table's line: a subject on the left, figures on the right and details below.
type row struct {
	lead          string
	strong, faint bool
	subject       string
	figures       []string
	// oneLine cuts the subject short where it would otherwise be wrapped.
	oneLine bool
	// reason has a line to itself, while details share lines where they fit.
	reason  string
	details []string
}

const gutter = "  "

// table is a section of rows under a heading.
func (p *page) table(detailIndent int, heading row, rows []row) {
	if len(rows) == 0 {
		return
	}
	p.gap()
	heading.faint = true
	p.rows(detailIndent, append([]row{heading}, rows...))
}

// rows starts all figures in one column, wrapping subjects that reach into it.
// Where that would leave the subjects too narrow a column, the figures go below them.
func (p *page) rows(detailIndent int, rows []row) {
	const minSubject = 40
	var left, right int
	for _, r := range rows {
		left = max(left, lipgloss.Width(r.lead+Sanitize(r.subject)))
		right = max(right, lipgloss.Width(strings.Join(r.figures, gutter)))
	}
	column := min(left, p.width-right-len(gutter))
	inColumns := column >= min(left, minSubject)
	indent := strings.Repeat(" ", detailIndent)
	for _, r := range rows {
		style := p.plain
		if r.faint {
			style = p.faint
		} else if r.strong {
			style = p.strong
		}
		switch first := len(p.lines); {
		case r.oneLine && (!inColumns || lipgloss.Width(r.lead+Sanitize(r.subject)) > column):
			p.squeeze(r)
		case inColumns:
			p.paragraphWithin(column, r.lead, style, r.subject)
			p.lines[first] = strings.TrimRight(padRight(p.lines[first], column+len(gutter))+style.Render(strings.TrimRight(strings.Join(r.figures, gutter), " ")), " ")
		default:
			p.paragraph(r.lead, style, r.subject)
			if !r.faint && len(r.figures) > 0 {
				p.phrases(indent, each(r.figures, strings.TrimSpace)...)
			}
		}
		if r.reason != "" {
			p.paragraph(indent, p.plain, r.reason)
		}
		if join("", r.details...) != "" {
			p.phrases(indent, r.details...)
		}
	}
}

// squeeze keeps a row on one line. It gives up the columns first, then all figures but the first, and then the subject's end.
func (p *page) squeeze(r row) {
	subject, figures := Sanitize(r.subject), each(r.figures, strings.TrimSpace)
	line := r.lead + subject + gutter + join(gutter, figures...)
	if lipgloss.Width(line) > p.width {
		room := max(p.width-lipgloss.Width(r.lead+gutter+figures[0]), minTextWidth)
		line, p.clipped = r.lead+ansi.Truncate(subject, room, "…")+gutter+figures[0], true
	}
	p.add(line)
}

// widest is the width of a column with the given heading.
func widest[T any](heading string, items []T, cell func(T) string) int {
	width := len(heading)
	for _, item := range items {
		width = max(width, lipgloss.Width(cell(item)))
	}
	return width
}

// Sections writes the sections that have any facts.
func Sections(w io.Writer, sections []facts.Section, style Style) error {
	p := newPage(style)
	p.sections(sections...)
	return p.write(w)
}

func (p *page) sections(sections ...facts.Section) {
	const maxSubjectWidth = 28
	for _, section := range sections {
		if len(section.Facts) == 0 {
			continue
		}
		p.heading(section.Title)
		column := 0
		for _, fact := range section.Facts {
			column = max(column, min(lipgloss.Width(Sanitize(fact.Subject)), maxSubjectWidth))
		}
		for _, fact := range section.Facts {
			p.paragraph("  "+padRight(Sanitize(fact.Subject), column)+strings.Repeat(" ", min(column, 2)), p.plain, fact.Text)
		}
	}
}

func (p *page) heading(title string) {
	if len(p.lines) > 0 {
		p.gap()
	}
	p.paragraph("", p.strong, title)
}
