package clock

import "testing"

func TestYieldingChangesNoSimulation(t *testing.T) {
	v, otherRan := NewVirtual(), false
	err := v.Run(func() {
		v.Go(func() { otherRan = true })
		if Yield(From(v, 0)) || otherRan {
			t.Error("it yielded in virtual time")
		}
		v.Sleep(1)
	})
	if err != nil || !otherRan || !Yield(From(NewReal(), 0)) {
		t.Errorf("the other task ran: %v (%v), or it does not yield in real time", otherRan, err)
	}
}
