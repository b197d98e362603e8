package valkeyctl

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/internal/driver"
)

// maxRawReply bounds a string's length and an array's, so that another program on the port cannot exhaust memory.
const maxRawReply = 1 << 20

// rawConn speaks RESP2 on one connection, for what the client library cannot do:
// ask who answers before the connection is used, and hang up with commands queued.
type rawConn struct {
	net.Conn
	replies *bufio.Reader
}

var errNotValkey = errors.New("the reply is not Valkey's or Redis's; check the URL's scheme and port")

// rawRefusal is a server's error reply on a rawConn.
type rawRefusal string

func (r rawRefusal) Error() string { return string(r) }

func refusedRaw(err error) bool { return errors.As(err, new(rawRefusal)) }

func dial(ctx context.Context, address string, dialer *net.Dialer, secure *tls.Config) (net.Conn, error) {
	if secure != nil {
		return (&tls.Dialer{NetDialer: dialer, Config: secure}).DialContext(ctx, "tcp", address)
	}
	return dialer.DialContext(ctx, "tcp", address)
}

// logIn returns a connection that still has the deadline of its first calls.
func (n *nodes) logIn(ctx context.Context, address string, dialer *net.Dialer, secure *tls.Config) (*rawConn, error) {
	conn, err := dial(ctx, address, dialer, secure)
	if err != nil {
		return nil, err
	}
	deadline, limited := ctx.Deadline()
	if latest := time.Now().Add(callTimeout); !limited || deadline.After(latest) {
		deadline = latest
	}
	raw := &rawConn{conn, bufio.NewReader(conn)}
	err = conn.SetDeadline(deadline)
	if err == nil {
		err = raw.logIn(n.server)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return raw, nil
}

// connect logs in to the server at an address, and fails unless it is the right one.
func (n *nodes) connect(ctx context.Context, address string, dialer *net.Dialer, secure *tls.Config) (*rawConn, error) {
	raw, err := n.logIn(ctx, address, dialer, secure)
	if err != nil {
		return nil, err
	}
	err = n.identities.admit(raw, address, n.pinned)
	if err == nil {
		err = raw.SetDeadline(time.Time{})
	}
	if err != nil {
		raw.Close()
		return nil, err
	}
	return raw, nil
}

func (r *rawConn) logIn(s server) (err error) {
	if s.user != "" && s.user != "default" { // a proxy may take only the short form
		_, err = r.do("AUTH", s.user, s.password)
	} else if s.password != "" {
		_, err = r.do("AUTH", s.password)
	}
	if refusedRaw(err) && !deniedAccess(err) {
		return nil // a server that wants no password refuses one
	}
	return err
}

// do sends a command, and returns the strings of its reply without their nesting.
func (r *rawConn) do(words ...string) ([]string, error) {
	if err := r.send(1, words...); err != nil {
		return nil, err
	}
	return r.receive()
}

func (r *rawConn) send(times int, words ...string) error {
	_, err := r.Write(bytes.Repeat(encode(words), times))
	return err
}

func encode(words []string) []byte {
	command := fmt.Appendf(nil, "*%d\r\n", len(words))
	for _, word := range words {
		command = fmt.Appendf(command, "$%d\r\n%s\r\n", len(word), word)
	}
	return command
}

func (r *rawConn) receive() ([]string, error) {
	var texts []string
	for due := 1; due > 0; due-- {
		line, err := r.replies.ReadSlice('\n')
		if err != nil {
			return nil, err
		}
		kind, text := line[0], strings.TrimSpace(string(line[1:]))
		size, err := strconv.Atoi(text)
		switch {
		case kind == '-':
			return nil, rawRefusal(text)
		case kind == '+' || kind == ':':
			texts = append(texts, text)
		case kind != '*' && kind != '$' || err != nil || size > maxRawReply:
			return nil, errNotValkey
		case size < 0: // nil
		case kind == '*':
			due += size
		default:
			body := make([]byte, size+len("\r\n"))
			if _, err := io.ReadFull(r.replies, body); err != nil {
				return nil, err
			}
			texts = append(texts, string(body[:size]))
		}
	}
	return texts, nil
}

// timedConn speaks the protocol itself: a client library would retry, and
// follow a cluster's own addresses around the proxy.
type timedConn struct{ raw rawConn }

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
		socket, err := dial(ctx, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort)), new(net.Dialer), tlsconfig.ForHost(trust, u.Hostname()))
		if err != nil {
			return nil, err
		}
		c := &timedConn{rawConn{socket, bufio.NewReader(socket)}}
		defer context.AfterFunc(ctx, c.Close)()
		password, _ := u.User.Password()
		err = c.raw.logIn(server{user: u.User.Username(), password: password})
		if refusedRaw(err) {
			err = errors.New("the server refused AUTH; check the user and password in the URL") // its own words may quote them
		}
		if err != nil {
			c.Close()
			return nil, err
		}
		return c, nil
	}, []string{u.Hostname()}, nil
}

func (c *timedConn) Close() { _ = c.raw.Close() }

// Fetch uses PING, which echoes its argument and touches no key.
func (c *timedConn) Fetch(ctx context.Context, size int) (time.Duration, error) {
	if size == 0 {
		return c.call(ctx, "PING") // twemproxy takes no argument
	}
	return c.call(ctx, "PING", strings.Repeat("x", size))
}

func (c *timedConn) call(ctx context.Context, words ...string) (time.Duration, error) {
	defer context.AfterFunc(ctx, c.Close)()
	request := encode(words)
	start := time.Now()
	if _, err := c.raw.Write(request); err != nil {
		return 0, err
	}
	line, err := c.raw.replies.ReadSlice('\n')
	if err != nil {
		return 0, err
	}
	first := strings.TrimSpace(string(line[1:]))
	switch length, err := strconv.ParseInt(first, 10, 32); {
	case line[0] == '+':
	case line[0] == '$' && err == nil:
		if _, err := io.CopyN(io.Discard, c.raw.replies, length+int64(len("\r\n"))); err != nil {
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
