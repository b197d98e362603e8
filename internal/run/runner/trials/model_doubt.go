package trials

import (
	"context"
	"fmt"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/search/capacity"
)

// ModelDoubt holds one simulation of a calibrated model to the margin that a search keeps: it first simulates
// that much more load. It is empty if that passes, or if the profile is no such model.
func ModelDoubt(ctx context.Context, p *profile.Profile, say func(line string)) string {
	if !p.Calibrated() || p.CalibrationFit.Doubt() != "" { // a doubted model cannot pass anyway
		return ""
	}
	say(fmt.Sprintf("The model is calibrated, so it is first tried at %v times the load.", capacity.ModelError))
	judged, _, err := simulateRun(ctx, runner.Job{Profile: p.ScaledBy(capacity.ModelError), Quiet: true}, true)
	if ctx.Err() != nil || err == nil && judged.Judgement.Verdict == assertions.Pass {
		return "" // an interrupted run has a doubt of its own
	}
	return fmt.Sprintf(`a calibrated model may carry %v times the real system's load, and this one does not pass at %[1]v times this load; `+
		`"cachedrill capacity --simulate" gives the range of its limit`, capacity.ModelError)
}
