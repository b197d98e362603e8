//go:build linux

package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v3/process"

	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

// nginxBlock picks a body by a hash of the request's number. So a peer that asks for one URL gets the same mix as cachedrill.
const nginxBlock = `
	split_clients "$connection $connection_requests" $body { %s * 0; }
	server {
		access_log off;
		keepalive_requests 1000000000;
		listen 127.0.0.1:%d backlog=4096 %s;
		root %q;
		open_file_cache max=1000;
		sendfile on;
		tcp_nopush on;
		types {}
		default_type %s;
		add_header X-Cache HIT;
		%s
		location / { %s }
	}`

// serve starts an nginx that answers every path with the row's reply.
func (b *bench) serve(r row) (nginx *servers.Nginx, url string, err error) {
	var shares strings.Builder
	for n := 1; n < bodies; n++ {
		fmt.Fprintf(&shares, "%.2f%% %d; ", 100.0/bodies, n)
	}
	contentType, answer := "text/html", "rewrite ^ /$body."+r.kind+" break;"
	if r.kind == "" || r.kind == "json" {
		contentType = "application/json"
	}
	if r.kind == "" {
		answer = `return 200 '{"id":"k7","price":4900,"version":7,"degraded":false}';`
	}
	scheme, listen, more := "http", "", ""
	if r.tls {
		scheme, listen = "https", "ssl"
		more = fmt.Sprintf("ssl_certificate %q; ssl_certificate_key %q;", filepath.Join(b.dir, "cert.pem"), filepath.Join(b.dir, "key.pem"))
		// Left to themselves, Go and OpenSSL choose different ciphers.
		more += "ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;"
	}
	if r.http2 {
		more += "http2 on;"
	}
	if strings.HasSuffix(r.kind, "gz") {
		more += "add_header Content-Encoding gzip;"
	}
	if r.neverRepeats() {
		more += "ssi on;"
	}
	nginx, err = servers.StartNginx(b.ctx, func(port int) string {
		return fmt.Sprintf(nginxBlock, &shares, port, listen, b.dir, contentType, more, answer)
	})
	if err != nil {
		return nil, "", err
	}
	return nginx, scheme + strings.TrimPrefix(nginx.URL(), "http"), nil
}

func workerOf(nginx *servers.Nginx) (*process.Process, error) {
	master, err := os.ReadFile(filepath.Join(nginx.Dir(), "nginx.pid"))
	if err != nil {
		return nil, err
	}
	all, err := process.Processes()
	if err != nil {
		return nil, err
	}
	for _, p := range all {
		parent, err := p.Ppid()
		if err == nil && strconv.Itoa(int(parent)) == strings.TrimSpace(string(master)) {
			return p, nil
		}
	}
	return nil, errors.New("nginx has no worker")
}

// writeCertificate makes cert.pem, which is its own authority, and key.pem.
func writeCertificate(dir string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	wanted := &x509.Certificate{
		Subject: pkix.Name{CommonName: "bench"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, wanted, wanted, key.Public(), key)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "cert.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600),
		os.WriteFile(filepath.Join(dir, "key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
}
