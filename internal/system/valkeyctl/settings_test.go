package valkeyctl

import (
	"bufio"
	"net"
	"testing"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

func TestShutDownWaitsForNoReplica(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	server, err := servers.StartValkey(t.Context(), "--shutdown-timeout", "600", "--repl-diskless-sync-delay", "0")
	keep(t, server, err)
	replica, err := net.Dial("tcp", server.Addr()) // which never acknowledges anything
	keep(t, replica, err)
	_, err = replica.Write([]byte("PSYNC ? -1\r\n"))
	check(t, err)
	_, err = bufio.NewReader(replica).ReadString('$')
	check(t, err)
	check(t, direct(t, server.Addr(), 0)("SET", "a", "1").Error())

	c := open(t, server.URL())
	check(t, c.ShutDown(server.Addr()))
	if _, err := c.Node(server.Addr()); err == nil {
		t.Error("the server still answers, so its replica would lose no write")
	}
}
