//go:build !linux || 386

package httptarget

import "net"

func newQuickSocket(socket *net.TCPConn) (net.Conn, error) { return socket, nil }
