package control

import (
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

// FillStep is the journal's name for a run's fills. No chaos step can have it, because of the dot.
const FillStep = "target.fill"

// Filler describes the entries that one run's fills add to a Valkey target.
type Filler struct {
	// Mark begins each of their values, and no other value.
	Mark string `json:"mark"`
	// Key is the target's key, and MaxTTL the longest that such an entry lives. They are for people.
	Key    string        `json:"key"`
	MaxTTL time.Duration `json:"max_ttl"`
}

// FillerRemover is a target that can take its fills back.
type FillerRemover interface {
	// RemoveFiller succeeds only once it has read that no entry with the mark is left.
	RemoveFiller(mark string) error
}

func (f *Filler) byHand() string {
	return fmt.Sprintf("delete the entries at %s whose values begin with %s, or wait for them to expire, which takes up to %s",
		f.Key, f.Mark, units.Duration(f.MaxTTL))
}
