package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/internal/secrets"
)

// Pod is one process of a run.
type Pod struct {
	Spec  *Spec
	Index int
	// Files stands for the profile's folder, and Out is a folder that the pod may write to.
	Files, Out string
	// Listen, Leader and Deputy are HOST or HOST:PORT.
	Listen, Leader, Deputy string
	// Skew moves the origin of the pod's clock, and its wall time.
	Skew time.Duration
	// Build is this cachedrill's version.
	Build   string
	Secrets *secrets.Keeper
	// Log takes the lines of the pod's own log.
	Log func(string)
}

// Work does the pod's part. Cancelling ctx stops the run; Work returns once everything is put back.
func Work(ctx context.Context, pod Pod) error { return errors.ErrUnsupported }
