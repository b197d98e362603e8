package tlsconfig

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net"
	"slices"
)

// ForHost adapts what Load returned to one server. Where the profile names an authority, a certificate without alternative
// names is then checked by its common name, as curl does. The usual openssl command makes such a one, and crypto/tls refuses it.
func ForHost(loaded *tls.Config, host string) *tls.Config {
	if loaded == nil || loaded.RootCAs == nil {
		return loaded
	}
	config := loaded.Clone()
	config.InsecureSkipVerify = true //nolint:gosec // VerifyConnection makes the same checks
	config.VerifyConnection = func(state tls.ConnectionState) error {
		// The state has no name if the host is an IP address.
		err := verify(state.PeerCertificates, loaded.RootCAs, cmp.Or(state.ServerName, loaded.ServerName, host))
		if err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
	return config
}

func verify(presented []*x509.Certificate, roots *x509.CertPool, name string) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range presented[1:] {
		options.Intermediates.AddCert(certificate)
	}
	leaf := *presented[0]
	chains, err := leaf.Verify(options)
	if err != nil {
		return err
	}
	// Limits on an authority's names are checked against alternative names only, so a common name must not get round them.
	if len(leaf.DNSNames)+len(leaf.IPAddresses) == 0 && !slices.ContainsFunc(slices.Concat(chains...), limitsNames) {
		leaf.DNSNames = []string{leaf.Subject.CommonName}
		address := net.ParseIP(leaf.Subject.CommonName)
		if address != nil {
			leaf.IPAddresses = []net.IP{address}
		}
	}
	return leaf.VerifyHostname(name)
}

func limitsNames(c *x509.Certificate) bool {
	return len(c.PermittedDNSDomains)+len(c.ExcludedDNSDomains)+len(c.PermittedIPRanges)+len(c.ExcludedIPRanges) > 0
}
