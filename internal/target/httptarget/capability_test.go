package httptarget

import "github.com/cachedrill/cachedrill/internal/target"

// A run asks for these by type assertion, so a changed signature would otherwise go unnoticed.
var (
	_ target.Preconnector = (*Client)(nil)
	_ target.FileFreer    = (*Client)(nil)
	_ target.Inspector    = (*Client)(nil)
	_ target.Previewer    = (*Client)(nil)
)
