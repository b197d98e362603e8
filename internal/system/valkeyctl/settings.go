package valkeyctl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

// CanShutDown checks the privilege for SHUTDOWN. That cannot be queued, so it is
// sent with a word that the server refuses only after it has checked the user.
func (c *Control) CanShutDown(address string) error {
	if _, err := c.nodes.do(address, "SHUTDOWN", "cachedrill-preflight"); !says(err, "syntax error") {
		return err
	}
	return c.permits(address)
}

// ShutDown ends the server as a crash would: without saving, and without letting its replicas catch up.
func (c *Control) ShutDown(address string) error {
	// A second try could hit the server that has just returned, so a broken connection is replaced first.
	if _, err := c.nodes.do(address, "PING"); err != nil {
		return err
	}
	err := c.nodes.once(address, func(ctx context.Context, client valkey.Client) error {
		err := client.Do(ctx, client.B().Arbitrary("SHUTDOWN", "NOSAVE", "NOW").Build()).Error()
		if says(err, "syntax error") { // before Redis 7, which waits for no replica
			return client.Do(ctx, client.B().Shutdown().Nosave().Build()).Error()
		}
		return err
	})
	if _, refused := refusal(err); refused || errors.As(err, new(*otherServer)) {
		return err
	}
	return nil // a server that obeys hangs up without a reply
}

// CanLimit checks the privileges for Limit.
func (c *Control) CanLimit(address string) error {
	return c.permits(address, []string{"CONFIG", "SET", "maxmemory", "0"})
}

// Limit sets a server's maxmemory and policy, in the order in which the lower
// limit never meets the other policy, and reads them back.
func (c *Control) Limit(limit control.MemoryLimit) error {
	c.expect(limit.Address, pin{CacheIdentity: limit.Identity})
	now, err := c.nodes.node(limit.Address)
	if other, is := errors.AsType[*otherServer](err); is && other.restarted {
		// A restart ends a limit. Whether it brought back the old settings can be read.
		if now, readErr := c.Node(limit.Address); readErr == nil && now.RunID == other.found.RunID && hasLimit(now, limit) {
			return nil
		}
	}
	if err != nil {
		return err
	}
	settings := [][2]string{{"maxmemory", strconv.FormatInt(limit.Bytes, 10)}, {"maxmemory-policy", limit.Policy}}
	if limit.Bytes != 0 && (now.MaxMemory == 0 || limit.Bytes < now.MaxMemory) {
		slices.Reverse(settings)
	}
	for _, setting := range settings {
		if _, err := c.nodes.do(limit.Address, "CONFIG", "SET", setting[0], setting[1]); err != nil {
			return err
		}
	}
	now, err = c.nodes.node(limit.Address)
	if err == nil && !hasLimit(now, limit) {
		err = fmt.Errorf("%s accepted maxmemory %d with %s, but shows %d with %s", limit.Address, limit.Bytes, limit.Policy, now.MaxMemory, now.Policy)
	}
	return err
}

func hasLimit(node control.Node, limit control.MemoryLimit) bool {
	return node.MaxMemory == limit.Bytes && node.Policy == limit.Policy
}
