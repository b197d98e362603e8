package compare

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/figures"
)

// fixedBounds holds the run after to the bounds of both runs. Those of the run before are judged
// on its recording as they were written, so loosening, narrowing or removing one changes nothing.
func (p pair) fixedBounds() (rows []report.ComparisonRow) {
	partners, added := p.match(figures.SameBound)
	for i, before := range p.before.Judgement.Results {
		after := partners[i]
		if after == nil {
			after = new(p.judgeAfter(before.Assertion))
		}
		row := boundRow(before, *after)
		if after.Verdict == assertions.Pass {
			row = p.marked(row, p.kept(before, *after))
		} else {
			row.Kept, row.Reason = after.Verdict, after.Reason
		}
		if before.Verdict == assertions.Fail && after.Verdict == assertions.Fail {
			row.Change = joined(row.Change, "still broken")
		}
		if partners[i] == nil {
			row.Label += ", which the profile after lacks"
		}
		rows = append(rows, row)
	}
	for _, r := range added {
		row := newBound(r)
		if r.Verdict != assertions.Pass {
			row.Kept, row.Reason = r.Verdict, r.Reason
		}
		rows = append(rows, row)
	}
	return rows
}

// doubtsAboutFix says why a pass after a failure would prove nothing.
func (p pair) doubtsAboutFix() (doubts []string) {
	doubt := func(applies bool, text string) {
		if applies {
			doubts = append(doubts, text)
		}
	}
	a, b := p.before.Recording.Plan, p.after.Recording.Plan
	doubt(p.before.Judgement.Verdict != assertions.Fail, "no bound was broken before, so there was nothing to fix; name first the run that shows the failure")
	for _, text := range p.after.Judgement.Doubts {
		doubt(true, "after, "+text)
	}
	doubt(a.Simulated != b.Simulated, "only one of the runs was simulated")

	// A test that looks harder can still hide a failure: more load keeps a cache warm, and another flush cures a stale copy.
	var test, measuring, others []string
	for _, path := range p.before.Profile.Differing(p.after.Profile) {
		switch top, _, _ := strings.Cut(path, "."); {
		case profile.ShapesTest(path), top == "abort" && p.before.Judgement.Aborted != "":
			test = append(test, path)
		case profile.ShapesFigures(path):
			measuring = append(measuring, path)
		case !slices.Contains([]string{"seed", "name", "description", "assertions"}, top):
			others = append(others, path)
		}
	}
	if a.Scale != b.Scale {
		test = append(test, "--scale")
	}
	if len(test) == 0 {
		test = p.easedOutsideProfile()
	}
	doubt(len(test) > 0, "the runs are not the same test: they differ in "+firstFew(test)+"; run the same load and faults again")
	doubt(len(measuring) > 0, "the runs do not measure alike: they differ in "+firstFew(measuring)+"; run both with the same")
	doubt(a.Simulated && b.Simulated && a.Seed != b.Seed && len(others) == 0, "the simulated system is the same, and only the seed differs; run the seed that failed")
	return doubts
}

// easedOutsideProfile finds what a log, a key file or a variable changed, which the saved profile does not show.
func (p pair) easedOutsideProfile() (eased []string) {
	a, b := p.before.Recording.Plan, p.after.Recording.Plan
	if a.Duration != b.Duration {
		eased = append(eased, "duration")
	}
	if !slices.Equal(a.Steps, b.Steps) {
		eased = append(eased, "chaos")
	}
	before, after := due(p.before.Recording), due(p.after.Recording)
	for _, w := range a.Workloads {
		was, is := before[w.Name], after[w.Name]
		// A run that stopped early has a doubt of its own.
		if !w.ClosedLoop && len(p.after.Judgement.Doubts) == 0 && (figures.Fewer(was, is, slight) || w.Writes && is < was) {
			eased = append(eased, "the load of "+w.Name)
		}
	}
	return eased
}

func firstFew(names []string) string {
	const few = 3
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}
