package fleet

import (
	"context"
	"errors"

	"github.com/cachedrill/cachedrill/internal/engine"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/saved"
)

// Way is how the launcher reaches pod 0 or pod 1.
type Way interface {
	// Call POSTs body to path, which begins with a slash, over HTTPS at the pod's Port, and returns the reply's body. Through the API
	// server that is .../pods/https:NAME:7411/proxy/PATH. Both bodies are binary, and sealed with the run's secret, so the
	// certificate need not be checked. Attend retries. The last error is shown to the user, so it should say why a pod is not running.
	Call(ctx context.Context, pod int, path string, body []byte) ([]byte, error)
}

// ErrGone, wrapped in a Way's error, says that the pod has ended for good. It saves waiting for it.
var ErrGone = errors.New("the pod has ended")

// View shows a run to the user. A *report.Live is one.
type View interface {
	Say(line string)
	Update(report.Progress)
}

// Outcome is how an attended run ended. The verdict is in its recording.
type Outcome struct {
	// Left is what is not known to be put back.
	Left engine.Leftovers
	// SaveErr is set if the folder could not take the whole run.
	SaveErr error
}

// Attend follows the run of a Spec from NewSpec to its end, and keeps it alive meanwhile. It writes the recording
// and a copy of the journal into the folder; the caller saves the profile and closes the recording.
// Cancelling ctx stops the run, and Attend still waits until everything is put back.
//
// An error means that no load was sent and that there is no recording: preflight refused, or it is engine.ErrStopped.
// Pods that never start are no error: the recording then says so, and is inconclusive.
func Attend(ctx context.Context, way Way, spec *Spec, into *saved.Folder, view View) (Outcome, error) {
	return Outcome{}, errors.ErrUnsupported
}
