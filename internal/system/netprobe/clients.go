package netprobe

import (
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

// AtServer implements control.Path.
func (p *path) AtServer(viaProxy bool, limit time.Duration) (control.Clients, error) {
	ctx, cancel := p.within(limit)
	defer cancel()
	c, err := p.connection(ctx)
	if err != nil {
		return control.Unknown, err
	}
	lister, lists := c.(control.ClientLister)
	if !lists {
		p.keep(c)
		return control.Unknown, nil
	}
	own, others, err := lister.Clients(ctx)
	if err != nil {
		c.Close()
		return control.Unknown, nil // many servers refuse the list
	}
	p.keep(c)
	return clientsAtServer(viaProxy, own, others), nil
}

// clientsAtServer goes by addresses: all who come through a proxy have the proxy's.
// On loopback, so do those who come directly.
func clientsAtServer(viaProxy bool, own string, others []string) control.Clients {
	address, err := netip.ParseAddr(own)
	switch {
	case len(others) == 0, viaProxy && !slices.Contains(others, own):
		return control.OnlyUs
	case viaProxy && (err != nil || address.IsLoopback()):
		return control.Unknown
	default:
		return control.Others
	}
}

// AtProxy implements control.Path. It reads Linux's table of the sockets in Toxiproxy's network
// namespace, which any user may, and which works for a container on this machine too.
func (p *path) AtProxy(listen string) control.Clients {
	port := p.port
	if listen != "" {
		port = listen[strings.LastIndex(listen, ":")+1:]
	}
	// Our own connections open and close meanwhile, so they are counted before and after.
	dials, ours := p.prober.dials.Load(), ownConnections(p.port)
	open, closed, found := proxySockets(port)
	ours = max(ours, ownConnections(p.port))
	dialsSince := p.prober.dials.Load() - dials

	p.mu.Lock()
	defer p.mu.Unlock()
	// Another Toxiproxy may have the same port. The right one has had the connection that preflight measured on.
	p.proxyIsLocal = p.proxyIsLocal || open+len(closed) > 0
	if !found || !p.proxyIsLocal {
		return control.Unknown
	}
	if p.closedPeers == nil {
		p.closedPeers, p.closedBefore = map[string]bool{}, len(closed)
	}
	for _, peer := range closed {
		p.closedPeers[peer] = true
	}
	if int64(open) > int64(ours)+dialsSince || int64(len(p.closedPeers)-p.closedBefore) > p.prober.dials.Load() {
		return control.Others
	}
	return control.OnlyUs
}

// socket is a row of /proc/net/tcp. Its addresses are as written there, in hexadecimal.
type socket struct{ local, remote, state, inode string }

// The states of a socket.
const (
	established = "01"
	timeWait    = "06"
	listening   = "0A"
)

func hasPort(address, port string) bool {
	number, err := strconv.ParseUint(address[strings.LastIndex(address, ":")+1:], 16, 16)
	return err == nil && strconv.FormatUint(number, 10) == port
}

func socketsOf(process string) (sockets []socket) {
	for _, name := range []string{"net/tcp", "net/tcp6"} {
		table, _ := os.ReadFile(filepath.Join(process, name)) // one that is missing has no rows
		for line := range strings.Lines(string(table)) {
			if fields := strings.Fields(line); len(fields) > 9 {
				sockets = append(sockets, socket{fields[1], fields[2], fields[3], fields[9]})
			}
		}
	}
	return sockets
}

// inodesOf lists a process's sockets. It is empty for another user's process.
func inodesOf(process string) map[string]bool {
	inodes := map[string]bool{}
	files, _ := os.ReadDir(filepath.Join(process, "fd"))
	for _, file := range files {
		link, _ := os.Readlink(filepath.Join(process, "fd", file.Name()))
		if inode, isSocket := strings.CutPrefix(link, "socket:["); isSocket {
			inodes[strings.TrimSuffix(inode, "]")] = true
		}
	}
	return inodes
}

// ownConnections counts this process's to a port. They include any that cache.url or a DSN sends through the proxy.
func ownConnections(port string) (count int) {
	const self = "/proc/self"
	// A socket that is closed between the two readings would be missed, so the list of files is taken on both sides.
	own := inodesOf(self)
	sockets := socketsOf(self)
	maps.Copy(own, inodesOf(self))
	for _, s := range sockets {
		if s.state == established && hasPort(s.remote, port) && own[s.inode] {
			count++
		}
	}
	return count
}

// proxySockets finds a Toxiproxy that listens on the port. It counts the open connections, and names the peers of those that closed in the last minute.
func proxySockets(port string) (open int, closed []string, found bool) {
	names, _ := filepath.Glob("/proc/[0-9]*/comm") // the pattern is well formed
	for _, name := range names {
		if program, _ := os.ReadFile(name); !strings.HasPrefix(string(program), "toxiproxy") {
			continue
		}
		process := filepath.Dir(name)
		sockets, inodes := socketsOf(process), inodesOf(process)
		if !slices.ContainsFunc(sockets, func(s socket) bool {
			return s.state == listening && hasPort(s.local, port) && (inodes[s.inode] || len(inodes) == 0)
		}) {
			continue
		}
		// The kernel may list a socket twice while its table changes.
		peers := map[string]bool{}
		for _, s := range sockets {
			switch {
			case s.state == established && hasPort(s.local, port):
				peers[s.remote] = true
			case s.state == timeWait && hasPort(s.local, port):
				closed = append(closed, peerPort(s.remote))
			case s.state == timeWait && hasPort(s.remote, port):
				closed = append(closed, peerPort(s.local))
			}
		}
		slices.Sort(closed)
		return len(peers), slices.Compact(closed), true
	}
	return 0, nil, false
}

// peerPort leaves out the host, which one end may write as IPv4 and the other as IPv6.
func peerPort(address string) string { return address[strings.LastIndex(address, ":")+1:] }
