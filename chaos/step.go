// Package chaos checks the steps of a profile's chaos list.
package chaos

import (
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// These stand here while their users move to package fault.
type (
	Step      = fault.Step
	Plan      = fault.Plan
	Network   = fault.Network
	Memory    = fault.Memory
	Bandwidth = fault.Bandwidth
)

// Prepare is fault.Prepare.
func Prepare(steps []Step, system control.System) (*Plan, error) { return fault.Prepare(steps, system) }

// CheckFill is fault.CheckFill.
func CheckFill(system control.System) error { return fault.CheckFill(system) }
