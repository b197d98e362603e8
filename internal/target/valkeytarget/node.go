package valkeytarget

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"
)

const (
	// mostTrips keeps a connection's ring of 1,024 places from filling: on a full one, valkey-go ignores deadlines.
	mostTrips = 1000
	// redialAfter is how long a failure to connect stands for those who come next.
	redialAfter = 20 * time.Millisecond
	bufferSize  = 64 << 10
)

// node is one server. It has one pipelined connection, and more while that one is full.
type node struct {
	index   int
	address string
	option  valkey.ClientOption

	mu     sync.Mutex
	open   []*connection
	closed bool
}

type connection struct {
	// ready is closed once client or err is set.
	ready  chan struct{}
	client valkey.Client
	err    error
	// The node's mu guards these. A retired connection takes no new trip, and is closed when the last has left.
	trips   int
	retired bool
}

func newNode(index int, address string, option valkey.ClientOption, timeout time.Duration) *node {
	option.Dialer.Timeout = max(timeout, time.Second)
	// When the client's own PING runs out of time it fails all that waits, which must have had its full timeout.
	option.ConnWriteTimeout = 2*timeout + time.Second
	// With a reader always there, a connection that the server closed while idle is not counted as an error.
	option.AlwaysPipelining = true
	option.ReadBufferEachConn, option.WriteBufferEachConn = bufferSize, bufferSize
	return &node{index: index, address: address, option: option}
}

// take returns a connection with room for one more trip, which must be released.
func (n *node) take(ctx context.Context) (*connection, error) {
	for {
		c := n.reserve()
		if c == nil {
			return nil, net.ErrClosed
		}
		select {
		case <-c.ready:
		default:
			select {
			case <-c.ready:
			case <-ctx.Done():
				n.release(c, false)
				return nil, ctx.Err()
			}
		}
		if c.err == nil {
			return c, nil
		}
		n.release(c, false)
		// A dial that began before this trip, and ran out of time, says nothing about the time that is left.
		if !timedOut(c.err) {
			return nil, c.err
		}
	}
}

func timedOut(err error) bool {
	failure, failed := errors.AsType[net.Error](err)
	return failed && failure.Timeout()
}

func (n *node) reserve() *connection {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return nil
	}
	for _, c := range n.open {
		if c.trips < mostTrips {
			c.trips++
			return c
		}
	}
	c := &connection{ready: make(chan struct{}), trips: 2} // the caller's and the dial's
	n.open = append(n.open, c)
	go n.dial(c)
	return c
}

func (n *node) dial(c *connection) {
	c.client, c.err = valkey.NewClient(n.option)
	if c.err != nil && timedOut(c.err) {
		n.mu.Lock()
		n.retire(c)
		n.mu.Unlock()
	}
	close(c.ready)
	if c.err != nil {
		time.Sleep(redialAfter)
	}
	n.release(c, c.err != nil)
}

// release retires a broken connection. After a timeout it counts as broken, because
// commands that were given up on keep their places in its ring.
func (n *node) release(c *connection, broken bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if broken {
		n.retire(c)
	}
	c.trips--
	if c.retired && c.trips == 0 && c.client != nil {
		go c.client.Close() // it waits up to a second for a silent server
	}
}

func (n *node) retire(c *connection) {
	c.retired = true
	n.open = slices.DeleteFunc(n.open, func(other *connection) bool { return other == c })
}

func (n *node) close() {
	n.mu.Lock()
	open := n.open
	n.open, n.closed = nil, true
	for _, c := range open {
		c.trips++
	}
	n.mu.Unlock()
	for _, c := range open {
		n.release(c, true)
	}
}
