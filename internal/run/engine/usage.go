package engine

import (
	"errors"
	"os"
	"time"

	"github.com/shirou/gopsutil/v3/process"

	"github.com/cachedrill/cachedrill/results"
)

// usageMeter measures this process. A nil meter measures nothing.
type usageMeter struct {
	process *process.Process
	before  time.Duration
}

func newUsageMeter() *usageMeter {
	m := &usageMeter{process: &process.Process{Pid: int32(os.Getpid())}}
	start, err := m.read(0)
	if err != nil {
		return nil
	}
	m.before = start.CPU
	return m
}

func (m *usageMeter) read(now time.Duration) (results.Usage, error) {
	if m == nil {
		return results.Usage{}, errors.ErrUnsupported
	}
	times, err := m.process.Times()
	if err != nil {
		return results.Usage{}, err
	}
	memory, err := m.process.MemoryInfo()
	if err != nil {
		return results.Usage{}, err
	}
	used := time.Duration((times.User + times.System) * float64(time.Second))
	return results.Usage{At: now, CPU: used - m.before, Memory: memory.RSS}, nil
}
