package valkeytarget

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
)

const (
	// A cluster is asked for its slots this often, and sooner after a failure or a redirect.
	refreshEvery  = time.Second
	leastRefresh  = 100 * time.Millisecond
	connectWithin = time.Second
)

// routes knows which node serves each slot.
type routes struct {
	layout    *valkeyctl.Layout
	timeout   time.Duration
	clustered bool
	// owners indexes nodes. A slot that nobody serves goes to its last owner, or the first node, to be refused there.
	owners [valkeyctl.HashSlots]atomic.Int32
	// nodes is replaced under mu, and only grows.
	nodes atomic.Pointer[[]*node]
	mu    sync.Mutex

	// suspects has the address of a node that failed, or "" after a redirect.
	suspects chan string
	stop     context.CancelFunc
}

func newRoutes(layout *valkeyctl.Layout, timeout time.Duration) *routes {
	r := &routes{layout: layout, timeout: timeout, clustered: layout.Primaries()[0].Clustered, suspects: make(chan string, 1)}
	r.nodes.Store(&[]*node{})
	r.learn()
	r.connect()
	running, stop := context.WithCancel(context.Background())
	r.stop = stop
	if r.clustered {
		go r.follow(running)
	}
	return r
}

// connect spares the first requests the handshakes. A node that is down is for them to find.
func (r *routes) connect() {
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

func (r *routes) learn() {
	for _, primary := range r.layout.Primaries() {
		index := int32(r.at(primary.Address).index)
		for _, slots := range primary.Slots {
			for slot := slots[0]; slot <= slots[1]; slot++ {
				r.owners[slot].Store(index)
			}
		}
	}
}

// follow finds the replica that took over from a dead primary, which can send no redirect.
func (r *routes) follow(running context.Context) {
	for {
		suspect := ""
		select {
		case <-running.Done():
			return
		case suspect = <-r.suspects:
		case <-time.After(refreshEvery):
		}
		if r.layout.Refresh(suspect) == nil {
			r.learn()
		}
		time.Sleep(leastRefresh)
	}
}

func (r *routes) ownerOf(key string) int { return int(r.owners[valkeyctl.SlotOf(key)].Load()) }

func (r *routes) node(index int) *node { return (*r.nodes.Load())[index] }

// at returns the node with the given address, which may be new.
func (r *routes) at(address string) *node {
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

func (r *routes) moved(key string, to *node) {
	r.owners[valkeyctl.SlotOf(key)].Store(int32(to.index))
	r.refreshSoon("")
}

func (r *routes) doubt(n *node) { r.refreshSoon(n.address) }

func (r *routes) refreshSoon(suspect string) {
	select {
	case r.suspects <- suspect:
	default:
	}
}

func (r *routes) close() {
	r.stop()
	for _, n := range *r.nodes.Load() {
		n.close()
	}
	r.layout.Close()
}
