package valkeyctl

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"
)

const (
	callLimit      = 2 * time.Second
	leastPrivilege = "~cachedrill:* +ping +select +get +set +del +dbsize +flushdb +multi +discard +cluster|slots"
)

// nodes keeps a client for each server. A cluster client would follow redirects
// and retry, and so hide the very faults that are being confirmed.
type nodes struct {
	server server

	mu sync.Mutex
	// clients is nil once closed.
	clients map[string]valkey.Client
}

// call runs commands on one node, within callLimit. Its error is safe to show.
func (n *nodes) call(address string, commands func(context.Context, valkey.Client) error) error {
	client, err := n.client(address)
	if err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), callLimit)
		defer cancel()
		err = commands(ctx, client)
	}
	if err == nil {
		return nil
	}
	text := err.Error()
	if n.server.password != "" {
		// A server that does not know HELLO or AUTH quotes their arguments back.
		text, _, _ = strings.Cut(text, ", with args beginning with")
		text = strings.ReplaceAll(text, n.server.password, "***")
	}
	return fmt.Errorf("%s: %s%s", address, text, remedy(err))
}

func deniedAccess(err error) bool {
	return strings.Contains(err.Error(), "NOAUTH") || strings.Contains(err.Error(), "WRONGPASS")
}

func remedy(err error) string {
	switch text := err.Error(); {
	case deniedAccess(err):
		return "; check the user and password in cache.url"
	case strings.Contains(text, "NOPERM"):
		return "; grant the user " + leastPrivilege
	case strings.Contains(text, "READONLY"):
		return "; give the URL of the primary, not of a replica"
	case strings.Contains(text, "unknown command"):
		return "; the server has that command disabled or renamed"
	default:
		return ""
	}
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
		ForceSingleClient:   true,
		DisableCache:        true,
		DisableRetry:        true,
		Dialer:              net.Dialer{Timeout: callLimit},
		ConnWriteTimeout:    callLimit,
		PipelineMultiplex:   -1,
		ReadBufferEachConn:  smallBuffer,
		WriteBufferEachConn: smallBuffer,
	}
	if n.server.tls {
		// Clusters often announce addresses, while their certificates hold the name in the URL.
		name, _, _ := net.SplitHostPort(address)
		if net.ParseIP(name) != nil {
			name = n.server.host
		}
		options.TLSConfig = &tls.Config{ServerName: name, MinVersion: tls.VersionTLS12}
	}
	return options
}

func (n *nodes) close() {
	n.mu.Lock()
	clients := n.clients
	n.clients = nil
	n.mu.Unlock()
	for _, client := range clients {
		client.Close()
	}
}
