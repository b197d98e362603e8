package clock

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// timerPacer waits on a timerfd through Go's network poller. That is as fine as
// nanosleep, but leaves the processor to other goroutines and is served in turn
// with the replies, so that sending cannot starve receiving.
//
// The timer is never read. Setting it clears it, and an ordinary system call after
// every pause would wake the runtime's monitor thread too.
type timerPacer struct {
	timer *os.File
	raw   syscall.RawConn
	step  func(descriptor uintptr) (done bool)
	// pause is zero once the timer has been set.
	pause time.Duration
}

func newRealPacer() Pacer {
	descriptor, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return runtimePacer{}
	}
	p := &timerPacer{timer: os.NewFile(uintptr(descriptor), "timerfd")}
	p.step = p.setOrFinish
	p.raw, err = p.timer.SyscallConn()
	if err != nil {
		p.Close()
		return runtimePacer{}
	}
	return p
}

func (p *timerPacer) Sleep(d time.Duration) {
	d = max(d, minPause)
	p.pause = d
	if err := p.raw.Read(p.step); err != nil || p.pause != 0 {
		time.Sleep(d)
	}
}

// setOrFinish is called once the poller is armed, and again when the timer has run out.
func (p *timerPacer) setOrFinish(descriptor uintptr) (done bool) {
	if p.pause == 0 || unix.TimerfdSettime(int(descriptor), 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(p.pause))}, nil) != nil {
		return true
	}
	p.pause = 0
	return false
}

func (p *timerPacer) Breathe() { p.Sleep(0) }

func (p *timerPacer) Close() { _ = p.timer.Close() }
