package valkeyctl

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/driver"
)

// timedConn speaks the protocol itself: a client library would retry, and
// follow a cluster's own addresses around the proxy.
type timedConn struct {
	socket  net.Conn
	replies *bufio.Reader
}

// Dialer implements driver.ReplyTimer.
func (Driver) Dialer(address string, trust *tls.Config) (driver.Dialer, []string, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, nil, driver.ErrNotTimeable
	}
	if u.Scheme != "rediss" && u.Scheme != "valkeys" {
		trust = nil
	}
	return func(ctx context.Context) (driver.TimedConn, error) {
		socket, err := dial(ctx, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort)), new(net.Dialer), trust)
		if err != nil {
			return nil, err
		}
		c := &timedConn{socket, bufio.NewReader(socket)}
		if password, given := u.User.Password(); given {
			if _, err := c.call(ctx, "AUTH", cmp.Or(u.User.Username(), "default"), password); err != nil {
				c.Close()
				return nil, err
			}
		}
		return c, nil
	}, []string{u.Hostname()}, nil
}

func (c *timedConn) Close() { _ = c.socket.Close() }

// Fetch uses PING, which echoes its argument and touches no key.
func (c *timedConn) Fetch(ctx context.Context, size int) (time.Duration, error) {
	return c.call(ctx, "PING", strings.Repeat("x", size))
}

func (c *timedConn) call(ctx context.Context, words ...string) (time.Duration, error) {
	defer context.AfterFunc(ctx, c.Close)()
	request := fmt.Appendf(nil, "*%d\r\n", len(words))
	for _, word := range words {
		request = fmt.Appendf(request, "$%d\r\n%s\r\n", len(word), word)
	}
	start := time.Now()
	if _, err := c.socket.Write(request); err != nil {
		return 0, err
	}
	line, err := c.replies.ReadSlice('\n')
	if err != nil {
		return 0, err
	}
	first := strings.TrimSpace(string(line[1:]))
	switch length, err := strconv.ParseInt(first, 10, 32); {
	case line[0] == '+':
	case line[0] == '$' && err == nil:
		if _, err := io.CopyN(io.Discard, c.replies, length+int64(len("\r\n"))); err != nil {
			return 0, err
		}
	case line[0] == '-':
		// Only the code: the rest can quote what was sent, which may be a password.
		code, _, _ := strings.Cut(first, " ")
		return 0, fmt.Errorf("the server refused %s with %q; check the user and password in the URL, and that the user has +ping", words[0], code)
	default:
		return 0, fmt.Errorf("the answer to %s is not Valkey's; check the URL's scheme and port", words[0])
	}
	return time.Since(start), nil
}
