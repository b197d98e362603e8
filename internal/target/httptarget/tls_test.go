package httptarget

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/target"

	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// identity is a certificate, and a file that has it with its key.
type identity struct {
	tls.Certificate
	file string
}

// issue makes an authority if issuer is nil.
func issue(t *testing.T, name string, issuer *identity) *identity {
	public, private, _ := ed25519.GenerateKey(nil)
	wanted := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, IsCA: issuer == nil, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	if issuer == nil {
		issuer = &identity{Certificate: tls.Certificate{Leaf: wanted, PrivateKey: private}}
	}
	text := slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, wanted, issuer.Leaf, public, issuer.PrivateKey))}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))}))
	return &identity{must(tls.X509KeyPair(text, text)), writeFile(t, filepath.Join(t.TempDir(), "cert.pem"), string(text))}
}

func writeFile(t *testing.T, path, text string) string {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// servePrivately is shop.internal. It demands a client certificate, and its price tells what it saw.
func servePrivately(t *testing.T, authority *identity, version uint16, http2 bool) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"price": "%s %s %s %d"}`, r.TLS.PeerCertificates[0].Subject.CommonName, r.TLS.ServerName, r.Host, r.ProtoMajor)
	}))
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{issue(t, "shop.internal", authority).Certificate},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool(), MaxVersion: version,
	}
	if http2 {
		server.TLS.NextProtos = []string{"h2", "http/1.1"}
	}
	server.TLS.ClientCAs.AddCert(authority.Leaf)
	server.EnableHTTP2, server.Config.ErrorLog = http2, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}

func TestPrivateAuthorityClientCertificateAndServerName(t *testing.T) {
	authority := issue(t, "authority", nil)
	as := func(name string) *tlsconfig.Config {
		return &tlsconfig.Config{CA: authority.file, Cert: issue(t, name, authority).file, ServerName: "shop.internal"}
	}
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		config := productConfig(servePrivately(t, authority, version, true))
		config.TLS, config.Headers = as("alice"), map[string]string{"Host": "shop.example"}
		price := &target.Field{JSON: "price"}
		config.Reads = map[string]target.Read{
			"a": {Call: target.Call{Path: "/"}, Value: price},
			"b": {Call: target.Call{Path: "/", TLS: as("bob")}, Value: price},
			"c": {Call: target.Call{Path: "/", HTTP2: new(true)}, Value: price},
			"d": {Call: target.Call{Path: "/d"}, Value: price},
		}
		client := open(t, config)
		want := []string{"alice %s 1", "bob %s 1", "alice %s 2", "alice %s 1"}
		for i := range 2 * len(want) {
			var reply target.Reply
			client.Do(&target.Request{Route: i % len(want)}, &reply)
			if string(reply.Value) != fmt.Sprintf(want[i%len(want)], "shop.internal shop.example") {
				t.Errorf("request %d got %q %s", i, reply.Value, reply.Problem())
			}
		}
		hosts := client.distinct(func(o *origin) string { return o.host })
		if len(client.origins) != 3 || !slices.Equal(hosts, []string{"127.0.0.1"}) {
			t.Errorf("%d pools for the hosts %v", len(client.origins), hosts)
		}
	}
}

func TestAFailedHandshakeSaysSo(t *testing.T) {
	authority := issue(t, "authority", nil)
	ca, known, stranger := authority.file, issue(t, "alice", authority).file, issue(t, "mallory", nil).file
	modern, old := servePrivately(t, authority, tls.VersionTLS13, true), servePrivately(t, authority, tls.VersionTLS12, true)
	plain, _ := serve(t, func(http.ResponseWriter, *http.Request) {})
	inBothProtocols(t, func(t *testing.T, http2 bool) {
		for i, c := range []struct{ url, ca, cert, name, want string }{
			{modern, "", known, "shop.internal", ": server certificate"},
			{modern, ca, known, "other.internal", ": server certificate"},
			{modern, ca, "", "shop.internal", ": client certificate"},
			{modern, ca, stranger, "shop.internal", ": client certificate"},
			{old, ca, stranger, "shop.internal", ": client certificate"},
			{old, ca, "", "shop.internal", ""},
			{strings.Replace(plain, "http", "https", 1), "", "", "", ""},
		} {
			config := productConfig(c.url)
			config.HTTP2, config.TLS = http2, &tlsconfig.Config{CA: c.ca, Cert: c.cert, ServerName: c.name}
			if reply := get(open(t, config), "k1"); reply.Cause != "TLS handshake failed"+c.want || !reply.Unsent {
				t.Errorf("case %d: got %+v", i, reply)
			}
		}
	})
	config := productConfig(servePrivately(t, authority, tls.VersionTLS13, false))
	config.HTTP2, config.TLS = true, &tlsconfig.Config{CA: ca, Cert: known, ServerName: "shop.internal"}
	if reply := get(open(t, config), "k1"); reply.Cause != "server does not speak HTTP/2" {
		t.Errorf("got %+v", reply)
	}
}

func TestAnotherHostDoesNotInheritTheServerName(t *testing.T) {
	config := productConfig("https://origin.test")
	config.TLS = &tlsconfig.Config{ServerName: "shop.internal"}
	config.Reads["via-cdn"] = target.Read{Call: target.Call{URL: "https://cdn.test", Path: "/"}}
	client := open(t, config)
	if own, other := client.reads[0].origin.tls.ServerName, client.reads[1].origin.tls.ServerName; own != "shop.internal" || other != "cdn.test" {
		t.Errorf("the routes ask for %s and %s", own, other)
	}
}
