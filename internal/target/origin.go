package target

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// A connection is checked before reuse once it has rested for probeAfter, and
	// not reused after longestIdle, which is below the common keep-alive timeouts.
	probeAfter  = 25 * time.Millisecond
	longestIdle = 4 * time.Second
	// lookupEvery is how often a name is resolved again.
	lookupEvery = 5 * time.Second
	// refusedFor is how long an address that refused a connection is passed over.
	refusedFor = time.Second
)

// origin holds the connections of one way to all addresses of its endpoint, and uses the addresses in turn.
type origin struct {
	way
	tls     *tls.Config
	timeout time.Duration
	inputs  *Inputs
	lookup  func(ctx context.Context, network, host string) ([]netip.Addr, error)

	mu       sync.Mutex
	servers  []*server
	turn     int
	lookedUp time.Time
	// idleInProcess takes the place of servers if there is an Inputs.Handler.
	idleInProcess []*connection
}

// server is one address of an origin.
type server struct {
	address netip.AddrPort
	// idle is a stack, so that a few connections stay busy and the rest expire.
	idle      []*connection
	refusedAt time.Time
	retired   bool
	// sessions are its HTTP/2 connections, and streams is how many requests the latest one allowed.
	sessions []*session
	streams  int
}

// take returns an idle connection, or a new one.
func (o *origin) take(now, deadline time.Time) (*connection, error) {
	if o.inputs.Handler != nil {
		return o.takeInProcess(), nil
	}
	for refusals := 0; ; {
		s, c, choices := o.next(now)
		switch {
		case s == nil:
			if err := o.resolve(deadline); err != nil {
				return nil, err
			}
		case c == nil:
			c, err := o.dial(s, deadline)
			// Nothing was sent yet, so trying the name's next address is no retry.
			refusals++
			if refusals >= choices || !errors.Is(err, syscall.ECONNREFUSED) {
				return c, err
			}
			o.passOver(s, now)
		case now.Sub(c.lastUsed) < probeAfter || now.Sub(c.lastUsed) < longestIdle && c.probe.open():
			return c, nil
		default:
			c.close()
		}
	}
}

func (o *origin) passOver(s *server, now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	s.refusedAt = now
}

// next picks the server whose turn it is and, if it has one, an idle connection.
func (o *origin) next(now time.Time) (s *server, c *connection, choices int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.servers) == 0 {
		return nil, nil, 0
	}
	if now.Sub(o.lookedUp) > lookupEvery {
		o.lookedUp = now
		o.closeExpired(now)
		// The known addresses serve on if this lookup is slow or fails.
		go o.resolve(now.Add(lookupEvery)) //nolint:errcheck // see above
	}
	for range o.servers {
		o.turn = (o.turn + 1) % len(o.servers)
		s = o.servers[o.turn]
		if len(o.servers) == 1 || now.Sub(s.refusedAt) > refusedFor {
			break
		}
	}
	if last := len(s.idle) - 1; last >= 0 {
		c, s.idle[last], s.idle = s.idle[last], nil, s.idle[:last]
	}
	return s, c, len(o.servers)
}

// closeExpired frees the connections that a burst left at the bottom of the stacks.
func (o *origin) closeExpired(now time.Time) {
	var expired []*connection
	for _, s := range o.servers {
		s.idle = slices.DeleteFunc(s.idle, func(c *connection) bool {
			old := now.Sub(c.lastUsed) > longestIdle
			if old {
				expired = append(expired, c)
			}
			return old
		})
		s.dropSessions(now)
	}
	go closeAll(expired)
}

func closeAll(connections []*connection) {
	for _, c := range connections {
		c.close()
	}
}

func (o *origin) giveBack(c *connection, used time.Time) {
	if o.inputs.Handler != nil {
		o.giveBackInProcess(c)
		return
	}
	c.lastUsed = used
	keep := c.reusable()
	o.mu.Lock()
	keep = keep && !c.server.retired
	if keep {
		c.server.idle = append(c.server.idle, c)
	}
	o.mu.Unlock()
	if !keep {
		c.close()
	}
}

func (o *origin) resolve(deadline time.Time) error {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	addresses, err := o.lookup(ctx, "ip", o.host)
	if err != nil {
		return err
	}
	// Many machines resolve IPv6 addresses that they have no route to.
	isIPv6 := func(a netip.Addr) bool { return !a.Unmap().Is4() }
	if ipv4 := slices.DeleteFunc(slices.Clone(addresses), isIPv6); len(ipv4) > 0 {
		addresses = ipv4
	}
	o.useOnly(addresses)
	return nil
}

// useOnly keeps the servers at the given addresses, adds the missing ones and retires the rest.
func (o *origin) useOnly(addresses []netip.Addr) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var kept []*server
	for _, ip := range addresses {
		s := &server{address: netip.AddrPortFrom(ip.Unmap(), o.port)}
		if at := slices.IndexFunc(o.servers, func(known *server) bool { return known.address == s.address }); at >= 0 {
			s = o.servers[at]
		}
		kept = append(kept, s)
	}
	for _, s := range o.servers {
		if !slices.Contains(kept, s) {
			closeAll(s.idle)
			s.idle, s.retired = nil, true
			s.dropSessions(time.Now())
		}
	}
	o.servers, o.lookedUp = kept, time.Now()
}

func (s *server) dial(ctx context.Context) (*net.TCPConn, error) {
	dialer := net.Dialer{KeepAlive: -1, Control: leaveSpareFiles}
	socket, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, s.address)
	if err == nil {
		// Closing with a reset frees the local port at once. An overload closes thousands,
		// and with their ports in TIME_WAIT each new connection searches long for a free one.
		_ = socket.SetLinger(0) // without it, closing is only slower
	}
	return socket, err
}

func (o *origin) dial(s *server, deadline time.Time) (*connection, error) {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	socket, err := s.dial(ctx)
	if err != nil {
		return nil, err
	}
	c := &connection{stream: socket, server: s, unconfirmed: o.secure}
	c.probe, err = newCloseProbe(socket)
	if err == nil {
		c.stream, err = quicken(socket)
	}
	if err == nil && o.secure {
		c.stream, err = o.handshake(ctx, c.stream)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	c.reader = bufio.NewReaderSize(c.stream, usualHeaders)
	return c, nil
}

func (o *origin) close() { o.useOnly(nil) }
