package valkeytarget

import (
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/target"
)

// A run asks for these by type assertion, so a changed signature would otherwise go unnoticed.
var (
	_ target.Batcher        = (*Target)(nil)
	_ target.Cache          = (*Target)(nil)
	_ control.FillerRemover = (*Target)(nil)
	_ target.Filler         = (*Target)(nil)
	_ target.Prober         = (*Target)(nil)
)
