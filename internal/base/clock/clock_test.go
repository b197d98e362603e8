package clock

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestVirtualTasksWakeInOrderOfTimeThenOfScheduling(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const unit = maxLaneSleep / 5
		delays := rapid.SliceOfN(rapid.IntRange(0, 8), 0, 200).Draw(t, "delays")
		v := NewVirtual()
		var got, want []int
		err := v.Run(func() {
			group := NewGroup(v)
			for i, delay := range delays {
				want = append(want, i)
				group.Go(func() {
					v.Sleep(time.Duration(delay) * unit)
					if v.Now() == time.Duration(delay)*unit {
						got = append(got, i)
					}
				})
			}
			group.Wait()
		})
		slices.SortStableFunc(want, func(a, b int) int { return delays[a] - delays[b] })
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("woke as %v (%v), want %v", got, err, want)
		}
	})
}

func TestAnOutdatedTimeoutWakesNobody(t *testing.T) {
	v := NewVirtual()
	var log []string
	err := v.Run(func() {
		event := v.NewEvent()
		v.Go(func() { v.Sleep(2 * time.Second); event.Fire() })
		log = append(log, fmt.Sprint(event.Wait(time.Second), v.Now()), fmt.Sprint(event.Wait(5*time.Second), v.Now()))
		v.Sleep(time.Minute)
		log = append(log, fmt.Sprint(event.Wait(Forever), v.Now()))
	})
	if want := []string{"false 1s", "true 2s", "true 1m2s"}; err != nil || !slices.Equal(log, want) {
		t.Errorf("got %v (%v), want %v", log, err, want)
	}
}

func TestRunReportsADeadlockAndUnwindsItsTasks(t *testing.T) {
	v := NewVirtual()
	unwound := false
	err := v.Run(func() {
		defer func() { unwound = true }()
		v.NewEvent().Wait(Forever)
	})
	if !errors.Is(err, ErrDeadlock) || !unwound {
		t.Errorf("error %v, unwound %v", err, unwound)
	}
}

func TestThrottleSpacesTurnsInVirtualTime(t *testing.T) {
	v := NewVirtual()
	err := v.Run(func() {
		throttle := NewThrottle(v, 100)
		for range 201 {
			throttle.Take()
		}
	})
	if err != nil || v.Now() != 2*time.Second {
		t.Errorf("201 turns at 100/s took %v (%v)", v.Now(), err)
	}
}

func TestRealPacerNeverWakesEarly(t *testing.T) {
	c := From(NewReal(), time.Hour)
	pacer := NewPacer(c)
	defer pacer.Close()
	for _, d := range []time.Duration{0, 200 * time.Microsecond, 3 * time.Millisecond} {
		before := c.Now()
		pacer.Sleep(d)
		if c.Now()-before < d {
			t.Errorf("asked for %v, slept %v", d, c.Now()-before)
		}
	}
}

// Sleeps of these lengths go through each lane and both heaps, and overtake each other there.
func TestEveryKindOfSleepEndsInOrder(t *testing.T) {
	type wake struct {
		at    time.Duration
		order int
	}
	lengths := []time.Duration{0, time.Microsecond, 500 * time.Microsecond, time.Millisecond, 1500 * time.Microsecond, 10 * time.Millisecond, time.Second}
	v, random := NewVirtual(), rand.New(rand.NewPCG(1, 1))
	var last wake
	var begun, ended int
	err := v.Run(func() {
		tasks := NewGroup(v)
		for task := range 300 {
			sleep := v.Sleep
			if task%100 == 0 {
				sleep = NewPacer(From(v, time.Hour)).Sleep
			}
			tasks.Go(func() {
				for range 20 {
					length := lengths[random.IntN(len(lengths))] + time.Duration(random.IntN(4))*10*time.Microsecond
					begun++
					want := wake{v.Now() + length, begun}
					sleep(length)
					if v.Now() != want.at || want.at < last.at || want.at == last.at && want.order < last.order {
						t.Errorf("%+v ended at %v, after %+v", want, v.Now(), last)
					}
					last = want
					ended++
				}
			})
		}
		tasks.Wait()
	})
	if err != nil || ended != 6000 {
		t.Errorf("%d sleeps ended, and the run with %v", ended, err)
	}
}

func TestAPacerOutlivesNeitherMainNorADeadlock(t *testing.T) {
	for mainSleeps, want := range map[time.Duration]error{time.Second: nil, Forever: ErrDeadlock} {
		v, unwound := NewVirtual(), false
		err := v.Run(func() {
			v.Go(func() {
				defer func() { unwound = true }()
				NewPacer(v).Sleep(Forever)
				t.Error("a sleep without end has ended")
			})
			v.Sleep(mainSleeps)
		})
		if !errors.Is(err, want) || !unwound {
			t.Errorf("got %v, want %v; unwound: %v", err, want, unwound)
		}
	}
}

func TestATaskThatRunsAheadActsAtItsOwnTime(t *testing.T) {
	const ms = time.Millisecond
	for allowed, first := range map[bool]string{true: "slept at 3ms", false: "other at 1ms"} {
		v := NewVirtual()
		var log []string
		note := func(what string) func() { return func() { log = append(log, fmt.Sprint(what, " at ", v.Now())) } }
		err := v.Run(func() {
			done := v.NewEvent()
			v.Go(func() {
				AllowAhead(v, allowed)
				SleepAhead(v, 3*ms)
				note("slept")()
				InTurn(v, note("called"))
				v.Go(note("started"))
				SleepAhead(v, ms)
				v.Sleep(ms)
				SleepAhead(v, ms)
				done.Fire()
			})
			v.Sleep(ms)
			note("other")()
			done.Wait(Forever)
			note("woken")()
		})
		if want := []string{"called at 3ms", "started at 3ms", "woken at 6ms"}; err != nil || log[0] != first || !slices.Equal(log[2:], want) {
			t.Errorf("allowed: %v; got %q, %v", allowed, log, err)
		}
	}
}
