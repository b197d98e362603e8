package valkeyctl

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
)

const callTimeout = 2 * time.Second

// nodes keeps a client for each server. A cluster client would retry and follow
// every redirect, and so hide the very faults that are being confirmed.
type nodes struct {
	server server
	// tls is nil for plain connections.
	tls *tls.Config
	// login names the profile key that holds the credentials.
	login string
	// identities is nil for Sentinels, to which no fault is sent.
	identities *identities
	// pinned is set if every connection to an address must reach the same server.
	pinned bool
	// lookups is nil for Sentinels too.
	lookups *lookups
	// front is nil for Sentinels too.
	front *frontEnd

	mu sync.Mutex
	// clients is nil once closed.
	clients map[string]valkey.Client
}

// clone returns nodes with the same login, on connections of their own.
func (n *nodes) clone(database int, pinned bool) *nodes {
	other := &nodes{server: n.server, tls: n.tls, login: n.login, identities: n.identities, lookups: n.lookups, front: n.front, pinned: pinned, clients: map[string]valkey.Client{}}
	other.server.database = database
	return other
}

// call runs commands on one node, and again if it had hung up: Sentinel has a server
// drop its clients when its role changes. The error is safe to show.
func (n *nodes) call(address string, commands func(context.Context, valkey.Client) error) error {
	if err := n.callOnce(address, commands); !hungUp(err) {
		return err
	}
	return n.callOnce(address, commands)
}

func (n *nodes) callOnce(address string, commands func(context.Context, valkey.Client) error) error {
	client, err := n.client(address)
	if err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
		defer cancel()
		err = commands(ctx, client)
	}
	return n.explain(address, err)
}

// do sends one command. A nil reply is not an error.
func (n *nodes) do(address string, words ...string) (reply valkey.ValkeyMessage, err error) {
	if n.front.isProxy() && !slices.Contains(passedOn, words[0]) {
		return reply, n.front.hidesServers(address)
	}
	err = n.call(address, func(ctx context.Context, client valkey.Client) (err error) {
		defer n.lookups.count(address, words[0])()
		reply, err = client.Do(ctx, client.B().Arbitrary(words...).Build()).ToMessage()
		if valkey.IsValkeyNil(err) {
			return nil
		}
		return err
	})
	return reply, err
}

// permits queues commands in a transaction and discards it. The server checks
// privileges as it queues, which managed services allow where ACL DRYRUN is not.
func (n *nodes) permits(address string, commands ...[]string) error {
	if n.front.isProxy() {
		return n.front.hidesServers(address)
	}
	return n.call(address, func(ctx context.Context, client valkey.Client) error {
		return client.Dedicated(func(conn valkey.DedicatedClient) error {
			// Send nothing before MULTI is acknowledged: without it the commands would be real.
			if err := conn.Do(ctx, conn.B().Multi().Build()).Error(); err != nil {
				return err
			}
			defer conn.Close() // if DISCARD is refused, nobody may inherit the transaction
			for _, words := range commands {
				switch text, err := conn.Do(ctx, conn.B().Arbitrary(words...).Build()).ToString(); {
				case redirected(err): // privileges are checked before slots
				case err != nil:
					return err
				case text != "QUEUED":
					return errors.New("the server does not queue commands after MULTI")
				}
			}
			return conn.Do(ctx, conn.B().Discard().Build()).Error()
		})
	})
}

