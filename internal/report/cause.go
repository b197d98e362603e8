package report

import (
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/report/diagnose"
)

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

// Cause is a likely cause in words. Pipelines read its fields in summary.json.
type Cause struct {
	diagnose.Cause
	brief []string
}

func wordCauses(found []*diagnose.Cause) []*Cause {
	causes := make([]*Cause, len(found))
	for i, brief := range tellOnce(found) {
		if found[i] != nil {
			causes[i] = &Cause{*found[i], brief}
		}
	}
	return causes
}

func (c *Cause) lines() []string {
	if c == nil {
		return nil
	}
	return causeLines(&c.Cause)
}

func (c *Cause) briefLines() []string {
	if c == nil {
		return nil
	}
	return c.brief
}

func causeLines(c *diagnose.Cause) []string {
	lines := append([]string{"Likely cause: " + c.Summary}, c.Evidence...)
	return append(lines, "Defences: "+strings.Join(c.Defences, "; "))
}
