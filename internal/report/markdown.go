package report

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// GitHub drops a step's summary that is over 1 MiB, so text is cut and so is the whole.
const (
	maxMarkdownText  = 600
	maxMarkdownItems = 20
	markdownBudget   = 900 << 10
)

// Markdown writes summary.md, in GitHub's dialect. What needs attention comes first.
func (v *View) Markdown(w io.Writer) error {
	m := &markdown{}
	m.block("## " + markdownVerdict(v.Judgement.Verdict) + " " + plainText(v.Title) + ": " + v.Tally)
	m.block("Run: " + plainText(v.Setting))
	if v.Recording.Plan.Simulated {
		m.block("**" + SimulatedNotice + "**")
	}
	m.list("🚨 Not undone: put these right by hand", each(v.Leftovers(maxMarkdownItems/2), func(left Leftover) string {
		return plainText(left.What) + "<br>By hand: " + plainLines(strings.Split(left.ByHand, "\n"))
	}))
	if v.RetryCommand != "" {
		m.list("To try again", []string{plainText(v.RetryCommand)})
	}
	m.list("Doubts", each(v.Judgement.Doubts, plainText))
	for _, f := range v.Findings {
		m.finding(f)
	}
	if len(v.Findings) > 0 && len(v.Bounds) > 0 {
		m.block("### Bounds")
	}
	m.table("| Verdict | Bound | Worst | When | Why |", "|---|---|--:|---|---|", each(v.Bounds, boundRow))
	m.table("| Chaos | When | Outcome | Details |", "|---|---|---|---|", each(v.Steps, stepRow))
	m.list("Against the incident", each(v.Incident, func(l IncidentLine) string { return plainText(l.String()) }))
	m.list("Load", each(loadLines(v), plainText))
	m.list("Failed requests", each(v.FailedRequests(), plainText))
	m.list("Warnings", each(v.Judgement.Notes, plainText))
	text := m.String()
	if len(text) > markdownBudget {
		text = text[:strings.LastIndexByte(text[:markdownBudget], '\n')] + "\n\nThe rest is in summary.json.\n\n"
	}
	_, err := io.WriteString(w, text)
	return err
}

// markdown ends every block with an empty line, so that summaries can be appended to one another.
type markdown struct{ strings.Builder }

func (m *markdown) block(lines ...string) { m.WriteString(strings.Join(lines, "\n") + "\n\n") }

var (
	markdownVerdicts = map[assertions.Verdict]string{assertions.Pass: "✅ PASS", assertions.Fail: "❌ FAIL"}
	markdownSteps    = map[assertions.Verdict]string{assertions.Pass: "✅ ", assertions.Fail: "🚨 ", assertions.Inconclusive: "⚠️ "}
)

func markdownVerdict(verdict assertions.Verdict) string {
	return cmp.Or(markdownVerdicts[verdict], "⚠️ INCONCLUSIVE")
}

// list takes items that are Markdown already.
func (m *markdown) list(heading string, items []string) {
	if len(items) == 0 {
		return
	}
	if more := len(items) - maxMarkdownItems; more > 0 {
		items = append(items[:maxMarkdownItems], fmt.Sprintf("and %s more, in summary.json", units.Count(more)))
	}
	m.block("### " + heading)
	m.block(each(items, func(item string) string { return "- " + item })...)
}

func tableRow(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |" }

func (m *markdown) table(heading, alignment string, rows []string) {
	if len(rows) > 0 {
		m.block(append([]string{heading, alignment}, rows...)...)
	}
}

func (m *markdown) finding(f RunFinding) {
	var lines []string
	fact := func(label string, items ...string) {
		switch {
		case len(items) > 1:
			lines = append(lines, "- **"+label+":**")
			lines = append(lines, each(items, func(item string) string { return "  - " + plainText(item) })...)
		case len(items) == 1 && items[0] != "":
			lines = append(lines, "- **"+label+":** "+plainText(items[0]))
		}
	}
	fact("Trigger", f.Trigger)
	fact("Effect", f.Effect)
	fact("Broke", each(f.Bounds, func(b Bound) string { return b.Name + ": " + b.Worst + prefixed(" at ", b.Time) })...)
	fact("Evidence", f.Evidence...)
	fact("Fix", f.Fix...)
	fact("Next", f.Next...)
	m.block(fmt.Sprintf("### %d. %s", f.Number, plainText(f.Heading())))
	m.block(lines...)
}

func boundRow(b Bound) string {
	var why []string
	switch b.Verdict {
	case assertions.Fail:
		why = append([]string{fmt.Sprint("see finding ", b.Finding)}, b.Details...)
	case assertions.Inconclusive:
		why = append([]string{b.Why()}, b.Details...)
	}
	return tableRow(markdownVerdict(b.Verdict), plainText(b.Name), b.Worst, b.Time, plainLines(why))
}

func stepRow(s Step) string {
	return tableRow(markdownSteps[s.Verdict]+plainText(s.nameAndType()), s.Time, s.Outcome, plainLines([]string{s.Effect(), s.Problem}))
}

func loadLines(v *View) []string {
	l := v.load
	lines := []string{fmt.Sprintf("Requests: %s planned, %s sent (%s), %s dropped, %s",
		units.Count(l.Due), units.Count(l.Sent), units.Rate(l.rate), units.Count(l.Dropped+l.Lost), units.Counted(l.Errors(), "error"))}
	if commonest, _ := l.failures(maxListed); len(commonest) > 0 {
		lines = append(lines, "Commonest causes: "+join(", ", each(commonest, failure.String)...))
	}
	if l.Sent > 0 {
		lines = append(lines, fmt.Sprintf("Latency: p50 %s, p99 %s, max %s", l.latency.text(50), l.latency.text(99), l.latency.text(100)))
	}
	if v.writes.any() {
		lines = append(lines, "Writes: "+v.writes.outcomes())
	}
	for _, line := range v.restoreLines() {
		lines = append(lines, "Restore: "+line)
	}
	for _, line := range l.closedLoops("reached") {
		lines = append(lines, "Closed loop: "+line)
	}
	if workers := v.workerFacts(); workers != nil {
		lines = append(lines, "Workers: "+join(", ", workers...))
	}
	return lines
}

// markup finds the signs that mean something anywhere in a line, those that make
// a link of an address, and those that begin a list.
var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>&|~#$@!]|:[^ ]|(?i:www)\\.|^[-+=]|^[0-9]+[.)]")

// plainText makes text from outside show as it is.
func plainText(text string) string {
	text = strings.TrimSpace(ansi.Truncate(Sanitize(text), maxMarkdownText, "…"))
	return markup.ReplaceAllStringFunc(text, func(found string) string {
		var escaped strings.Builder
		for _, r := range found {
			if strings.ContainsRune("\\`*_[]<>&|~#$@!:.-+=)", r) {
				escaped.WriteByte('\\')
			}
			escaped.WriteRune(r)
		}
		return escaped.String()
	})
}

func plainLines(lines []string) string {
	return strings.Join(slices.DeleteFunc(each(lines, plainText), func(line string) bool { return line == "" }), "<br>")
}
