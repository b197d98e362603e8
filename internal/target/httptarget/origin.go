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
	"sync/atomic"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/envproxy"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/internal/target"
)

const (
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
	// starvedAfter is the constant, unless a test must not depend on it.
	starvedAfter time.Duration
	// handler, if set, answers in place of the network, in the time of clock.
	handler fasthttp.RequestHandler
	clock   clock.Clock
	lookup  func(ctx context.Context, network, host string) ([]netip.Addr, error)
	// proxy, if set, is what the servers are addresses of.
	proxy *envproxy.Proxy
	// answeredAt is the first address that took a connection, of a name that has both IPv4 and IPv6 ones.
	answeredAt atomic.Pointer[netip.Addr]

	mu       sync.Mutex
	servers  []*server
	turn     int
	lookedUp time.Time
	// shortOfThreads is set once idle numbered connections may have kept a request waiting.
	shortOfThreads bool
	// inProcess takes the place of servers if there is a handler.
	inProcess server

	opened atomic.Int64
	// keepsAlive is set once a connection has carried a second request, and closesUnannounced once one was closed soon after its reply.
	keepsAlive, closesUnannounced atomic.Bool
}

// server is one address of an origin.
type server struct {
	address netip.AddrPort
	// pools is indexed by poolID.
	pools     []*pool
	refusedAt time.Time
	retired   bool
	// streams is how many requests its latest HTTP/2 connection allowed.
	streams int
}

// take returns an idle connection, unless it has to be new or there is none.
func (o *origin) take(a *attempt, mustBeNew bool) (*connection, error) {
	id := poolOf(a.request)
	if o.handler != nil {
		return o.takeInProcess(id), nil
	}
	for refusals := 0; ; {
		p, c, choices := o.next(id, a.began, !mustBeNew)
		switch {
		case p == nil:
			if err := o.resolve(a.deadline); err != nil {
				return nil, err
			}
		case c == nil:
			c, err := o.dial(p, a.deadline)
			// Nothing was sent yet, so trying the name's next address is no retry.
			refusals++
			if refusals >= choices || !errors.Is(err, syscall.ECONNREFUSED) {
				return c, err
			}
			o.markRefused(p.server, a.began)
		case o.suits(c, a):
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

// next returns the pool at the server whose turn it is and, if that is wanted and it has one, an idle connection.
// A number always has the same turn.
func (o *origin) next(id poolID, now time.Time, wantsIdle bool) (p *pool, c *connection, choices int) {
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
	turn := o.turn
	if id.numbered() {
		turn = int(id)
	}
	for range o.servers {
		turn = (turn + 1) % len(o.servers)
		if len(o.servers) == 1 || now.Sub(o.servers[turn].refusedAt) > refusedFor {
			break
		}
	}
	if !id.numbered() {
		o.turn = turn
	}
	p = o.servers[turn].pool(id)
	if wantsIdle {
		c = p.pop()
	}
	return p, c, len(o.servers)
}

// closeExpired frees the connections that a burst left at the bottom of the stacks.
func (o *origin) closeExpired(now time.Time) {
	var expired []*connection
	for _, s := range o.servers {
		expired = append(expired, s.removeIdle(func(c *connection) bool { return now.Sub(c.lastUsed) > c.pool.id.maxIdle() })...)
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
	c.lastUsed = used
	if c.pool.id == writerPool {
		c.lastUsed = time.Now() // a write must know how long the connection has really rested
	}
	surplus := c
	if c.reusable() {
		o.mu.Lock()
		surplus = o.keep(c)
		o.mu.Unlock()
	}
	if surplus != nil {
		surplus.close()
	}
}

// firstHop is where connections go.
func (o *origin) firstHop() (host string, port uint16) {
	if o.proxy != nil {
		return o.proxy.Host, o.proxy.Port
	}
	return o.host, o.port
}

func (o *origin) resolve(deadline time.Time) error {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	host, _ := o.firstHop()
	addresses, err := o.lookup(ctx, "ip", host)
	if err != nil {
		return o.blameProxy(err)
	}
	addresses = o.oneFamily(ctx, addresses)
	// A name server may rotate them, and a numbered connection must keep its address.
	o.useOnly(slices.SortedFunc(slices.Values(addresses), netip.Addr.Compare))
	return nil
}

// useOnly keeps the servers at the given addresses, adds the missing ones and retires the rest.
func (o *origin) useOnly(addresses []netip.Addr) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var kept []*server
	_, port := o.firstHop()
	for _, ip := range addresses {
		s := &server{address: netip.AddrPortFrom(ip.Unmap(), port)}
		if at := slices.IndexFunc(o.servers, func(known *server) bool { return known.address == s.address }); at >= 0 {
			s = o.servers[at]
		}
		kept = append(kept, s)
	}
	for _, s := range o.servers {
		if !slices.Contains(kept, s) {
			closeAll(s.removeIdle(anyConnection))
			s.retired = true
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

func (o *origin) dial(p *pool, deadline time.Time) (*connection, error) {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	socket, err := p.server.dial(ctx)
	if err != nil {
		return nil, o.blameProxy(err)
	}
	c := &connection{stream: socket, pool: p, serial: o.opened.Add(1)}
	c.detector, err = newCloseDetector(socket)
	if err == nil {
		c.stream, err = newQuickSocket(socket)
	}
	if err == nil {
		c.stream, err = o.establishStream(ctx, c.stream)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	c.peeker, _ = c.stream.(peeker)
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
	// ownHost is set for plain HTTP with a Host header of the profile's own, which a proxy must not see.
	ownHost bool
}

// poolKeyOf also returns the key of the tls block that applies.
func (h *Client) poolKeyOf(key string, call target.Call, e endpoint) (w poolKey, tlsKey string) {
	w = poolKey{endpoint: e, http2: *cmp.Or(call.HTTP2, &h.config.HTTP2)}
	w.ownHost = !e.secure && envproxy.IsSet() && h.setsHost(call)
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
	o := &origin{poolKey: w, timeout: h.config.Timeout, starvedAfter: starvedAfter, handler: h.handler, clock: h.inputs.Clock, lookup: net.DefaultResolver.LookupNetIP}
	h.origins = append(h.origins, o)
	err := h.chooseProxy(o)
	if err != nil && call.URL != "" {
		return o, problem.Under(key+".url", err)
	} else if err != nil {
		return o, problem.Under("url", err)
	}
	if !w.secure {
		if w.trust != (tlsconfig.Config{}) {
			return o, problem.At(tlsKey, "the route's url does not begin with https://; change the url, or remove this block")
		}
		return o, nil
	}
	o.tls, err = w.trust.Load()
	if err != nil {
		return o, problem.Under(tlsKey, err)
	}
	o.tls.ServerName = cmp.Or(o.tls.ServerName, w.host)
	o.tls = tlsconfig.ForHost(o.tls, w.host)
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

// establishStream takes a new connection through the proxy and the TLS handshake, where the origin has them.
func (o *origin) establishStream(ctx context.Context, stream net.Conn) (_ net.Conn, err error) {
	if o.proxy != nil {
		stream, err = o.throughProxy(ctx, stream)
	}
	if err != nil || !o.secure {
		return stream, err
	}
	return o.handshake(ctx, stream)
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
