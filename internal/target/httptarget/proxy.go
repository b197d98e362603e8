package httptarget

import (
	"bytes"
	"context"
	"crypto/x509"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/envproxy"
	"github.com/cachedrill/cachedrill/internal/target"
)

// chooseProxy gives the origin the proxy that the environment names for it, if any.
func (h *Client) chooseProxy(o *origin) (err error) {
	if h.handler != nil {
		return nil
	}
	scheme, _, _ := strings.Cut(o.String(), ":")
	o.proxy, err = envproxy.For(&url.URL{Scheme: scheme, Host: o.hostAndPort()})
	if h.inputs.Secret != nil {
		for _, credential := range envproxy.Credentials() {
			h.inputs.Secret(credential)
		}
	}
	return err
}

// setsHost reports whether a call may be sent with a Host header other than its url's.
func (h *Client) setsHost(call target.Call) bool {
	headers := target.Headers{}.With("", h.config.Headers).With("", call.Headers)
	for _, persona := range h.inputs.Personas {
		headers = headers.With("", persona.Headers)
	}
	return headers.Names("Host")
}

func (o *origin) hostAndPort() string { return net.JoinHostPort(o.host, strconv.Itoa(int(o.port))) }

// describe says where requests go, and by which way.
func (o *origin) describe() string {
	if o.proxy == nil {
		return o.String()
	}
	return o.String() + " through " + o.proxy.String()
}

// blameProxy marks an error from connecting as the proxy's, if that is what the origin connects to.
func (o *origin) blameProxy(err error) error {
	if o.proxy == nil {
		return err
	}
	return &net.OpError{Op: "proxyconnect", Err: &envproxy.Error{Proxy: o.proxy, Err: err}}
}

// throughProxy makes a new connection to the proxy one on which the origin can be spoken to.
//
// Plain HTTP/1.1 is forwarded, since most proxies open tunnels only to port 443. But a proxy
// that forwards would replace a Host header of the profile's own, or go to the host that it names.
func (o *origin) throughProxy(ctx context.Context, socket net.Conn) (net.Conn, error) {
	var roots *x509.CertPool
	if o.tls != nil {
		roots = o.tls.RootCAs
	}
	stream, err := o.proxy.Secure(ctx, socket, roots)
	switch {
	case err != nil:
	case o.secure || o.http2 || o.ownHost || !o.proxy.Forwards():
		err = o.proxy.Tunnel(ctx, stream, o.hostAndPort())
	default:
		stream = &forwarded{Conn: stream, base: strings.TrimSuffix(o.String(), ":80"), login: o.proxy.LoginHeader()}
	}
	if err != nil {
		return nil, o.blameProxy(err)
	}
	return stream, nil
}

// forwarded is a connection to a proxy that needs the whole URL in each request.
type forwarded struct {
	net.Conn
	base, login string
	out         []byte
}

// Write takes one whole request.
func (f *forwarded) Write(request []byte) (int, error) {
	path, headers := bytes.IndexByte(request, ' ')+1, bytes.IndexByte(request, '\n')+1
	f.out = append(append(f.out[:0], request[:path]...), f.base...)
	f.out = append(append(f.out, request[path:headers]...), f.login...)
	f.out = append(f.out, request[headers:]...)
	_, err := f.Conn.Write(f.out)
	if err != nil {
		return 0, err
	}
	return len(request), nil
}
