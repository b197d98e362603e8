package clock

import "time"

// Pacer sleeps for the one task that keeps a schedule. On the real clock it is
// finer than Sleep, which rounds short waits up to about a millisecond.
type Pacer interface {
	Sleep(d time.Duration)
	// Breathe lets the tasks that the caller has started do their work. It takes no virtual time.
	Breathe()
	Close()
}

// minPause bounds the wake-ups a second, whatever the rate.
const minPause = 80 * time.Microsecond

// NewPacer returns a pacer on c.
func NewPacer(c Clock) Pacer {
	switch c := source(c).(type) {
	case *Real:
		return newRealPacer()
	case *Virtual:
		return plainPacer(c.sleepAsHost)
	default:
		return plainPacer(c.Sleep)
	}
}

type plainPacer func(time.Duration)

func (p plainPacer) Sleep(d time.Duration) { p(d) }
func (p plainPacer) Breathe()              { p(0) }
func (plainPacer) Close()                  {}

// runtimePacer is the real pacer where the system offers no finer timer.
type runtimePacer struct{}

func (runtimePacer) Sleep(d time.Duration) { time.Sleep(max(d, minPause)) }
func (runtimePacer) Breathe()              { time.Sleep(minPause) }
func (runtimePacer) Close()                {}
