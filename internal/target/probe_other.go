//go:build !unix

package target

import "net"

// closeProbe cannot look at a socket without blocking here, so only
// longestIdle keeps a request off a connection that the server has closed.
type closeProbe struct{}

func newCloseProbe(*net.TCPConn) (*closeProbe, error) { return &closeProbe{}, nil }

func (*closeProbe) open() bool { return true }
