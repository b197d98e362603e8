package fault_test

import (
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
)

// endpoint sends each new connection to the server that choose names, and leaves open ones where they are, as a DNS name does.
func endpoint(t *testing.T, choose func() string) control.Cache {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	keep(t, listener, err)
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, err := net.Dial("tcp", choose())
			if err != nil {
				client.Close()
				continue
			}
			pass := func(to, from net.Conn) {
				_, _ = io.Copy(to, from)
				to.Close()
			}
			go pass(server, client)
			go pass(client, server)
		}
	}()
	cache, err := valkeyctl.Open(driver.CacheConfig{URL: "redis://" + listener.Addr().String()})
	keep(t, cache, err)
	return cache
}

func TestFailoverBehindOneAddressShowsInTheRunID(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	var addresses []string
	for range 2 {
		server, err := servers.StartValkey(t.Context())
		keep(t, server, err)
		addresses = append(addresses, server.Addr())
	}
	for run, problem := range map[string]string{"echo 1 >moved": "", "true": "still leads to run_id"} {
		runner := runnerIn(t)
		cache := endpoint(t, func() string { return addresses[min(len(fileIn(runner, "moved")), 1)] })
		s := byCommands(step("x", "failover", 0, 0), sh(run), nil)
		s.Confirm = 100 * ms
		got := runReal(t, control.System{Cache: cache, Commands: runner}, s)["x"]
		wantProblem(t, got, problem)
		if got.Confirmed != (problem == "") || !got.Recovered {
			t.Errorf("%q: got %+v", run, got)
		}
	}

	var connections atomic.Int32
	balanced := endpoint(t, func() string { return addresses[connections.Add(1)/6%2] })
	_, err := fault.Prepare([]fault.Step{byCommands(step("x", "failover", 0, 0), sh("true"), nil)}, control.System{Cache: balanced, Commands: runnerIn(t)})
	if err == nil || !strings.Contains(err.Error(), "leads to several servers") {
		t.Errorf("behind a balancer: got %v", err)
	}
}
