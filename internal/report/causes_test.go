package report

import (
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/report/diagnose"
)

func TestEveryClaimHasWords(t *testing.T) {
	for claim := diagnose.NoClaim + 1; claim < diagnose.Claims; claim++ {
		if text := wordFinding(diagnose.Finding{Claim: claim}); text == "" || strings.ContainsAny(text, "{}") {
			t.Errorf("claim %d reads %q", claim, text)
		}
	}
	if text := wordFinding(diagnose.Finding{Claim: diagnose.HerdOnKey, Key: "{route}"}); !strings.Contains(text, `"{route}"`) {
		t.Errorf("a key was taken for a placeholder: %s", text)
	}
}

func TestReasonIsLeftOutOnlyIfTheRowSaysItAll(t *testing.T) {
	for _, onlyFigure := range []bool{false, true} {
		run := failing()
		result := &run.Judgement.Results[1]
		result.OnlyFigure = onlyFigure
		if shown := strings.Contains(render(t, terminal(Style{Width: 120}), run), result.Reason); shown == onlyFigure {
			t.Errorf("OnlyFigure is %v, and shown is %v", onlyFigure, shown)
		}
	}
}
