package diagnose

import (
	"fmt"

	"github.com/cachedrill/cachedrill/results"
)

var coldDefences = []string{"warm the cache before it takes traffic, most popular keys first", "a cache replica", "cap the fills in flight"}

// coldCache: hits were lost when a fault emptied the cache, or a part of it.
func coldCache(s *scene) *Cause {
	f, found := s.culprit(s.lostHits())
	if !found || !f.Evicts && f.Type != "failover" || f.Type == "expire" || f.Type == "limit-memory" {
		return coldStart(s)
	}
	if !s.hitsWereLost() {
		return nil
	}
	spread, wide := s.spread()
	if !wide {
		spread = ""
	}
	return &Cause{
		Kind:     ColdCache,
		Summary:  "the cache was cold after " + f.String() + ", and had to refill from the database",
		Evidence: lines(s.missLine(), spread, s.databaseLine()),
		Defences: coldDefences,
		acted:    results.Span{From: f.acted.From, To: max(f.acted.To, secondsOf(f.acted).span().To)},
	}
}

// coldStart: the run's first reads mostly missed, and the cache did better as it filled.
func coldStart(s *scene) *Cause {
	const clearGain = 0.2
	var first results.Counts
	for i := 0; i < len(s.Cells) && first.Due < 3*fewest; i++ {
		if cell := &s.Cells[i]; s.marked[cell.Workload] && ordinary(s.Plan.Workloads[cell.Workload]) {
			first.Add(cell.Counts)
		}
	}
	last := seconds{len(s.cells) - 2, len(s.cells)}
	early := float64(first.Hits) / float64(max(first.Due, 1))
	late := s.count(ordinary, hits).sum(last) / max(s.count(ordinary, due).sum(last), 1)
	if first.HitField == 0 || early > 0.5 || late < early+clearGain ||
		!s.hitsWereLost() || s.onset(s.lostHits()) > 0 || s.disturbed(seconds{0, s.peak + 1}) {
		return nil
	}
	return &Cause{
		Kind:    ColdCache,
		Summary: "the cache was cold when the run began, and had to fill from the database",
		Evidence: lines(s.missLine(),
			fmt.Sprintf("%s of the first %d reads were hits, and %s by the end", percent(early), first.Due, percent(late)), s.databaseLine()),
		Defences: coldDefences,
		acted:    seconds{0, 1}.span(),
	}
}
