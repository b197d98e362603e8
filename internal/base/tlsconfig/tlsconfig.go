// Package tlsconfig is the tls block that targets, signals and caches share.
package tlsconfig

import (
	"crypto/tls"
	"crypto/x509"

	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// Config says whom a client trusts, and who it is.
type Config struct {
	CA         string `yaml:"ca" path:"true" doc:"A PEM file of certificate authorities to trust, beside the system's."`
	Cert       string `yaml:"cert" path:"true" doc:"A PEM file with the client's certificate."`
	Key        string `yaml:"key" path:"true" doc:"A PEM file with the client's private key. Default: the cert file."`
	ServerName string `yaml:"server_name" doc:"The name to ask for and to check the certificate against. Default: the host."`
}

// Load reads the files. A nil Config trusts the system's authorities. ServerName is empty unless it was given.
func (c *Config) Load() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	if c == nil {
		return config, nil
	}
	config.ServerName = c.ServerName
	var problems problem.List
	var err error
	if c.CA != "" {
		config.RootCAs, err = authorities(c.CA)
		problems.Add("ca", err)
	}
	switch {
	case c.Cert != "":
		pair, err := c.keyPair()
		config.Certificates = []tls.Certificate{pair}
		problems.Add("", err)
	case c.Key != "":
		problems.Addf("key", "a key is of no use without its certificate; add cert")
	}
	return config, problems.Err()
}

func (c *Config) keyPair() (tls.Certificate, error) {
	cert, _, err := inputfile.Certificate.Read(c.Cert)
	if err != nil {
		return tls.Certificate{}, problem.Under("cert", err)
	}
	key := cert
	if c.Key != "" {
		key, _, err = inputfile.Certificate.Read(c.Key)
		if err != nil {
			return tls.Certificate{}, problem.Under("key", err)
		}
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return pair, problem.At("cert", "%v; name a PEM certificate and its unencrypted key", err)
	}
	return pair, nil
}

func authorities(path string) (*x509.CertPool, error) {
	pem, _, err := inputfile.Certificate.Read(path)
	if err != nil {
		return nil, err
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	if !pool.AppendCertsFromPEM(pem) {
		return nil, problem.At("", "%s holds no PEM certificate; convert a DER file with: openssl x509 -inform der", path)
	}
	return pool, nil
}
