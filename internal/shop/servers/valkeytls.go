package servers

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"strconv"
	"time"
)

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
