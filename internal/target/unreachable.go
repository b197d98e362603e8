package target

import (
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"strings"
	"syscall"

	"github.com/cachedrill/cachedrill/internal/base/envproxy"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/results"
)

// Unreachable explains a reply which shows that the named read route's server was never reached, at the key
// that holds its address. It is nil for any other reply.
func (c *Config) Unreachable(route string, reply *Reply, raw Raw) error {
	key, own := "target.url", c.Reads[route]
	if own.URL != "" {
		key = "target.reads." + route + ".url"
	}
	switch {
	case errors.Is(reply.Err, syscall.EMFILE):
		return problem.At(key, "cachedrill has no open files to spare for a connection; raise the limit, as with ulimit -n 16384")
	case reply.Status == http.StatusProxyAuthRequired:
		return problem.At(key, "the target cannot be reached: a proxy wants a login (status 407); put USER:PASSWORD@ before the host in HTTP_PROXY")
	case reply.Fate == results.Unexpected && envproxy.IsSet() && isProxysOwn(raw):
		return problem.At(key, "the target cannot be reached: a proxy answered in its place with %s; check the url, and that the proxy "+
			"may and can reach it, or list the host in NO_PROXY", reply.StatusText())
	case reply.Unsent, strings.Contains(reply.Cause, "TLS"):
		return problem.At(key, "the target cannot be reached: %s; %s", reply.Problem(), remedyForUnreachable(reply))
	}
	return nil
}

// isProxysOwn knows the error pages of Squid, Tinyproxy and the proxies that follow RFC 9209.
func isProxysOwn(raw Raw) bool {
	return raw.Header.Get("X-Squid-Error") != "" || strings.HasPrefix(raw.Header.Get("Server"), "tinyproxy") ||
		strings.Contains(raw.Header.Get("Proxy-Status"), "error=")
}

func remedyForUnreachable(reply *Reply) string {
	proxied, atProxy := errors.AsType[*envproxy.Error](reply.Err)
	switch text := reply.Problem(); {
	case atProxy:
		return "check the url, and the proxy's address and login in " + proxied.Proxy.Variable + ", or list the host in NO_PROXY"
	case errors.As(reply.Err, new(x509.UnknownAuthorityError)), strings.Contains(text, "legacy Common Name"):
		return "name your CA's certificate, as in tls: {ca: ca.pem}"
	case errors.As(reply.Err, new(x509.HostnameError)):
		return "use a name that the certificate has, or give it as in tls: {server_name: shop.example}"
	case strings.Contains(text, "does not look like a TLS handshake"):
		return "that port speaks plain HTTP, so begin the url with http://"
	case strings.Contains(reply.Cause, "TLS"):
		return "check the url and tls"
	case errors.As(reply.Err, new(*net.DNSError)):
		return "check the host's spelling, and that this machine can look it up; to go through a proxy, set HTTPS_PROXY or HTTP_PROXY"
	case reply.Fate == results.TimedOut:
		return "check the host and the port, and any firewall or VPN on the way, or raise timeout"
	}
	return "check the host and the port, and that the service is up" + loopbackNote(reply.Err)
}

func loopbackNote(err error) string {
	dialling, failed := errors.AsType[*net.OpError](err)
	if !failed || !envproxy.IsSet() {
		return ""
	}
	address, isTCP := dialling.Addr.(*net.TCPAddr)
	if isTCP && address != nil && address.IP.IsLoopback() {
		return " (the proxy in the environment is never used for loopback)"
	}
	return ""
}
