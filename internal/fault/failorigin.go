package fault

import (
	"errors"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

var failOriginKind = kind{
	name:        "fail-origin",
	needs:       Resources{Shop: true},
	effects:     FailsOrigin,
	withoutShop: "use network with latency in front of your database instead",
	undo:        savedAs[mendOrigin]("restore_origin"),
	validate:    func(Step, time.Duration) error { return nil },
	prepare: func(_ Step, system control.System) (fault, error) {
		if system.ShopOrigin == nil {
			return nil, errors.New("the reference shop's pages belong to another process")
		}
		return failOrigin{system.ShopOrigin}, nil
	},
}

// failOrigin makes the shop answer 503 for every page. Its other routes go on working.
type failOrigin struct{ origin control.ShopOrigin }

func (failOrigin) parts() []string         { return []string{"the shop's pages"} }
func (failOrigin) asked() string           { return "pages that fail" }
func (failOrigin) leadTime() time.Duration { return defaultLeadTime }

func (f failOrigin) arm() (undoAction, error) {
	if err := f.origin.TryPage(); err != nil {
		return nil, fmt.Errorf("pages fail already: %w", err)
	}
	return mendOrigin{true}, nil
}

func (f failOrigin) inject() error {
	f.origin.SetFailing(true)
	return nil
}

func (f failOrigin) confirm() (string, error) {
	if f.origin.TryPage() == nil {
		return "", errors.New("a page was still rendered")
	}
	return "a page that failed", nil
}

func (f failOrigin) inForce(time.Duration) error {
	if f.origin.TryPage() == nil {
		return gone("pages are rendered again")
	}
	return nil
}

func (f failOrigin) recovered() error { return f.origin.TryPage() }

// mendOrigin undoes fail-origin.
type mendOrigin struct {
	Mend bool `json:"restore_origin"`
}

func (mendOrigin) needs() Resources { return Resources{Shop: true} }

func (mendOrigin) apply(system control.System) error {
	system.ShopOrigin.SetFailing(false)
	return nil
}

func (mendOrigin) byHand() string {
	return "nothing to run: the failing pages belong to the reference shop, which ends with cachedrill"
}
