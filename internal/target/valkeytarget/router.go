package valkeytarget

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/base/hashslot"
	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
)

const (
	// A cluster is asked for its slots this often, and sooner after a failure or a redirect.
	refreshEvery    = time.Second
	minRefreshPause = 100 * time.Millisecond
	connectWithin   = time.Second
)

// router knows which node serves each slot.
type router struct {
	layout    *valkeyctl.Layout
	timeout   time.Duration
	clustered bool
	// owners indexes nodes. A slot that nobody serves goes to its last owner, or the first node, to be refused there.
	owners [hashslot.Count]atomic.Int32
	// nodes is replaced under mu, and only grows.
	nodes atomic.Pointer[[]*node]
	mu    sync.Mutex

	// suspects has the address of a node that failed, or "" after a redirect.
	suspects chan string
	stop     context.CancelFunc
}

func newRouter(layout *valkeyctl.Layout, timeout time.Duration) *router {
	r := &router{layout: layout, timeout: timeout, clustered: layout.Primaries()[0].Clustered, suspects: make(chan string, 1)}
	r.nodes.Store(&[]*node{})
	r.readLayout()
	r.connect()
	running, stop := context.WithCancel(context.Background())
	r.stop = stop
	if r.clustered {
		go r.watchLayout(running)
	}
	return r
}

// connect spares the first requests the handshakes. A node that is down is for them to find.
func (r *router) connect() {
	ctx, cancel := context.WithTimeout(context.Background(), connectWithin)
	defer cancel()
	var connecting sync.WaitGroup
	for _, n := range *r.nodes.Load() {
		connecting.Go(func() {
			if c, err := n.take(ctx); err == nil {
				n.release(c, false)
			}
		})
	}
	connecting.Wait()
}

func (r *router) readLayout() {
	for _, primary := range r.layout.Primaries() {
		index := int32(r.at(primary.Address).index)
		for _, slots := range primary.Slots {
			for slot := slots[0]; slot <= slots[1]; slot++ {
				r.owners[slot].Store(index)
			}
		}
	}
}

// watchLayout finds the replica that took over from a dead primary, which can send no redirect.
func (r *router) watchLayout(running context.Context) {
	for {
		suspect := ""
		select {
		case <-running.Done():
			return
		case suspect = <-r.suspects:
		case <-time.After(refreshEvery):
		}
		if r.layout.Refresh(suspect) == nil {
			r.readLayout()
		}
		time.Sleep(minRefreshPause)
	}
}

func (r *router) ownerOf(key string) int { return int(r.owners[hashslot.Of(key)].Load()) }

func (r *router) node(index int) *node { return (*r.nodes.Load())[index] }

// at returns the node with the given address, which may be new.
func (r *router) at(address string) *node {
	r.mu.Lock()
	defer r.mu.Unlock()
	nodes := *r.nodes.Load()
	if index := slices.IndexFunc(nodes, func(n *node) bool { return n.address == address }); index >= 0 {
		return nodes[index]
	}
	n := newNode(len(nodes), address, r.layout.ClientOption(address), r.timeout)
	nodes = append(slices.Clone(nodes), n)
	r.nodes.Store(&nodes)
	return n
}

func (r *router) moved(key string, to *node) {
	r.owners[hashslot.Of(key)].Store(int32(to.index))
	r.refreshSoon("")
}

func (r *router) suspect(n *node) { r.refreshSoon(n.address) }

func (r *router) refreshSoon(suspect string) {
	select {
	case r.suspects <- suspect:
	default:
	}
}

func (r *router) close() {
	r.stop()
	for _, n := range *r.nodes.Load() {
		n.close()
	}
	r.layout.Close()
}

const (
	// maxTrips keeps a connection's ring of 1,024 places from filling: on a full one, valkey-go ignores deadlines.
	maxTrips = 1000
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
		if c.trips < maxTrips {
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
