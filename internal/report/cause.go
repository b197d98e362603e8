package report

import (
	"strings"

	"github.com/cachedrill/cachedrill/internal/diagnose"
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

// causesOnce has the lines for each bound, and tells each cause in full only the first time.
func (r Run) causesOnce() [][]string {
	told := map[string]bool{}
	return each(r.likelyCauses(), func(c *diagnose.Cause) []string {
		switch {
		case c == nil:
			return nil
		case told[c.Summary]:
			return []string{"Likely cause: " + string(c.Kind) + ", as above"}
		}
		told[c.Summary] = true
		return causeLines(c)
	})
}
