package target

import "sync/atomic"

// ranOutOfFiles is of the whole process, as the limit is.
var ranOutOfFiles atomic.Bool

// FreeFiles closes the idle connections if files have run out, so that those of one route do not keep another from restoring.
func (h *HTTP) FreeFiles() {
	if !ranOutOfFiles.Load() {
		return
	}
	for _, o := range h.origins {
		o.mu.Lock()
		for _, s := range o.servers {
			closeAll(s.idle)
			s.idle = nil
		}
		o.mu.Unlock()
	}
}
