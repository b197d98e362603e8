package valkeyctl

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"
)

// maxRawReply bounds a string's length and an array's, so that a stranger on the port cannot exhaust memory.
const maxRawReply = 1 << 20

// rawConn speaks RESP2 on one connection, for what the client library cannot do:
// ask who answers before the connection is used, and hang up with commands queued.
type rawConn struct {
	net.Conn
	replies *bufio.Reader
}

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

// connect logs in to the server at an address, and fails unless it is the right one.
func (n *nodes) connect(ctx context.Context, address string, dialer *net.Dialer, secure *tls.Config) (*rawConn, error) {
	conn, err := dial(ctx, address, dialer, secure)
	if err != nil {
		return nil, err
	}
	deadline, limited := ctx.Deadline()
	if latest := time.Now().Add(callLimit); !limited || deadline.After(latest) {
		deadline = latest
	}
	raw := &rawConn{conn, bufio.NewReader(conn)}
	err = conn.SetDeadline(deadline)
	if err == nil {
		err = raw.logIn(n.server)
	}
	if err == nil {
		err = n.identities.admit(raw, address, n.pinned)
	}
	if err == nil {
		err = conn.SetDeadline(time.Time{})
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return raw, nil
}

func (r *rawConn) logIn(s server) (err error) {
	if s.user != "" {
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
	command := fmt.Sprintf("*%d\r\n", len(words))
	for _, word := range words {
		command += fmt.Sprintf("$%d\r\n%s\r\n", len(word), word)
	}
	_, err := io.WriteString(r.Conn, strings.Repeat(command, times))
	return err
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
			return nil, errors.New("the reply is not Valkey's or Redis's; check the port")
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
