package ratecap

import (
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

func TestRequestsGetWhatTheLoadLeaves(t *testing.T) {
	virtual := clock.NewVirtual()
	c := New(virtual, 100)
	takes := func(requests int) time.Duration {
		virtual.Sleep(2 * time.Second)
		began := virtual.Now()
		for range requests {
			c.Wait()
		}
		return virtual.Now() - began
	}
	err := virtual.Run(func() {
		before := takes(51)
		end := c.BeginLoad(70)
		within, past := takes(30), takes(31)
		virtual.Sleep(time.Second)
		if !c.Spare(10) || c.Spare(1) {
			t.Error("requests that can be left out must get a third of the room")
		}
		end()
		if after := takes(51); before != time.Second/2 || within != 0 || past != time.Second || after != before {
			t.Errorf("they took %s before the load, %s and %s beside it, and %s after it", before, within, past, after)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
}
