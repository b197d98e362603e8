package servers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
)

// CacheProxy is twemproxy or HAProxy, in front of cache servers.
type CacheProxy struct {
	workspace *workspace
	port      int
}

// StartTwemproxy shards keys over the servers at the addresses. Each setting is a line of its pool, such as "redis: true".
func StartTwemproxy(ctx context.Context, settings []string, addresses ...string) (*CacheProxy, error) {
	return startCacheProxy(ctx, "nutcracker", func(file string, ports []int) (config string, args []string) {
		config = "pool:\n  listen: " + address(ports[0]) + "\n"
		for _, setting := range settings {
			config += "  " + setting + "\n"
		}
		config += "  servers:\n"
		for i, server := range addresses {
			config += fmt.Sprintf("    - %s:1 s%d\n", server, i)
		}
		return config, []string{"-c", file, "-a", loopback, "-s", strconv.Itoa(ports[1])}
	})
}

// StartHAProxy gives each new connection to the next of the servers at the addresses.
func StartHAProxy(ctx context.Context, addresses ...string) (*CacheProxy, error) {
	return startCacheProxy(ctx, "haproxy", func(file string, ports []int) (config string, args []string) {
		config = "global\n noreuseport\n nbthread 1\n maxconn 100\nlisten cache\n mode tcp\n balance roundrobin\n" +
			" timeout connect 5s\n timeout client 1m\n timeout server 1m\n bind " + address(ports[0]) + "\n"
		for i, server := range addresses {
			config += fmt.Sprintf(" server s%d %s\n", i, server)
		}
		return config, []string{"-db", "-f", file}
	})
}

func startCacheProxy(ctx context.Context, name string, configure func(file string, ports []int) (config string, args []string)) (*CacheProxy, error) {
	w, program, err := workspaceFor(name, name)
	if err != nil {
		return nil, err
	}
	proxy, file := &CacheProxy{workspace: w}, filepath.Join(w.dir, "config")
	err = w.onFreePorts(2, func(ports []int) error {
		proxy.port = ports[0]
		config, args := configure(file, ports)
		err := os.WriteFile(file, []byte(config), 0o600)
		if err != nil {
			return err
		}
		p, err := w.start(name, program, args...)
		if err != nil {
			return err
		}
		// Neither says when it listens.
		return poll(ctx, func() (bool, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", proxy.Addr())
			if err == nil {
				_ = conn.Close()
			}
			if !p.alive() {
				return false, p.failure()
			}
			return err == nil, nil
		})
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting %s: %w", name, err), w.close())
	}
	return proxy, nil
}

// Addr is the proxy's host and port.
func (p *CacheProxy) Addr() string { return address(p.port) }

// Close ends the proxy and removes its folder. It is safe to repeat.
func (p *CacheProxy) Close() error { return p.workspace.close() }
