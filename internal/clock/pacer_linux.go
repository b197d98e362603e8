package clock

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// timerPacer waits on a timerfd through Go's network poller. That is as fine as
// nanosleep, but leaves the processor to other goroutines and is served in turn
// with the replies, so that sending cannot starve receiving.
type timerPacer struct {
	descriptor  int
	timer       *os.File
	expirations [8]byte
}

func newRealPacer() Pacer {
	descriptor, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return runtimePacer{}
	}
	return &timerPacer{descriptor: descriptor, timer: os.NewFile(uintptr(descriptor), "timerfd")}
}

func (p *timerPacer) Sleep(d time.Duration) {
	d = max(d, shortestPause)
	err := unix.TimerfdSettime(p.descriptor, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil)
	if err == nil {
		_, err = p.timer.Read(p.expirations[:])
	}
	if err != nil {
		time.Sleep(d)
	}
}

func (p *timerPacer) Breathe() { p.Sleep(0) }

func (p *timerPacer) Close() { _ = p.timer.Close() }
