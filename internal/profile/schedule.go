package profile

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/workloads"
)

// Schedule is the part of a profile that says what happens when.
type Schedule struct {
	Duration  time.Duration
	Seed      uint64
	Workloads []workloads.Workload
	Chaos     []fault.Step
}
