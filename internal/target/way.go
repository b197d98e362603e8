package target

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
)

var (
	errHandshake         = errors.New("TLS handshake")
	errClientCertificate = errors.New("the server wants a client certificate that it trusts, from tls.cert and tls.key")
)

// way is what routes must have in common to share connections.
type way struct {
	endpoint
	trust tlsconfig.Config
	http2 bool
}

// wayOf also returns the key of the tls block that applies.
func (h *HTTP) wayOf(key string, call Call, e endpoint) (w way, tlsKey string) {
	w = way{endpoint: e, http2: *cmp.Or(call.HTTP2, &h.config.HTTP2)}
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
func (h *HTTP) originOf(key string, call Call, e endpoint) (*origin, error) {
	w, tlsKey := h.wayOf(key, call, e)
	if at := slices.IndexFunc(h.origins, func(o *origin) bool { return o.way == w }); at >= 0 {
		return h.origins[at], nil
	}
	o := &origin{way: w, timeout: h.config.Timeout, inputs: &h.inputs, lookup: net.DefaultResolver.LookupNetIP}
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
		return fmt.Errorf("%w: %w: %w", errHandshake, err, errClientCertificate)
	}
	return fmt.Errorf("%w: %w", errHandshake, err)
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
