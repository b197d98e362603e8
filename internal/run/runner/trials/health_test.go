package trials

import (
	"testing"
	"time"
)

func TestRecovery(t *testing.T) {
	before := health{answered: 100, errorRatio: 0.02, p90: 10 * time.Millisecond}
	for now, recovered := range map[health]bool{
		{100, 0.025, 35 * time.Millisecond}: true,
		{100, 0.05, 10 * time.Millisecond}:  false,
		{100, 0, 50 * time.Millisecond}:     false,
		{}:                                  false,
	} {
		if err := now.against(before); (err == nil) != recovered {
			t.Errorf("%+v: %v", now, err)
		}
	}
}