func (n *nodes) client(address string) (valkey.Client, error) {
	n.mu.Lock()
	client, closed := n.clients[address], n.clients == nil
	n.mu.Unlock()
	if closed {
		return nil, valkey.ErrClosing
	}
	if client != nil {
		return client, nil
	}
	// Dial without the lock, so that a node which hangs holds up no other.
	client, err := valkey.NewClient(n.options(address))
	if err != nil {
		if client != nil {
			client.Close()
		}
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.clients == nil {
		client.Close()
		return nil, errors.New("closed while connecting")
	}
	if first := n.clients[address]; first != nil {
		client.Close()
		return first, nil
	}
	n.clients[address] = client
	return client, nil
}

func (n *nodes) options(address string) valkey.ClientOption {
	const smallBuffer = 4096
	options := valkey.ClientOption{
		InitAddress:         []string{address},
		Username:            n.server.user,
		Password:            n.server.password,
		SelectDB:            n.server.database,
		TLSConfig:           n.tlsFor(address),
		ForceSingleClient:   true,
		ClientSetInfo:       []string{clientName, "1"},
		DisableCache:        true,
		DisableRetry:        true,
		DialCtxFn:           n.dial,
		Dialer:              net.Dialer{Timeout: callTimeout},
		ConnWriteTimeout:    callTimeout,
		PipelineMultiplex:   -1,
		ReadBufferEachConn:  smallBuffer,
		WriteBufferEachConn: smallBuffer,
	}
	if n.front.isProxy() {
		options.AlwaysRESP2, options.ClientSetInfo = true, valkey.DisableClientSetInfo
		if options.Username == "default" {
			options.Username = "" // twemproxy has a password, and no users
		}
	}
	return options
}

// dial opens every connection of the client library, including those with which it quietly replaces a broken one.
func (n *nodes) dial(ctx context.Context, address string, dialer *net.Dialer, secure *tls.Config) (net.Conn, error) {
	if n.front.isProxy() {
		conn, err := dial(ctx, address, dialer, secure)
		if err != nil {
			return nil, err
		}
		return &withoutHello{Conn: conn}, nil
	}
	if !n.identities.checks(n.pinned) {
		return dial(ctx, address, dialer, secure)
	}
	raw, err := n.connect(ctx, address, dialer, secure)
	if err != nil {
		return nil, err
	}
	return raw.Conn, nil
}

// drop makes the next call to an address open a new connection.
func (n *nodes) drop(address string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if client := n.clients[address]; client != nil {
		delete(n.clients, address)
		go client.Close() // which waits for a server that hangs
	}
}

func (n *nodes) tlsFor(address string) *tls.Config {
	if n.tls == nil || n.tls.ServerName != "" {
		return tlsconfig.ForHost(n.tls, n.server.host)
	}
	// Clusters often announce addresses, while their certificates hold the name in the URL.
	config := n.tls.Clone()
	config.ServerName, _, _ = net.SplitHostPort(address)
	if net.ParseIP(config.ServerName) != nil {
		config.ServerName = n.server.host
	}
	return tlsconfig.ForHost(config, config.ServerName)
}

func (n *nodes) close() {
	n.mu.Lock()
	clients := n.clients
	n.clients = nil
	n.mu.Unlock()
	var closing sync.WaitGroup
	for _, client := range clients {
		closing.Go(client.Close)
	}
	closing.Wait()
}

// nodeError has a message that is safe to show, and keeps its cause for inspection.
type nodeError struct {
	text  string
	cause error
}

func (e *nodeError) Error() string { return e.text }
func (e *nodeError) Unwrap() error { return e.cause }

func (n *nodes) explain(address string, err error) error {
	if err == nil {
		return nil
	}
	// A server that does not know HELLO or AUTH quotes their arguments back.
	text, _, _ := strings.Cut(err.Error(), ", with args beginning with")
	if n.server.password != "" {
		text = strings.ReplaceAll(text, n.server.password, "***")
	}
	return &nodeError{address + ": " + text + n.remedy(err), err}
}

var deniedCommand = regexp.MustCompile(`NOPERM.* run the '([^']+)' command`)

const grantKeys = "; grant the user ~cachedrill:*"

func (n *nodes) remedy(err error) string {
	text := err.Error()
	switch command := deniedCommand.FindStringSubmatch(text); {
	case deniedAccess(err):
		return "; check the user and password in " + n.login
	case command != nil:
		return "; grant the user +" + command[1]
	case strings.Contains(text, "NOPERM"):
		return grantKeys
	case strings.Contains(text, "READONLY"):
		return "; give the URL of the primary, not of a replica"
	case strings.Contains(text, "unknown command"), strings.Contains(text, "unknown subcommand"):
		return "; the server is too old for that command, or has it disabled or renamed"
	case strings.Contains(text, "x509:"), strings.Contains(text, "tls:"):
		return "; check ca, cert and server_name in cache.tls"
	default:
		return ""
	}
}

// forKeys changes the remedy of a NOPERM error, so that it names the application's keys and not cachedrill's own.
func forKeys(err error, name string) error {
	if err == nil || !strings.HasSuffix(err.Error(), grantKeys) {
		return err
	}
	return errors.New(strings.TrimSuffix(err.Error(), grantKeys) + "; grant the user a key pattern that covers ~" + name)
}

func deniedAccess(err error) bool {
	return errorHas(err, "NOAUTH") || errorHas(err, "WRONGPASS") || errorHas(err, "invalid password")
}

func errorHas(err error, words string) bool {
	return err != nil && strings.Contains(err.Error(), words)
}

// serverError is the server's own error reply, if err is one.
func serverError(err error) (*valkey.ValkeyError, bool) {
	return errors.AsType[*valkey.ValkeyError](err)
}

// unreachable reports whether nothing answered, as when a server is dead or paused.
func unreachable(err error) bool {
	failure, failed := errors.AsType[net.Error](err)
	op, _ := errors.AsType[*net.OpError](err)
	return failed && failure.Timeout() || op != nil && op.Op == "dial"
}

func hungUp(err error) bool {
	_, broke := errors.AsType[*net.OpError](err)
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || broke && !unreachable(err)
}

// Redirect reads a MOVED or ASK reply from the node at asked.
func Redirect(err error, asked string) (address string, asking, ok bool) {
	reply, refused := serverError(err)
	if !refused {
		return "", false, false
	}
	fields := strings.Fields(reply.Error())
	if len(fields) != 3 || fields[0] != "MOVED" && fields[0] != "ASK" {
		return "", false, false
	}
	colon := strings.LastIndex(fields[2], ":")
	if colon < 0 {
		return "", false, false
	}
	return announced(fields[2][:colon], fields[2][colon+1:], asked), fields[0] == "ASK", true
}

func redirected(err error) bool {
	_, _, ok := Redirect(err, "")
	return ok
}

// announced is a node's address. One that announces no host is on the host that was asked.
func announced(host, port, asked string) string {
	if host == "" {
		host, _, _ = net.SplitHostPort(asked)
	}
	return net.JoinHostPort(strings.Trim(host, "[]"), port)
}
