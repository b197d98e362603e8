package target

import (
	"sync"
	"time"
)

// Ready opens so many connections for a read route, and leaves them idle. A load that had to open
// them itself would fall behind while connecting, and so need more. Failures are left for it to find.
func (h *HTTP) Ready(route, connections int) {
	o := h.reads[route].origin
	if h.inputs.Handler != nil || o.http2 {
		return
	}
	reserveFiles(h.config.MaxInFlight)
	now := time.Now()
	opened := make([]*connection, connections)
	var opening sync.WaitGroup
	for i := range opened {
		opening.Go(func() { opened[i], _ = o.take(now, now.Add(min(h.config.Timeout, time.Second))) })
	}
	opening.Wait()
	for _, c := range opened {
		if c != nil {
			o.giveBack(c, time.Now())
		}
	}
}

// Preconnect implements Preconnector.
func (h *HTTP) Preconnect(route, connections int) { h.Ready(route, connections) }
