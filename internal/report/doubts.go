package report

import (
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
)

// repeatsDoubt reports whether a bound is undecided only for a doubt about the
// whole run. That stands above the bounds once, and not under each.
func repeatsDoubt(judgement assertions.Judgement, result assertions.Result) bool {
	return result.Verdict == assertions.Inconclusive &&
		slices.ContainsFunc(judgement.Doubts, func(doubt string) bool { return strings.HasSuffix(result.Reason, doubt) })
}
