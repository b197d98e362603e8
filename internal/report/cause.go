package report

import (
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/report/diagnose"
)

// likelyCauses has a cause or nil for each bound.
func (r Run) likelyCauses() []*diagnose.Cause { return diagnose.Explain(r.Recording, r.Judgement) }

// causeLines tells a cause in full. Nil has no lines.
func causeLines(c *diagnose.Cause) []string {
	if c == nil {
		return nil
	}
	lines := append([]string{"Likely cause: " + c.Summary}, c.Evidence...)
	return append(lines, "Defences: "+strings.Join(c.Defences, "; "))
}

// causesOnce has the lines for each bound. Only what no bound above has said is told in full.
func (r Run) causesOnce() [][]string { return tellOnce(r.likelyCauses()) }

func tellOnce(causes []*diagnose.Cause) [][]string {
	var told []*diagnose.Cause
	return each(causes, func(c *diagnose.Cause) []string {
		if c == nil {
			return nil
		}
		if slices.ContainsFunc(told, func(earlier *diagnose.Cause) bool { return earlier.Summary == c.Summary }) {
			return []string{"Likely cause: " + asAbove(c)}
		}
		brief := *c
		brief.Summary += " (" + string(c.Kind) + ")"
		brief.Evidence = slices.DeleteFunc(each(c.Evidence, func(line string) string { return untold(line, told) }),
			func(line string) bool { return line == "" })
		told = append(told, c)
		return causeLines(&brief)
	})
}

// untold is empty for evidence that was given already, and short for evidence that quotes an earlier cause.
func untold(line string, told []*diagnose.Cause) string {
	label, quoted, _ := strings.Cut(line, ": ")
	for _, earlier := range told {
		switch {
		case slices.Contains(earlier.Evidence, line):
			return ""
		case quoted != "" && strings.HasPrefix(earlier.Summary+";", quoted+";"):
			return label + ": " + asAbove(earlier)
		}
	}
	return line
}

func asAbove(c *diagnose.Cause) string { return string(c.Kind) + ", as above" }
