// Package export hands a run's figures to other tools: as CSV, as an HdrHistogram log, and to Prometheus.
package export

import (
	"fmt"
	"iter"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

const mostIntervals = 1_000_000

// CheckInterval refuses a width that the recording cannot be cut into.
func CheckInterval(rec *results.Recording, width time.Duration) error {
	switch tick := rec.Plan.Tick; {
	case width <= 0 || width%tick != 0:
		return fmt.Errorf("the run was recorded in ticks of %s, which do not make intervals of %s; give a multiple of %[1]s", tick, width)
	case loadEnd(rec)/width > mostIntervals:
		return fmt.Errorf("%s makes over a million intervals; give a wider one", width)
	}
	return nil
}

func loadEnd(rec *results.Recording) (end time.Duration) {
	if rec.End != nil {
		end = rec.End.At
	}
	if n := len(rec.Cells); n > 0 {
		end = max(end, rec.Cells[n-1].At+rec.Plan.Tick)
	}
	return min(end, rec.Plan.Duration)
}

// intervals yields each span of the load with the cells that were due in it. The last may be shorter.
func intervals(rec *results.Recording, width time.Duration) iter.Seq2[results.Span, []results.Cell] {
	return func(yield func(results.Span, []results.Cell) bool) {
		rest, end := rec.Cells, loadEnd(rec)
		for from := time.Duration(0); from < end; from += width {
			n := 0
			for n < len(rest) && rest[n].At < from+width {
				n++
			}
			if !yield(results.Span{From: from, To: min(from+width, end)}, rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}
