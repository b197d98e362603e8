package assertions

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

func quoteValue(v results.Value) string {
	if v.Absent {
		return v.String()
	}
	return metric.Quote(v.Text)
}

// because appends a recorded problem, if there is one.
func because(text, problem string) string {
	if problem == "" {
		return text
	}
	return text + ": " + metric.Quote(problem)
}

func between(span results.Span) string {
	if span.From == span.To {
		return "at " + units.Moment(span.From)
	}
	return "from " + units.Moment(span.From) + " to " + units.Moment(span.To)
}

func share(part, whole int64) string {
	return fmt.Sprintf("%s of %s", units.Count(part), units.Counted(whole, "request"))
}

// fate says what became of the requests, and always shows planned, sent and dropped.
func fate(c results.Counts) string {
	text := fmt.Sprintf("%s planned, %s sent, %s dropped", units.Count(c.Due), units.Count(c.Sent), units.Count(c.Dropped))
	if c.Timeouts > 0 {
		text += ", " + units.Count(c.Timeouts) + " timed out"
	}
	if c.Lost > 0 {
		text += ", " + units.Count(c.Lost) + " lost by the generator"
	}
	return text
}

// commonest lists the most frequent causes, or is empty.
func commonest(causes map[string]int64) string {
	const shown = 3
	names := slices.SortedFunc(maps.Keys(causes), func(a, b string) int {
		return cmp.Or(cmp.Compare(causes[b], causes[a]), cmp.Compare(a, b))
	})
	var parts []string
	for _, name := range names[:min(len(names), shown)] {
		parts = append(parts, units.Count(causes[name])+" × "+metric.Quote(name))
	}
	return strings.Join(parts, ", ")
}

// lines keeps the first three lines that are not empty.
func lines(all ...string) []string {
	const most = 3
	all = slices.DeleteFunc(all, func(line string) bool { return line == "" })
	return all[:min(len(all), most)]
}
