// Package envproxy says which proxy HTTP_PROXY, HTTPS_PROXY and NO_PROXY choose for an address, and opens tunnels through it.
//
// A proxy is only a way to a host. Permissions are checked against the host itself, and no request names another.
package envproxy

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	socks "golang.org/x/net/proxy"
)

// Proxy is a server that one of the variables names.
type Proxy struct {
	Variable string
	Host     string
	Port     uint16
	url      *url.URL
}

var defaultPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// For returns the proxy for an HTTP or HTTPS address, or nil if it is reached directly, as loopback always is.
func For(address *url.URL) (*Proxy, error) {
	config := httpproxy.FromEnvironment()
	variable, value := "HTTP_PROXY", config.HTTPProxy
	if address.Scheme == "https" {
		variable, value = "HTTPS_PROXY", config.HTTPSProxy
	}
	if value == "" {
		return nil, nil
	}
	// The library passes over a value that it cannot read, and the load would go direct. So it is only asked about the exceptions.
	config.HTTPProxy, config.HTTPSProxy = "proxy", "proxy"
	chosen, err := config.ProxyFunc()(address)
	if chosen == nil {
		return nil, err
	}
	return parse(variable, value)
}

// parse never quotes the value, which may hold a password.
func parse(variable, value string) (*Proxy, error) {
	malformed := fmt.Errorf("%s is not a proxy's address; set it to http://HOST:PORT (or https://, or socks5://), "+
		"with any USER:PASSWORD@ percent-encoded, or list this host in NO_PROXY", variable)
	value = strings.TrimSpace(value)
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	u, err := url.Parse(value)
	// An unescaped / ? or # in a password would have the user's name taken for the host.
	if err != nil || u.Hostname() == "" || defaultPorts[u.Scheme] == "" || strings.Contains(value, "@") && u.User == nil {
		return nil, malformed
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), defaultPorts[u.Scheme]), 10, 16)
	if err != nil || port == 0 {
		return nil, malformed
	}
	return &Proxy{Variable: variable, Host: u.Hostname(), Port: uint16(port), url: u}, nil
}

// ForRequest is For as the Proxy of an http.Transport.
func ForRequest(request *http.Request) (*url.URL, error) {
	p, err := For(request.URL)
	if p == nil {
		return nil, err
	}
	// net/http would ask the proxy for the host in the header, which nobody has allowed.
	if request.URL.Scheme == "http" && p.Forwards() && request.Host != "" && request.Host != request.URL.Host {
		return nil, fmt.Errorf("%s would go by the Host header and not by the address; remove the header, or list the host in NO_PROXY", p)
	}
	return p.url, nil
}

// IsSet reports whether either variable names a proxy.
func IsSet() bool {
	config := httpproxy.FromEnvironment()
	return config.HTTPProxy != "" || config.HTTPSProxy != ""
}

// Credentials lists what the variables hold that no output may show, in the forms in which a proxy may echo it.
func Credentials() (all []string) {
	config := httpproxy.FromEnvironment()
	for _, value := range []string{config.HTTPProxy, config.HTTPSProxy} {
		p, err := parse("", value)
		if err == nil && p.url.User != nil {
			password, _ := p.url.User.Password()
			all = append(all, cmp.Or(password, p.url.User.Username()), p.login())
		}
	}
	return all
}

// String leaves out the user and the password.
func (p *Proxy) String() string {
	return fmt.Sprintf("the proxy %s (%s)", net.JoinHostPort(p.Host, strconv.Itoa(int(p.Port))), p.Variable)
}

// Forwards reports whether the proxy takes plain HTTP requests without a tunnel.
func (p *Proxy) Forwards() bool { return strings.HasPrefix(p.url.Scheme, "http") }

func (p *Proxy) login() string {
	password, _ := p.url.User.Password()
	return base64.StdEncoding.EncodeToString([]byte(p.url.User.Username() + ":" + password))
}

// LoginHeader is the header line that each request to the proxy needs, or "".
func (p *Proxy) LoginHeader() string {
	if p.url.User == nil {
		return ""
	}
	return "Proxy-Authorization: Basic " + p.login() + "\r\n"
}

// Error is a failure to reach a proxy, or to get through it.
type Error struct {
	Proxy *Proxy
	Err   error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Proxy, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Secure adds TLS to a new connection to the proxy, if its address asks for that. Nil roots are the system's.
func (p *Proxy) Secure(ctx context.Context, conn net.Conn, roots *x509.CertPool) (net.Conn, error) {
	if p.url.Scheme != "https" {
		return conn, nil
	}
	secured := tls.Client(conn, &tls.Config{MinVersion: tls.VersionTLS12, ServerName: p.Host, RootCAs: roots})
	return secured, secured.HandshakeContext(ctx)
}

// Tunnel has the proxy join a connection to HOST:PORT.
func (p *Proxy) Tunnel(ctx context.Context, conn net.Conn, to string) error {
	deadline, _ := ctx.Deadline()
	err := conn.SetDeadline(deadline)
	if err != nil {
		return err
	}
	if p.Forwards() {
		err = p.connect(conn, to)
	} else {
		err = p.connectSOCKS(conn, to)
	}
	return cmp.Or(err, conn.SetDeadline(time.Time{}))
}

func (p *Proxy) connect(conn net.Conn, to string) error {
	const maxReply = 16 << 10
	_, err := fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\nUser-Agent: cachedrill\r\n%s\r\n", to, p.LoginHeader())
	// It reads byte by byte, since an HTTP/2 server may speak straight after the proxy's reply.
	var reply []byte
	for err == nil && len(reply) < maxReply && !bytes.HasSuffix(reply, []byte("\n\r\n")) && !bytes.HasSuffix(reply, []byte("\n\n")) {
		reply = append(reply, 0)
		_, err = io.ReadFull(conn, reply[len(reply)-1:])
	}
	var major, minor, status int
	_, malformed := fmt.Sscanf(string(reply), "HTTP/%d.%d %d", &major, &minor, &status)
	switch {
	case malformed == nil && status/100 != 2:
		return fmt.Errorf("CONNECT got status %d", status)
	case err == nil && (malformed != nil || len(reply) == maxReply):
		return errors.New("the answer to CONNECT is not HTTP")
	}
	return err
}

func (p *Proxy) connectSOCKS(conn net.Conn, to string) error {
	dialer, err := socks.FromURL(p.url, dialled{conn})
	if err == nil {
		_, err = dialer.Dial("tcp", to)
	}
	return err
}

// dialled hands the SOCKS library a connection that is already open.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(string, string) (net.Conn, error) { return d.conn, nil }
