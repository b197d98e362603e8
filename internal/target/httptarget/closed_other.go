//go:build !unix

package httptarget

import "net"

// closeDetector cannot peek at a socket without blocking here, so only
// maxIdle keeps a request off a connection that the server has closed.
type closeDetector struct{}

func newCloseDetector(*net.TCPConn) (*closeDetector, error) { return &closeDetector{}, nil }

func (*closeDetector) isOpen() bool { return true }
