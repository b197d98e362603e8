package httptarget

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/internal/target"
)

const (
	// A connection is checked before reuse once it has rested for checkAfter, and
	// not reused after maxIdle, which is below the common keep-alive timeouts.
	checkAfter = 25 * time.Millisecond
	maxIdle    = 4 * time.Second
	// lookupEvery is how often a name is resolved again.
	lookupEvery = 5 * time.Second
	// refusedFor is how long an address that refused a connection is passed over.
	refusedFor = time.Second
)

// origin is a pool of connections to all addresses of one endpoint. It uses the addresses in turn.
type origin struct {
	poolKey
	tls     *tls.Config
	timeout time.Duration
	// handler, if set, answers in place of the network, in the time of clock.
	handler fasthttp.RequestHandler
	clock   clock.Clock
	lookup  func(ctx context.Context, network, host string) ([]netip.Addr, error)

	mu       sync.Mutex
	servers  []*server
	turn     int
	lookedUp time.Time
	// idleInProcess takes the place of servers if there is a handler.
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
	if o.handler != nil {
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
			o.markRefused(s, now)
		case now.Sub(c.lastUsed) < checkAfter || now.Sub(c.lastUsed) < maxIdle && c.detector.isOpen():
			return c, nil
		default:
			c.close()
		}
	}
}

func (o *origin) markRefused(s *server, now time.Time) {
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
			old := now.Sub(c.lastUsed) > maxIdle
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

func (o *origin) release(c *connection, used time.Time) {
	if o.handler != nil {
		o.releaseInProcess(c)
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
	c.detector, err = newCloseDetector(socket)
	if err == nil {
		c.stream, err = newQuickSocket(socket)
	}
	if err == nil && o.secure {
		c.stream, err = o.handshake(ctx, c.stream)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	c.reader = bufio.NewReaderSize(c.stream, initialHeaderBytes)
	return c, nil
}

func (o *origin) close() { o.useOnly(nil) }

var errClientCertificate = errors.New("the server wants a client certificate that it trusts, from tls.cert and tls.key")

// poolKey is what routes must have in common to share connections.
type poolKey struct {
	endpoint
	trust tlsconfig.Config
	http2 bool
}

// poolKeyOf also returns the key of the tls block that applies.
func (h *Client) poolKeyOf(key string, call target.Call, e endpoint) (w poolKey, tlsKey string) {
	w = poolKey{endpoint: e, http2: *cmp.Or(call.HTTP2, &h.config.HTTP2)}
	switch {
	case call.TLS != nil:
		w.trust = *call.TLS
		return w, key + ".tls"
	case h.config.TLS != nil && e.secure:
		w.trust = *h.config.TLS
		// The target's server name stands for the target's host, not for a CDN in front of it.
		if own, err := parseAddress(h.config.URL, h.inputs.Env); err == nil && !strings.EqualFold(own.host, e.host) {
			w.trust.ServerName = ""
		}
	}
	return w, "tls"
}

// originOf returns an origin even beside an error, so that the rest of the route can be checked.
func (h *Client) originOf(key string, call target.Call, e endpoint) (*origin, error) {
	w, tlsKey := h.poolKeyOf(key, call, e)
	if at := slices.IndexFunc(h.origins, func(o *origin) bool { return o.poolKey == w }); at >= 0 {
		return h.origins[at], nil
	}
	o := &origin{poolKey: w, timeout: h.config.Timeout, handler: h.handler, clock: h.inputs.Clock, lookup: net.DefaultResolver.LookupNetIP}
	h.origins = append(h.origins, o)
	if !w.secure {
		if w.trust != (tlsconfig.Config{}) {
			return o, problem.At(tlsKey, "the route's url does not begin with https://; change the url, or remove this block")
		}
		return o, nil
	}
	var err error
	o.tls, err = w.trust.Load()
	if err != nil {
		return o, problem.Under(tlsKey, err)
	}
	o.tls.ServerName = cmp.Or(o.tls.ServerName, w.host)
	if w.http2 {
		// Offered h2 alone, a server without it may end the handshake for no reason that it names.
		o.tls.NextProtos = []string{"h2", "http/1.1"}
	}
	if len(o.tls.Certificates) > 0 {
		// By default a certificate is withheld unless the server lists its issuer, and some list only roots.
		o.tls.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &o.tls.Certificates[0], nil }
	}
	return o, nil
}

func (o *origin) handshake(ctx context.Context, socket net.Conn) (net.Conn, error) {
	secured := tls.Client(socket, o.tls)
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, handshakeError(err)
	}
	if o.http2 && secured.ConnectionState().NegotiatedProtocol != "h2" {
		return nil, errNoHTTP2
	}
	return secured, nil
}

func handshakeError(err error) error {
	if strings.Contains(alertIn(err), "certificate") {
		return fmt.Errorf("%w: %w: %w", target.ErrHandshake, err, errClientCertificate)
	}
	return fmt.Errorf("%w: %w", target.ErrHandshake, err)
}

// lateHandshakeError sorts an error from a connection's first read. In TLS 1.3 the
// client's handshake is over before the server has looked at its certificate.
func lateHandshakeError(err error) error {
	if alertIn(err) != "" {
		return handshakeError(err)
	}
	return err
}

// alertIn returns the text of the server's TLS alert, for which crypto/tls exports no type.
func alertIn(err error) string {
	if operation, ok := errors.AsType[*net.OpError](err); ok && operation.Op == "remote error" {
		return operation.Err.Error()
	}
	return ""
}
