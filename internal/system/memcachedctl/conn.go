package memcachedctl

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/control/keyname"
)

const (
	callTimeout = 2 * time.Second
	// maxKey is memcached's limit on a key, as it is sent.
	maxKey = 250
	// maxStats bounds a reply to stats, so that another program on the port cannot exhaust memory. The reader's buffer bounds a line.
	maxStats = 10_000
	endLine  = "\r\n"
)

// conn is a connection that has logged in.
type conn struct {
	socket  net.Conn
	replies *bufio.Reader
	// versionSize is the length of the reply to "version".
	versionSize int
	// identity and started say which server answers, and serial how many connections it has had. Only identify sets them.
	identity control.CacheIdentity
	started  time.Time
	serial   int64
}

// refusal is a server's error reply.
type refusal string

func (r refusal) Error() string { return string(r) }

func refused(err error) bool { return errors.As(err, new(refusal)) }

func hungUp(err error) bool {
	op, broke := errors.AsType[*net.OpError](err)
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || broke && op.Op != "dial" && !op.Timeout()
}

var (
	errNotMemcached = errors.New("the reply is not memcached's; check the URL's scheme and port")
	errProxy        = errors.New("what answers here is no memcached that takes the text protocol; if it is a proxy such as twemproxy or mcrouter, " +
		"list the servers behind it in cache.url; if it wants TLS, start the URL with memcacheds://; SASL (-S) is not supported")
)

// dial connects and logs in. It leaves no deadline on the connection.
func (s server) dial(ctx context.Context) (*conn, error) {
	connect := new(net.Dialer).DialContext
	if s.tls != nil {
		connect = (&tls.Dialer{Config: tlsconfig.ForHost(s.tls, s.host)}).DialContext
	}
	socket, err := connect(ctx, "tcp", s.address())
	if err != nil {
		return nil, err
	}
	c := &conn{socket: socket, replies: bufio.NewReader(socket)}
	keep := context.AfterFunc(ctx, c.close)
	err = c.logIn(s)
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// logIn sends the password only when it is asked for. The login has the form of a set, so a server that wants none would store it.
func (c *conn) logIn(s server) error {
	version, err := c.do("version")
	if refused(err) && strings.Contains(err.Error(), "unauthenticated") {
		if s.user == "" {
			return errors.New("the server wants a login; write memcached://user:password@host:11211")
		}
		login := s.user + " " + s.password
		_, err = c.do(fmt.Sprintf("set login 0 0 %d%s%s", len(login), endLine, login))
		if refused(err) {
			return errors.New("the server refused the login; check the user and password in the URL")
		}
		if err == nil {
			version, err = c.do("version")
		}
	}
	if err == nil && !strings.HasPrefix(version, "VERSION ") {
		return errNotMemcached
	}
	c.versionSize = len(version) + len(endLine)
	return err
}

func (c *conn) close() { _ = c.socket.Close() }

// allow gives what is sent next a time limit.
func (c *conn) allow(limit time.Duration) {
	_ = c.socket.SetDeadline(time.Now().Add(limit)) // it fails only on a closed socket, as the next write will
}

// do sends a command, and returns the first line of its reply.
func (c *conn) do(command string) (string, error) {
	_, err := io.WriteString(c.socket, command+endLine)
	if err != nil {
		return "", err
	}
	return c.line()
}

func (c *conn) line() (string, error) {
	raw, err := c.replies.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return "", errNotMemcached
	}
	line := strings.TrimRight(string(raw), endLine)
	word, _, _ := strings.Cut(line, " ")
	if err == nil && strings.HasSuffix(strings.TrimSuffix(word, ":"), "ERROR") {
		err = refusal(line)
	}
	return line, err
}

// pipeline sends commands that each get one line in reply, in one round trip. After an error the connection must be closed.
func (c *conn) pipeline(commands []string) (lines []string, err error) {
	// The server stops reading while its replies are not read. A write that fails shows as a read that fails.
	go func() { _, _ = io.WriteString(c.socket, strings.Join(commands, endLine)+endLine) }()
	for range commands {
		line, err := c.line()
		if err != nil {
			return lines, err
		}
		lines = append(lines, line)
	}
	return lines, nil
}

// fields is a reply to stats, or the name=value pairs of an entry.
type fields map[string]string

// number is 0 for a field that is missing.
func (f fields) number(name string) int64 {
	n, _ := strconv.ParseInt(f[name], 10, 64)
	return n
}

func (c *conn) stats(command string) (fields, error) {
	all := fields{}
	line, err := c.do(command)
	for count := 0; err == nil && line != "END"; count++ {
		stat, isStat := strings.CutPrefix(line, "STAT ")
		if !isStat || count == maxStats {
			return nil, errNotMemcached
		}
		name, value, _ := strings.Cut(stat, " ")
		all[name] = value
		line, err = c.line()
	}
	return all, err
}

func pairs(line string) fields {
	all := fields{}
	for word := range strings.FieldsSeq(line) {
		name, value, _ := strings.Cut(word, "=")
		all[name] = value
	}
	return all
}

// keyToken is a key as a meta command takes it. A space or a control character would end the key and begin
// an argument or a command, so such a key goes in base64. The flag that says so comes with it.
func keyToken(key string) (token, flag string, err error) {
	token = key
	if strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r == 0x7f }) {
		token, flag = base64.StdEncoding.EncodeToString([]byte(key)), " b"
	}
	if token == "" || len(token) > maxKey {
		return "", "", fmt.Errorf("a key like %q has %d bytes, and memcached takes 1 to %d, or 186 with spaces or control characters; "+
			"clients hash such a key, so write cache.key as they store it", keyname.Shape(key), len(key), maxKey)
	}
	return token, flag, nil
}

// metaCommand is a command on a key that has no argument but flags.
func metaCommand(verb, key string) (string, error) {
	token, flag, err := keyToken(key)
	return verb + " " + token + flag, err
}
