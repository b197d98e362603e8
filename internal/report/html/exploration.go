package html

import (
	"io"

	"github.com/cachedrill/cachedrill/internal/report"
)

// Exploration writes an exploration's report.html.
func Exploration(w io.Writer, e *report.Exploration) error {
	return document[*report.Exploration]{
		Kind: "exploration", Title: e.Title(), Headline: e.Headline(), Setting: e.Setting,
		Verdict: e.Verdict, Simulated: e.Simulated, Body: e,
	}.write(w)
}
