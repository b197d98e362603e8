package diagnose_test

import (
	"testing"

	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/results"
)

func TestNoCauseIsNamedFromSecondsThatLackAShare(t *testing.T) {
	s := story{reads: turning(4, 6, miss), metric: "hit_ratio", at: 5}
	for lostAt, named := range map[int]bool{3: false, 10: true} {
		rec := s.record(t)
		rec.Plan.Workers, rec.Workers = 2, []results.Worker{{Index: 1, Reached: sec(lostAt)}}
		if cause := diagnose.Explain(rec, s.judgement())[0]; (cause != nil) != named {
			t.Errorf("with a worker lost at %ds: %+v", lostAt, cause)
		}
	}
}
