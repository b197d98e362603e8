package testservers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

// CacheProxy is twemproxy or HAProxy, in front of cache servers.
type CacheProxy struct {
	workspace *servers.Workspace
	port      int
}

// StartTwemproxy shards keys over the servers at the addresses. Each setting is a line of its pool, such as "redis: true".
func StartTwemproxy(ctx context.Context, settings []string, addresses ...string) (*CacheProxy, error) {
	return startCacheProxy(ctx, "nutcracker", "twemproxy", func(file string, ports []int) (config string, args []string) {
		config = "pool:\n  listen: " + servers.Address(ports[0]) + "\n"
		for _, setting := range settings {
			config += "  " + setting + "\n"
		}
		config += "  servers:\n"
		for i, server := range addresses {
			config += fmt.Sprintf("    - %s:1 s%d\n", server, i)
		}
		return config, []string{"-c", file, "-a", servers.Loopback, "-s", strconv.Itoa(ports[1])}
	})
}

// StartHAProxy gives each new connection to the next of the servers at the addresses.
func StartHAProxy(ctx context.Context, addresses ...string) (*CacheProxy, error) {
	return startCacheProxy(ctx, "haproxy", "haproxy", func(file string, ports []int) (config string, args []string) {
		config = "global\n noreuseport\n nbthread 1\n maxconn 100\nlisten cache\n mode tcp\n balance roundrobin\n" +
			" timeout connect 5s\n timeout client 1m\n timeout server 1m\n bind " + servers.Address(ports[0]) + "\n"
		for i, server := range addresses {
			config += fmt.Sprintf(" server s%d %s\n", i, server)
		}
		return config, []string{"-db", "-f", file}
	})
}

func startCacheProxy(ctx context.Context, name, tool string, configure func(file string, ports []int) (config string, args []string)) (*CacheProxy, error) {
	w, program, err := workspaceFor(name, tool)
	if err != nil {
		return nil, err
	}
	proxy, file := &CacheProxy{workspace: w}, filepath.Join(w.Dir, "config")
	err = w.OnFreePorts(2, func(ports []int) error {
		proxy.port = ports[0]
		config, args := configure(file, ports)
		err := os.WriteFile(file, []byte(config), 0o600)
		if err != nil {
			return err
		}
		p, err := w.Start(name, program, args...)
		if err != nil {
			return err
		}
		// Neither says when it listens.
		return servers.Poll(ctx, func() (bool, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", proxy.Addr())
			if err == nil {
				_ = conn.Close()
			}
			if !p.Alive() {
				return false, p.Failure()
			}
			return err == nil, nil
		})
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting %s: %w", name, err), w.Close())
	}
	return proxy, nil
}

// Addr is the proxy's host and port.
func (p *CacheProxy) Addr() string { return servers.Address(p.port) }

// Close ends the proxy and removes its folder. It is safe to repeat.
func (p *CacheProxy) Close() error { return p.workspace.Close() }
