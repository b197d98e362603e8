package chaos

import (
	"errors"
	"fmt"
	"time"
)

// ShopOrigin controls the reference shop's pages, which stand behind its edge.
type ShopOrigin interface {
	SetFailing(bool)
	// TryPage renders a page as it would for the edge.
	TryPage() error
}

var failOriginKind = kind{
	name:     "fail-origin",
	needs:    Needs{Shop: true},
	validate: func(Step, time.Duration) error { return nil },
	prepare: func(_ Step, system System) (fault, error) {
		if system.ShopOrigin == nil {
			return nil, errors.New("the reference shop's pages belong to another process")
		}
		return failOrigin{system.ShopOrigin}, nil
	},
}

// failOrigin makes the shop answer 503 for every page. Its other routes go on working.
type failOrigin struct{ origin ShopOrigin }

func (failOrigin) parts() []string     { return []string{"the shop's pages"} }
func (failOrigin) asked() string       { return "pages that fail" }
func (failOrigin) lead() time.Duration { return usualLead }

func (f failOrigin) arm() (Undo, error) {
	if err := f.origin.TryPage(); err != nil {
		return Undo{}, fmt.Errorf("pages fail already: %w", err)
	}
	return Undo{RestoreOrigin: true}, nil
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

func (f failOrigin) recovered() error { return f.origin.TryPage() }
