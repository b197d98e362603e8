package fleet

import (
	"bytes"
	"context"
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
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	beatPath = "/beat"
	timePath = "/time"
	copyPath = "/copy"
	pollPath = "/visit"

	// chunkSize is about how much of a file goes in one message.
	chunkSize = 2 << 20
	// maxMessageSize leaves room for a journal that lists every written key.
	maxMessageSize = 128 << 20
	maxPollSize    = 4 << 10
)

// refusedError is a pod's final answer, as against a failure to reach it.
type refusedError string

func (e refusedError) Error() string { return string(e) }

func isRefusal(err error) bool { return errors.As(err, new(refusedError)) }

func withPort(address string) string {
	if _, _, err := net.SplitHostPort(address); err == nil {
		return address
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), strconv.Itoa(Port))
}

// serve answers at the pod's address until the returned function is called.
func (n *node) serve(routes *http.ServeMux) (shut func(), err error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", withPort(n.Listen))
	if err != nil {
		return nil, err
	}
	server := &http.Server{
		Handler: routes, TLSConfig: n.trust.serverTLS(), ReadTimeout: n.timing.Abandon, WriteTimeout: n.timing.Abandon,
		ErrorLog:  log.New(io.Discard, "", 0), // a port scan is not worth a line
		Protocols: new(http.Protocols),
	}
	server.Protocols.SetHTTP1(true)
	go func() { _ = server.ServeTLS(listener, "", "") }() // it ends with Close
	return func() {
		// The last replies are still on their way.
		ctx, cancel := context.WithTimeout(context.Background(), 2*n.timing.Beat)
		defer cancel()
		_, _ = server.Shutdown(ctx), server.Close()
	}, nil
}

// forPods serves answer to the pods of this run. An error from it is a refusal.
func forPods[Call, Reply any](t *trust, answer func(Call) (Reply, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.TLS == nil || t.checkPeer(*r.TLS) != nil {
			http.Error(w, "this is for the pods of one run", http.StatusForbidden)
			return
		}
		var call Call
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxMessageSize)).Decode(&call); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		reply, err := answer(call)
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		_ = json.NewEncoder(w).Encode(reply) // the caller asks again
	}
}

// peer calls another pod.
type peer struct {
	url    string
	client *http.Client
}

func (n *node) dial(address string) peer {
	return peer{"https://" + withPort(address), &http.Client{Transport: &http.Transport{TLSClientConfig: n.trust.clientTLS()}}}
}

func (p peer) call(timeout time.Duration, path string, call, reply any) error {
	body, err := json.Marshal(call)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := p.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxMessageSize))
	switch {
	case err != nil:
		return err
	case response.StatusCode == http.StatusConflict:
		return refusedError(bytes.TrimSpace(text))
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(text))
	}
	return json.Unmarshal(text, reply)
}

var errWrongSecret = errors.New("the other side does not hold this run's secret")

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
		return errWrongSecret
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
		return errWrongSecret
	}
	return json.Unmarshal(text, message)
}

// pollPurpose is the purpose of a poll. That of its reply is the sealed poll itself.
func pollPurpose(pod int) []byte { return fmt.Append(nil, "to pod ", pod) }
