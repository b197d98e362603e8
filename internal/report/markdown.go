package report

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// GitHub drops a step's summary that is over 1 MiB, so text is cut and so is the whole.
const (
	longestMarkdownText = 600
	mostMarkdownItems   = 20
	markdownBudget      = 900 << 10
)

// Markdown writes summary.md, in GitHub's dialect. What needs attention comes first.
func Markdown(w io.Writer, run Run) error {
	m := &markdown{}
	m.headline(run)
	m.list("🚨 Not undone: put these right by hand", each(run.leftovers(mostMarkdownItems/2), func(left leftover) string {
		return plainText(left.what) + "<br>By hand: " + plainLines(strings.Split(left.byHand, "\n"))
	}))
	if retry := run.retryCommand(); retry != "" {
		m.list("To try again", []string{plainText(retry)})
	}
	m.list("Doubts", each(run.Judgement.Doubts, plainText))
	m.bounds(run.judgementWithLooks(), run.causesOnce())
	m.chaos(run.steps())
	m.list("Load", each(loadFacts(run), plainText))
	m.list("Warnings", each(run.Judgement.Notes, plainText))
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

func markdownVerdict(verdict assertions.Verdict) string {
	switch verdict {
	case assertions.Pass:
		return "✅ PASS"
	case assertions.Fail:
		return "❌ FAIL"
	default:
		return "⚠️ INCONCLUSIVE"
	}
}

func (m *markdown) headline(run Run) {
	m.block("## " + markdownVerdict(run.Judgement.Verdict) + " " + plainText(run.title()) + ": " + tally(run))
	m.block("Run: " + plainText(run.setting()))
	if run.Recording.Plan.Simulated {
		m.block("**" + simulatedNotice + "**")
	}
}

// list takes items that are Markdown already.
func (m *markdown) list(heading string, items []string) {
	if len(items) == 0 {
		return
	}
	if more := len(items) - mostMarkdownItems; more > 0 {
		items = append(items[:mostMarkdownItems], fmt.Sprintf("and %s more, in summary.json", units.Count(more)))
	}
	m.block("### " + heading)
	m.block(each(items, func(item string) string { return "- " + item })...)
}

func tableRow(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |" }

func (m *markdown) bounds(judgement assertions.Judgement, causes [][]string) {
	if len(judgement.Results) == 0 {
		return
	}
	rows := []string{tableRow("Verdict", "Bound", "Worst", "When", "Why"), "|---|---|--:|---|---|"}
	for i, result := range judgement.Results {
		var why []string
		if result.Verdict != assertions.Pass {
			why = slices.Concat([]string{ownReason(judgement, result)}, result.Evidence, causes[i])
		}
		rows = append(rows, tableRow(markdownVerdict(result.Verdict), plainText(result.Assertion.String()), worst(result), when(result.When), plainLines(why)))
	}
	m.block(rows...)
}

func (m *markdown) chaos(steps []step) {
	if len(steps) == 0 {
		return
	}
	rows := []string{tableRow("Chaos", "When", "Outcome", "Details"), "|---|---|---|---|"}
	for _, s := range steps {
		sign := "⚠️ "
		switch {
		case s.leftBehind():
			sign = "🚨 "
		case s.wentWell():
			sign = "✅ "
		}
		name := fmt.Sprintf("%s (%s)", s.Name, s.planned.Type)
		rows = append(rows, tableRow(sign+plainText(name), stepTime(s), s.outcome(), plainLines([]string{s.comparison(), s.Problem})))
	}
	m.block(rows...)
}

func loadFacts(run Run) []string {
	l := run.load()
	facts := []string{fmt.Sprintf("Requests: %s planned, %s sent (%s), %s dropped, %s",
		units.Count(l.Due), units.Count(l.Sent), units.Rate(l.rate), units.Count(l.Dropped+l.Lost), units.Counted(l.Errors(), "error"))}
	if causes := l.causes(); len(causes) > 0 {
		commonest := each(causes[:min(len(causes), mostListed)], func(c cause) string { return units.Count(c.count) + " × " + c.name })
		facts = append(facts, "Commonest causes: "+join(", ", commonest...))
	}
	if l.Sent > 0 {
		at := func(percentile float64) string {
			if d, answered := l.latency.at(percentile); answered {
				return units.Duration(d)
			}
			return "no reply"
		}
		facts = append(facts, fmt.Sprintf("Latency: p50 %s, p99 %s, max %s", at(50), at(99), at(100)))
	}
	if writes := run.writes(); len(writes) > 0 {
		facts = append(facts, "Writes: "+join(", ", units.Count(writes[results.Acknowledged])+" acknowledged",
			ifAny(writes[results.Refused], "refused"), ifAny(writes[results.Uncertain], "uncertain")))
	}
	for _, line := range run.restoreLines() {
		facts = append(facts, "Restore: "+line)
	}
	for _, w := range l.byWorkload {
		if w.ClosedLoop {
			facts = append(facts, fmt.Sprintf("Closed loop: %s reached %s, and slows down when the target does", w.Name, units.Rate(w.rate)))
		}
	}
	if workers := run.workerFacts(); workers != nil {
		facts = append(facts, "Workers: "+join(", ", workers...))
	}
	return facts
}

// markup finds the signs that mean something anywhere in a line, those that make
// a link of an address, and those that begin a list.
var markup = regexp.MustCompile("[\\\\`*_\\[\\]<>&|~#$@!]|:[^ ]|(?i:www)\\.|^[-+=]|^[0-9]+[.)]")

// plainText makes text from outside show as it is.
func plainText(text string) string {
	text = strings.TrimSpace(ansi.Truncate(tame(text), longestMarkdownText, "…"))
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
