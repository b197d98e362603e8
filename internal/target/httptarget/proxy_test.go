package httptarget

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/internal/target"
)

func tellHostAndProtocol(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, `{"price": "%s %d%s"}`, r.Host, r.ProtoMajor, r.Header.Get("Proxy-Authorization"))
}

// serveSelfSigned returns the server's address, and the file of its certificate.
func serveSelfSigned(t *testing.T, commonName string, names ...string) (address, ca string) {
	public, private, _ := ed25519.GenerateKey(nil)
	wanted := &x509.Certificate{
		Subject: pkix.Name{CommonName: commonName}, DNSNames: names, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	der := must(x509.CreateCertificate(rand.Reader, wanted, wanted, public, private))
	server := httptest.NewUnstartedServer(http.HandlerFunc(tellHostAndProtocol))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, NextProtos: []string{"h2", "http/1.1"}}
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), writeFile(t, filepath.Join(t.TempDir(), "ca.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}

// serveProxy wants a login, and opens tunnels to the given servers. It answers a forwarded request itself, with the URL.
func serveProxy(t *testing.T, servers map[string]string) string {
	url, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic YW5uOnBAc3N3b3Jk":
			w.WriteHeader(http.StatusProxyAuthRequired)
		case r.Method != http.MethodConnect:
			fmt.Fprintf(w, `{"price": "forwarded %s"}`, r.RequestURI)
		case servers[r.Host] == "":
			w.WriteHeader(http.StatusForbidden)
		default:
			server := must(net.Dial("tcp", servers[r.Host]))
			client, _, _ := http.NewResponseController(w).Hijack()
			defer client.Close()
			fmt.Fprint(client, "HTTP/1.0 200 Connection established\r\nVia: test\r\n\r\n")
			go func() {
				defer server.Close()
				_, _ = io.Copy(server, client)
			}()
			_, _ = io.Copy(client, server)
		}
	})
	return strings.TrimPrefix(url, "http://")
}

func TestRequestsGoThroughTheProxy(t *testing.T) {
	secure, ca := serveSelfSigned(t, "shop.test")
	plain := serveBoth(t, "127.0.0.1:0", &http.Server{Handler: http.HandlerFunc(tellHostAndProtocol)})
	proxy := serveProxy(t, map[string]string{"shop.test:443": secure, "shop.test:80": strings.TrimPrefix(plain, "http://")})
	const login = "ann:p%40ssword@"
	for _, c := range []struct {
		url, login, host string
		http2            bool
		want             string
	}{
		{"http://shop.test", login, "", false, "forwarded http://shop.test/products/k1"},
		{"http://shop.test", login, "other.test", false, "other.test 1"},
		{"http://shop.test", login, "", true, "shop.test 2"},
		{"https://shop.test", login, "", false, "shop.test 1"},
		{"https://shop.test", login, "", true, "shop.test 2"},
		{"http://shop.test", "", "", false, "target.url: the target cannot be reached: a proxy wants a login"},
		{"https://shop.test", "", "", true, "CONNECT got status 407); check the url, and the proxy's address and login in HTTPS_PROXY"},
		{"https://shop.test:8443", login, "", false, "CONNECT got status 403"},
	} {
		t.Setenv("http_proxy", c.login+proxy)
		t.Setenv("https_proxy", c.login+proxy)
		t.Setenv("no_proxy", "none.test")
		config := productConfig(c.url)
		config.HTTP2 = c.http2
		if c.host != "" {
			config.Headers = map[string]string{"Host": c.host}
		}
		if strings.HasPrefix(c.url, "https") {
			config.TLS = &tlsconfig.Config{CA: ca}
		}
		client := open(t, config)
		for range 3 {
			reply := get(client, "k1")
			err := config.Unreachable("product", reply, target.Raw{})
			if err == nil && string(reply.Value) != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("%+v: got %q, %v", c, reply.Value, err)
			}
		}
		hosts := must(Driver{}.Hosts(config, testInputs()))
		if len(hosts) != 1 || hosts[0] != "shop.test" {
			t.Errorf("the hosts to allow are %v", hosts)
		}
	}
}

func TestACommonNameCountsOnlyWithoutOtherNames(t *testing.T) {
	_, strangers := serveSelfSigned(t, "127.0.0.1")
	for _, c := range []struct {
		commonName, serverName string
		names                  []string
		ca, want               string
	}{
		{commonName: "127.0.0.1"},
		{commonName: "shop.test", serverName: "shop.test"},
		{commonName: "shop.test", want: "server_name"},
		{commonName: "shop.test", serverName: "other.test", want: "server_name"},
		{commonName: "shop.test", serverName: "shop.test", names: []string{"other.test"}, want: "server_name"},
		{commonName: "127.0.0.1", ca: strangers, want: "name your CA's certificate"},
	} {
		address, ca := serveSelfSigned(t, c.commonName, c.names...)
		config := productConfig("https://" + address)
		config.TLS = &tlsconfig.Config{CA: cmp.Or(c.ca, ca), ServerName: c.serverName}
		reply := get(open(t, config), "k1")
		err := config.Unreachable("product", reply, target.Raw{})
		if reply.HasValue != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestANameConnectsWhicheverFamilyItsServerHas(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, http2 bool) {
		for _, host := range []string{"127.0.0.1", "[::1]"} {
			trial, err := net.Listen("tcp", host+":0")
			if err != nil {
				t.Logf("this machine has no %s", host)
				continue
			}
			trial.Close()
			url := serveBoth(t, host+":0", &http.Server{Handler: http.HandlerFunc(tellHostAndProtocol)})
			config := productConfig(strings.Replace(url, host, "shop.localhost", 1))
			config.HTTP2 = http2
			t.Setenv("no_proxy", "*")
			client := open(t, config)
			client.origins[0].lookup = func(context.Context, string, string) ([]netip.Addr, error) {
				// No other test listens on this IPv4 address, whatever the port.
				ipv4 := map[string]string{"127.0.0.1": "127.0.0.1", "[::1]": "127.0.0.77"}[host]
				return []netip.Addr{netip.IPv6Loopback(), netip.MustParseAddr(ipv4)}, nil
			}
			for range 4 {
				if reply := get(client, "k1"); !reply.HasValue {
					t.Errorf("with a server on %s: %s", host, reply.Problem())
				}
			}
		}
	})
}
