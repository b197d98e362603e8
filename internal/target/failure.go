package target

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/net/http2"

	"github.com/cachedrill/cachedrill/results"
)

var (
	errUndecodable = errors.New("the body cannot be decompressed")
	errTooLarge    = fmt.Errorf("a body may have %d MiB, and headers %d KiB in %d lines", largestBody>>20, largestHeaders>>10, mostHeaders)
)

// fail sorts a transport error into the target's failures and the generator's own.
func (r *Reply) fail(err error, deadline time.Time) {
	r.Err, r.Fate = err, results.Failed
	var lookup *net.DNSError
	var certificate *tls.CertificateVerificationError
	var operation *net.OpError
	var reset http2.StreamError
	var small *fasthttp.ErrSmallBuffer
	switch {
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		r.Fate, r.Cause = results.Lost, "generator out of open files"
		ranOutOfFiles.Store(true)
	case errors.Is(err, syscall.EADDRNOTAVAIL), errors.Is(err, syscall.EADDRINUSE):
		r.Fate, r.Cause = results.Lost, "generator out of local ports"
	case errors.Is(err, syscall.ENOBUFS), errors.Is(err, syscall.ENOMEM):
		r.Fate, r.Cause = results.Lost, "generator out of socket memory"
	case errors.Is(err, errNoMemory):
		r.Err, r.Fate, r.Cause = errNoMemory, results.Lost, "generator out of memory for replies"
	case errors.As(err, &lookup):
		r.Cause = "name not resolved"
	case !deadline.IsZero() && !time.Now().Before(deadline), errors.Is(err, errTooSlow):
		r.Fate, r.Cause = results.TimedOut, "timeout"
	case errors.Is(err, syscall.ECONNREFUSED):
		r.Cause = "connection refused"
	case errors.As(err, &certificate):
		r.Cause = "TLS handshake failed: server certificate"
	case errors.Is(err, errClientCertificate):
		r.Cause = "TLS handshake failed: client certificate"
	case errors.Is(err, errNoHTTP2):
		r.Cause = "server does not speak HTTP/2"
	case errors.Is(err, errNotProcessed):
		r.Cause = "stream refused"
	case errors.As(err, &reset):
		r.Cause = "stream reset"
	case errors.Is(err, errHandshake):
		r.Cause = "TLS handshake failed"
	case errors.Is(err, fasthttp.ErrBodyTooLarge), errors.As(err, &small):
		r.Err, r.Cause = errTooLarge, "reply too large"
	case errors.Is(err, errUndecodable):
		r.Cause = "undecodable body"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE),
		errors.Is(err, errSessionEnded):
		r.Cause = "connection closed"
	case errors.As(err, &operation):
		r.Cause = "network error"
	default:
		r.Cause = "malformed reply"
	}
}

// Fail sorts a transport error into the target's failures and the generator's own.
func (r *Reply) Fail(err error) { r.fail(err, time.Time{}) }
