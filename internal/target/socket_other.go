//go:build !linux || 386

package target

import "net"

func quicken(socket *net.TCPConn) (net.Conn, error) { return socket, nil }
