package trials

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/search/explore"
	"github.com/cachedrill/cachedrill/internal/search/explore/summary"
)

// Simulated trials pass faster than is worth showing or saving.
const simulatedUpdate = 5 * time.Second

// progress shows an exploration as it goes, and saves it.
type progress struct {
	say    func(string)
	folder *summary.Folder

	shown, saved time.Time
	// trials counts the trials whose outcome was told, and findings has the ID of each finding that was.
	trials   int
	findings []int
}

func (p *progress) beforeTrial(next explore.Progress) {
	left := units.Duration(max(next.Budget-next.Spent, 0).Round(time.Second))
	if p.folder.Simulated {
		if time.Since(p.shown) < simulatedUpdate {
			return
		}
		p.shown, left = time.Now(), units.Counted(int64((next.Budget-next.Spent)/explore.SimulatedTrial), "trial")
	}
	what := strings.TrimSuffix(string(next.Phase)+": "+next.Aim, ": ")
	p.say(fmt.Sprintf("Trial %d, %s (%s so far, %s left).", next.Number, what, units.Counted(next.Findings, "finding"), left))
}

func (p *progress) afterTrial(r *explore.Report) error {
	isNew := func(found explore.Finding) bool { return !slices.Contains(p.findings, found.ID) }
	if p.folder.Simulated && time.Since(p.saved) < simulatedUpdate && !slices.ContainsFunc(r.Findings, isNew) {
		return nil
	}
	p.saved = time.Now()
	view, err := p.folder.Save(r, nil)
	for _, trial := range view.Trials[p.trials:] {
		if !p.folder.Simulated {
			p.say(strings.TrimSuffix(fmt.Sprintf("Trial %d: %s: %s", trial.Number, cmp.Or(string(trial.Verdict), "refused"), trial.Reason), ": "))
		}
	}
	p.trials = len(view.Trials)
	for _, found := range view.Findings {
		if !slices.Contains(p.findings, found.ID) {
			p.findings = append(p.findings, found.ID)
			p.say(fmt.Sprintf("Finding %d, %s: %s.", found.ID, found.Severity, found.Reason))
		}
	}
	return err
}
