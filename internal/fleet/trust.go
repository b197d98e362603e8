package fleet

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

var errStranger = errors.New("the other side does not hold this run's secret")

// trust is what follows from the run's secret.
//
// Every pod derives the same key pair, and trusts a peer that proves in the TLS handshake that it has that
// key. No chain, name or date is checked, so neither DNS nor a wrong wall clock matters. The API server
// ends the launcher's TLS, so what the launcher and a pod say to each other is sealed instead.
type trust struct {
	certificate tls.Certificate
	public      ed25519.PublicKey
	seal        cipher.AEAD
	wallTime    func() time.Time
}

func newTrust(secret string) (*trust, error) {
	keys, err := hkdf.Key(sha256.New, []byte(secret), nil, "cachedrill run", ed25519.SeedSize+32)
	if err != nil {
		return nil, err
	}
	private := ed25519.NewKeyFromSeed(keys[:ed25519.SeedSize])
	t := &trust{public: ed25519.PublicKey(private[ed25519.SeedSize:])}
	always := &x509.Certificate{NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)}
	signed, err := x509.CreateCertificate(rand.Reader, always, always, t.public, private)
	if err != nil {
		return nil, err
	}
	t.certificate = tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: private}
	block, err := aes.NewCipher(keys[ed25519.SeedSize:])
	if err != nil {
		return nil, err
	}
	t.seal, err = cipher.NewGCMWithRandomNonce(block)
	return t, err
}

func (t *trust) checkPeer(state tls.ConnectionState) error {
	if len(state.PeerCertificates) == 0 || !t.public.Equal(state.PeerCertificates[0].PublicKey) {
		return errStranger
	}
	return nil
}

// serverTLS lets the API server in without a certificate. Each route for pods calls checkPeer.
func (t *trust) serverTLS() *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{t.certificate}, ClientAuth: tls.RequestClientCert, MinVersion: tls.VersionTLS13, Time: t.wallTime}
}

func (t *trust) clientTLS() *tls.Config {
	return &tls.Config{
		Certificates: []tls.Certificate{t.certificate}, MinVersion: tls.VersionTLS13, Time: t.wallTime,
		InsecureSkipVerify: true, VerifyConnection: t.checkPeer, //nolint:gosec // the key is pinned instead
	}
}

// wrap seals a message, which then opens only with the same purpose.
func (t *trust) wrap(message any, purpose []byte) ([]byte, error) {
	text, err := json.Marshal(message)
	return t.seal.Seal(nil, nil, text, purpose), err
}

func (t *trust) unwrap(sealed, purpose []byte, message any) error {
	text, err := t.seal.Open(nil, nil, sealed, purpose)
	if err != nil {
		return errStranger
	}
	return json.Unmarshal(text, message)
}

// visitTo is the purpose of a visit. That of its reply is the sealed visit itself.
func visitTo(pod int) []byte { return fmt.Append(nil, "to pod ", pod) }
