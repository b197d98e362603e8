package servers

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"
)

const (
	valkeyReady  = "Ready to accept connections"
	valkeySynced = "REPLICA sync: Finished with success"
)

// quickReplication also keeps dumps off the disk, from where old values would return.
var quickReplication = []string{"--repl-diskless-sync-delay", "0", "--repl-diskless-load", "swapdb", "--repl-ping-replica-period", "1"}

// Valkey is a standalone server.
type Valkey struct {
	workspace *Workspace
	port      int
}

// StartValkey starts a standalone server with extra arguments such as "--requirepass", "x".
func StartValkey(ctx context.Context, extraArgs ...string) (*Valkey, error) {
	w, program, err := valkeyWorkspace()
	if err != nil {
		return nil, err
	}
	v := &Valkey{workspace: w}
	err = w.OnFreePorts(1, func(ports []int) error {
		v.port = ports[0]
		p, err := w.Start("valkey", program, append(valkeyArgs(v.port), extraArgs...)...)
		if err != nil {
			return err
		}
		return p.AwaitLog(ctx, valkeyReady)
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting Valkey: %w", err), w.Close())
	}
	return v, nil
}

// Addr is the server's host and port.
func (v *Valkey) Addr() string { return Address(v.port) }

// URL reaches the server, without credentials.
func (v *Valkey) URL() string { return "redis://" + v.Addr() }

// Close ends the server and removes its folder. It is safe to repeat.
func (v *Valkey) Close() error { return v.workspace.Close() }

func valkeyWorkspace() (w *Workspace, program string, err error) {
	if err := supported(); err != nil {
		return nil, "", err
	}
	program, err = findValkey()
	if err != nil {
		return nil, "", err
	}
	w, err = newWorkspace("valkey", nil, syscall.SIGKILL)
	return w, program, err
}

func valkeyArgs(port int) []string {
	return []string{"--bind", Loopback, "--port", strconv.Itoa(port), "--save", "", "--appendonly", "no"}
}

// ValkeyName is the only name in a certificate from WriteValkeyCertificate.
const ValkeyName = "cache.test"

// WriteValkeyCertificate writes a key and a self-signed certificate to one PEM file,
// which serves as authority, server certificate and client certificate alike.
func WriteValkeyCertificate(path string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: ValkeyName}, DNSNames: []string{ValkeyName},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	return os.WriteFile(path, append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), 0o600)
}

// valkeyTLSArgs go after valkeyArgs. The server then demands a client certificate.
func valkeyTLSArgs(port int, certificate string) []string {
	if certificate == "" {
		return nil
	}
	return []string{
		"--port", "0", "--tls-port", strconv.Itoa(port), "--tls-cluster", "yes", "--tls-replication", "yes",
		"--tls-cert-file", certificate, "--tls-key-file", certificate, "--tls-ca-cert-file", certificate,
	}
}

func valkeyScheme(certificate string) string {
	if certificate == "" {
		return "redis://"
	}
	return "rediss://"
}
