package valkeyctl

import (
	"context"
	"slices"
	"strconv"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/control"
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
	if _, refused := refusal(err); refused {
		return err
	}
	return nil // a server that obeys hangs up without a reply
}

// CanLimit checks the privileges for Limit.
func (c *Control) CanLimit(address string) error {
	return c.permits(address, []string{"CONFIG", "SET", "maxmemory", "0"})
}

// Limit sets a server's maxmemory and policy, in the order in which the lower limit never meets the other policy.
func (c *Control) Limit(limit control.MemoryLimit) error {
	now, err := c.Node(limit.Address)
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
	return nil
}
