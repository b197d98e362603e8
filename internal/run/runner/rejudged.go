package runner

import (
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/saved"
)

// SaveCopy makes a reopened run one of its own, in out, with bounds in place of its own. If they are other
// bounds than it ran with, its command gains them, so that repeating it gives the copy's verdict.
func SaveCopy(run *report.Run, out string, own, bounds *profile.Bounds, changed bool) error {
	text, err := bounds.Within(own)
	if err != nil {
		return err
	}
	plan := &run.Recording.Plan
	if changed && len(plan.Command) > 0 {
		setting, err := bounds.Setting()
		if err != nil {
			return err
		}
		plan.Command = append(withoutBounds(plan.Command), "--set", setting)
	}
	run.Dir, err = saved.Copy(run.Dir, out, *plan, text)
	return err
}

// withoutBounds drops the overrides of assertions from a command line.
func withoutBounds(command []string) (kept []string) {
	for _, word := range command {
		setting, joined := strings.CutPrefix(word, "--set=")
		switch afterFlag := len(kept) > 0 && kept[len(kept)-1] == "--set"; {
		case !profile.SetsBounds(setting) || !joined && !afterFlag:
			kept = append(kept, word)
		case !joined:
			kept = slices.Delete(kept, len(kept)-1, len(kept))
		}
	}
	return kept
}
