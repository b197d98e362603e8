package clock

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestAnAgendaStartsTasksWhenDueAndWithinItsLimit(t *testing.T) {
	for _, c := range []struct {
		limit  int
		stopAt time.Duration
		want   []string
	}{
		{4, time.Hour, []string{"b 1s", "c 2s", "d 2s", "a 1m0s", "end 1m3s"}},
		{1, time.Hour, []string{"b 1s", "c 4s", "d 7s", "a 1m0s", "end 1m3s"}},
		{1, 5 * time.Second, []string{"b 1s", "c 4s", "end 7s"}},
		{4, 10 * time.Second, []string{"b 1s", "c 2s", "d 2s", "end 10s"}},
	} {
		v := NewVirtual()
		var got []string
		err := v.Run(func() {
			stop := v.NewEvent()
			v.Go(func() {
				v.Sleep(c.stopAt)
				stop.Fire()
			})
			agenda := NewAgenda(v, stop, c.limit)
			for i, at := range []time.Duration{time.Minute, time.Second, 2 * time.Second, 2 * time.Second} {
				agenda.At(at, func() {
					got = append(got, fmt.Sprintf("%c %s", 'a'+i, v.Now()))
					v.Sleep(3 * time.Second)
				})
			}
			agenda.Wait()
			got = append(got, fmt.Sprint("end ", v.Now()))
		})
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("limit %d, stop at %s: got %q, %v", c.limit, c.stopAt, got, err)
		}
	}
}

func TestTasksThatWaitOnAnAgendaHoldNoStacks(t *testing.T) {
	const tasks = 10_000
	v := NewVirtual()
	var ran, stacks int
	err := v.Run(func() {
		agenda := NewAgenda(v, v.NewEvent(), 8)
		for range tasks {
			agenda.At(v.Now()+time.Hour, func() { ran++ })
			v.Sleep(time.Millisecond)
		}
		agenda.Wait()
		stacks = len(v.all)
	})
	if err != nil || ran != tasks || stacks > 10 {
		t.Errorf("%d tasks ran on %d stacks: %v", ran, stacks, err)
	}
}
