package report

import (
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/lipgloss"
	"github.com/muesli/termenv"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

// Style says what the output can show.
type Style struct {
	Color bool
	// Width is in columns. 0 stands for 100.
	Width int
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

// tame spells out whatever could move the cursor, start a line or reorder the
// text around it. Keys, values and error messages all come from outside.
func tame(text string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(text[:size])
		} else {
			quoted := strconv.Quote(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return out.String()
}

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" }), separator)
}

// prefixed keeps empty text empty.
func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

// ifAny is empty for 0, and otherwise puts n before the words.
func ifAny[N int | int64](n N, words string) string {
	if n == 0 {
		return ""
	}
	return units.Count(n) + " " + words
}

func padRight(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-lipgloss.Width(text)))
}

func padLeft(text string, width int) string {
	return strings.Repeat(" ", max(0, width-lipgloss.Width(text))) + text
}
