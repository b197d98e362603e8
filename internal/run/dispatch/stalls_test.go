package dispatch

import (
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/results"
)

// starved is a virtual clock on which no task wakes during the stalls.
type starved struct {
	*clock.Virtual
	stalls []results.Span
}

func (s starved) Sleep(d time.Duration) {
	s.Virtual.Sleep(d)
	for _, stall := range s.stalls {
		if s.Now() > stall.From && s.Now() < stall.To {
			s.Virtual.Sleep(stall.To - s.Now())
		}
	}
}

func TestAStallThatKeptAReplyWaitingIsNotTheTargetsTime(t *testing.T) {
	const ms = time.Millisecond
	var often []results.Span
	for at := 100 * ms; at < 400*ms; at += 20 * ms {
		often = append(often, results.Span{From: at, To: at + 15*ms})
	}
	for name, c := range map[string]struct {
		stalls            []results.Span
		took, least, most time.Duration
	}{
		"none":                 {nil, 2 * ms, 2 * ms, 2 * ms},
		"before the request":   {[]results.Span{{From: 80 * ms, To: 95 * ms}}, 2 * ms, 2 * ms, 2 * ms},
		"short":                {[]results.Span{{From: 101 * ms, To: 106 * ms}}, 2 * ms, 0, 2 * ms},
		"two in a row":         {[]results.Span{{From: 101 * ms, To: 110 * ms}, {From: 110 * ms, To: 125 * ms}}, 12 * ms, 0, 12 * ms},
		"long":                 {[]results.Span{{From: 101 * ms, To: 900 * ms}}, 2 * ms, 0, 2 * ms},
		"many, and a slow one": {often, 300 * ms, 280 * ms, 300 * ms},
	} {
		virtual := starved{clock.NewVirtual(), c.stalls}
		s := testLimiter(virtual, plainTarget{func(int) { virtual.Sleep(c.took) }}, 1).sender
		var request call
		err := virtual.Run(func() {
			finished := virtual.NewEvent()
			virtual.Go(func() { s.stalls.run(finished) })
			virtual.Sleep(100 * ms)
			s.exchange(&request, virtual.Now())
			finished.Fire()
		})
		o := request.outcome
		if service := o.Ended - o.Sent - o.Stalled; err != nil || service < c.least || service > c.most {
			t.Errorf("%s: %v; of %v, the target is charged %v", name, err, o.Ended-o.Sent, service)
		}
	}
}

func TestAGeneratorThatIsMostlyStalledDoesNotFallEverFurtherBehind(t *testing.T) {
	const ms = time.Millisecond
	var pace catchUp
	var now time.Duration
	for due := time.Duration(0); due < 10*time.Second; due += ms {
		now = max(now, pace.sendAt(due))
		if into := now % (100 * ms); into > 5*ms {
			now += 100*ms - into
		}
		pace.sending(due, now)
		if now-due > 200*ms {
			t.Fatalf("%v behind at %v", now-due, due)
		}
	}
}

func TestALoginAndTheParsingOfAPageAreNoLatency(t *testing.T) {
	request := call{outcome: results.Outcome{Sent: time.Second, Ended: 9 * time.Second, Stalled: 2 * time.Second}}
	request.reply.Setup, request.reply.Parsing = 3*time.Second, 4*time.Second
	request.leaveOutOwnTime()
	if o := request.outcome; o.Ended != 2*time.Second || o.Stalled != time.Second {
		t.Errorf("it ended at %v, with a stall of %v", o.Ended, o.Stalled)
	}
}

func TestRunningAheadIsNoStall(t *testing.T) {
	const took = 45 * time.Millisecond
	for ahead, want := range map[bool]time.Duration{true: 0, false: took - simulatedHeartbeat} {
		v := clock.NewVirtual()
		detector := newStallDetector(v, true) // its heartbeat never comes
		var got time.Duration
		err := v.Run(func() {
			clock.AllowAhead(v, ahead)
			clock.SleepAhead(v, took)
			got = detector.total(v.Now()) + detector.lastShort(0, v.Now())
		})
		if err != nil || got != want {
			t.Errorf("ahead: %v; the stalls took %v, want %v (%v)", ahead, got, want, err)
		}
	}
}
