// Package httptimer times an HTTP server's replies, to confirm a network fault.
package httptimer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/envproxy"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/internal/driver"
)

const (
	// maxPages bounds the load that one reading of bandwidth adds.
	maxPages = 50
	// drained is how much of a page is read, after the timing, to keep the connection.
	drained = 4 << 10
)

// conn takes any status for a reply, since it is the network that is measured.
type conn struct {
	url       *url.URL
	transport *http.Transport
}

// Driver is a driver.ReplyTimer.
type Driver struct{}

// Dialer implements driver.ReplyTimer.
func (Driver) Dialer(address string, trust *tls.Config) (driver.Dialer, []string, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, nil, driver.ErrNotTimeable
	}
	return func(context.Context) (driver.TimedConn, error) {
		return conn{u, &http.Transport{TLSClientConfig: tlsconfig.ForHost(trust, u.Hostname()), Proxy: envproxy.ForRequest, DisableCompression: true}}, nil
	}, []string{u.Hostname()}, nil
}

func (c conn) Close() { c.transport.CloseIdleConnections() }

func (c conn) Fetch(ctx context.Context, size int) (time.Duration, error) {
	var total time.Duration
	left := int64(size)
	for range maxPages {
		took, received, err := c.get(ctx, left)
		total, left = total+took, left-received
		if err != nil || left <= 0 {
			return total, err
		}
	}
	return 0, fmt.Errorf("the page is too small to show the bandwidth; name one of at least %d bytes", size/maxPages+1)
}

// get times one page, up to limit bytes of its body, leaving out the time to connect.
func (c conn) get(ctx context.Context, limit int64) (took time.Duration, received int64, err error) {
	start := time.Now()
	var connecting atomic.Int64
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connecting.Store(int64(time.Since(start))) },
	})
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url.String(), nil)
	if err != nil {
		return 0, 0, errors.New("the URL cannot be requested")
	}
	request.Header.Set("User-Agent", "cachedrill")
	if password, given := c.url.User.Password(); given {
		request.SetBasicAuth(c.url.User.Username(), password)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return 0, 0, err
	}
	defer response.Body.Close()
	received, err = io.Copy(io.Discard, io.LimitReader(response.Body, limit))
	took = time.Since(start) - time.Duration(connecting.Load())
	if 0 <= response.ContentLength && response.ContentLength-received <= drained {
		_, _ = io.Copy(io.Discard, response.Body) // a failure only costs the connection
	}
	return took, received, err
}
