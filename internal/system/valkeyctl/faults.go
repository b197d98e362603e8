package valkeyctl

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

// pausesAhead is how many renewals wait at the server. A paused server holds back the
// renewal too, but then takes its clients in the order in which it stopped them. With the
// next renewal always in its buffer, this connection stays first, and those who wait go on
// waiting. Only a command that arrives just as a renewal falls due is answered.
const pausesAhead = 4

// pauseCommand is short, because nothing can end a pause early.
var pauseCommand = []string{"CLIENT", "PAUSE", "200", "ALL"}

// pause has a connection of its own, since the client library waits for queued commands
// when it closes. Closing this one drops them, as the death of the process would.
type pause struct {
	conn  *rawConn
	ended atomic.Bool
	broke atomic.Pointer[error]
}

// renew queues more pauses, and waits for the server to take one.
func (p *pause) renew(times int) error {
	if err := p.conn.SetDeadline(time.Now().Add(5 * callTimeout)); err != nil {
		return err
	}
	if err := p.conn.send(times, pauseCommand...); err != nil {
		return err
	}
	_, err := p.conn.receive()
	return err
}

func (p *pause) end() {
	p.ended.Store(true)
	_ = p.conn.Close() // whatever happens, the pause runs out
}

func (n *nodes) startPause(address string) (*pause, error) {
	conn, err := n.connect(context.Background(), address, &net.Dialer{Timeout: callTimeout}, n.tlsFor(address))
	if err != nil {
		return nil, err
	}
	p := &pause{conn: conn}
	if err := p.renew(pausesAhead); err != nil {
		p.end()
		return nil, err
	}
	go func() {
		var err error
		for err == nil {
			err = p.renew(1)
		}
		err = n.explain(address, err)
		if !p.ended.Load() {
			p.broke.Store(&err)
		}
	}()
	return p, nil
}

// CanPause checks the privileges for Pause.
func (c *Control) CanPause(index int) error { return c.shardPermits(index, pauseCommand) }

// DownAfter is how long Sentinel lets the primary be silent. A cluster has no such limit for a
// pause: its nodes watch each other on the cluster bus, which CLIENT PAUSE leaves running.
func (c *Control) DownAfter(index int) (time.Duration, error) {
	s, err := c.shard(index)
	switch {
	case err != nil || s.clustered:
		return 0, err
	case c.sentinels == nil:
		return 0, c.checkUnwatched(s.primary().address)
	case len(s.members) == 1:
		return 0, nil // there is no replica to promote
	default:
		return c.sentinels.downAfter()
	}
}

// checkUnwatched fails if the URL names a primary that Sentinels could replace. They subscribe to a channel on it.
func (c *Control) checkUnwatched(address string) error {
	const channel = "__sentinel__:hello"
	state, err := c.nodes.info(address)
	if err != nil || state.number("connected_slaves") == 0 || state.number("pubsub_channels") == 0 {
		return err
	}
	reply, err := c.nodes.do(address, "PUBSUB", "NUMSUB", channel)
	if err != nil {
		return err
	}
	subscribers, err := reply.AsIntMap()
	if subscribers[channel] > 0 {
		return fmt.Errorf("a Sentinel watches %s; put a Sentinel's address in cache.url, and add sentinel: {primary: NAME} to cache", address)
	}
	return err
}

// Pause stops the shard's primary from answering, until Resume or the end of this process.
func (c *Control) Pause(index int) error {
	address, err := c.primaryOf(index)
	if err != nil {
		return err
	}
	p, err := c.nodes.startPause(address)
	if err != nil {
		return c.nodes.explain(address, err)
	}
	c.Resume(index)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pauses[index] = p
	return nil
}

// Resume stops renewing the pause, which then runs out.
func (c *Control) Resume(index int) {
	if p := c.lastPause(index); p != nil {
		p.end()
	}
}

// PauseBroke says why the shard's last pause ended before Resume, if it did.
func (c *Control) PauseBroke(index int) error {
	if p := c.lastPause(index); p != nil && p.broke.Load() != nil {
		return *p.broke.Load()
	}
	return nil
}

func (c *Control) lastPause(index int) *pause {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pauses[index]
}

// Stalls reports whether a keyed read gets neither an answer nor an error within wait.
func (c *Control) Stalls(index int, wait time.Duration) (bool, error) {
	s, err := c.shard(index)
	if err != nil {
		return false, err
	}
	if len(s.ranges) == 0 {
		return false, fmt.Errorf("shard %d no longer serves any slot", index)
	}
	// Even a paused server redirects, so the slot must be its own. Moves start from the ends.
	key := c.markerKey(slotTags()[s.slot(1, 2)], probeMarker)
	answered := make(chan error, 1)
	go func() {
		_, err := c.nodes.do(s.primary().address, "GET", key)
		answered <- err
	}()
	select {
	case err = <-answered:
	case <-time.After(wait):
		return true, nil
	}
	if redirected(err) {
		c.markSuspect(s.primary().address)
		return false, nil
	}
	return false, err
}

// CanShutDown checks the privilege for SHUTDOWN. That cannot be queued, so it is
// sent with a word that the server refuses only after it has checked the user.
func (c *Control) CanShutDown(address string) error {
	if _, err := c.nodes.do(address, "SHUTDOWN", "cachedrill-preflight"); !errorHas(err, "syntax error") {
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
	err := c.nodes.callOnce(address, func(ctx context.Context, client valkey.Client) error {
		err := client.Do(ctx, client.B().Arbitrary("SHUTDOWN", "NOSAVE", "NOW").Build()).Error()
		if errorHas(err, "syntax error") { // before Redis 7, which waits for no replica
			return client.Do(ctx, client.B().Shutdown().Nosave().Build()).Error()
		}
		return err
	})
	if _, refused := serverError(err); refused || errors.As(err, new(*control.WrongServerError)) {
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
	if other, is := errors.AsType[*control.WrongServerError](err); is && other.Restarted {
		// A restart ends a limit. Whether it brought back the old settings can be read.
		if now, readErr := c.Node(limit.Address); readErr == nil && now.RunID == other.Found.RunID && hasLimit(now, limit) {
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
