package netprobe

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
)

// valkeyConn speaks the protocol itself: a client library would retry, and
// follow a cluster's own addresses around the proxy.
type valkeyConn struct {
	socket  net.Conn
	replies *bufio.Reader
}

func valkeyDialer(u *url.URL, trust *tls.Config) dialer {
	dial := new(net.Dialer).DialContext
	if u.Scheme == "rediss" || u.Scheme == "valkeys" {
		dial = (&tls.Dialer{Config: trust}).DialContext
	}
	return func(ctx context.Context) (conn, error) {
		socket, err := dial(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "6379")))
		if err != nil {
			return nil, err
		}
		c := &valkeyConn{socket, bufio.NewReader(socket)}
		if password, given := u.User.Password(); given {
			if _, err := c.call(ctx, "AUTH", cmp.Or(u.User.Username(), "default"), password); err != nil {
				c.close()
				return nil, err
			}
		}
		return c, nil
	}
}

func (c *valkeyConn) close() { _ = c.socket.Close() }

// fetch uses PING, which echoes its argument and touches no key.
func (c *valkeyConn) fetch(ctx context.Context, size int) (time.Duration, error) {
	return c.call(ctx, "PING", strings.Repeat("x", size))
}

func (c *valkeyConn) call(ctx context.Context, words ...string) (time.Duration, error) {
	defer context.AfterFunc(ctx, c.close)()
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
