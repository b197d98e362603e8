package stack

import (
	"testing"

	"github.com/cachedrill/cachedrill/internal/shop"
)

func (b backends) logins(t *testing.T) {
	for i, step := range []struct {
		succeeded bool
		failures  int64
	}{{false, 1}, {true, 0}, {false, 1}, {false, 2}, {false, 3}, {true, 3}} {
		want := shop.Account{Failures: step.failures, Version: int64(i + 1)}
		if got, err := b.Store.RecordLogin("k1", step.succeeded); err != nil || got != want {
			t.Errorf("attempt %d left %+v, %v; want %+v", i+1, got, err, want)
		}
	}
	if got, err := b.Store.RecordLogin("nobody", true); err != nil || got != (shop.Account{}) {
		t.Errorf("an unknown account is %+v, %v", got, err)
	}
	for _, step := range [][2]int64{{0, 0}, {1, 1}, {0, 1}} {
		if got, err := b.Store.LoginGeneration(step[0]); err != nil || got != step[1] {
			t.Errorf("the generation is %d, %v; want %d", got, err, step[1])
		}
	}
}
