package valkeyctl

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

// identities says which server must answer at each address. An address alone does not:
// behind a tunnel, a mapped port or a balancer it can lead to another server, or start to.
type identities struct {
	mu sync.Mutex
	// announced has the node id that the cluster gives for each address. It is empty outside a cluster.
	announced map[string]string
	// pins has the server that faults and undos may reach at each address.
	pins map[string]pin
	// restartsAllowed is set once something other than cachedrill may have restarted a server.
	restartsAllowed bool
}

type pin struct {
	control.CacheIdentity
	// replaced is set after the server was killed, until another has answered.
	replaced bool
	// mayRestart is set for an undo that is still due after a restart.
	mayRestart bool
}

// checks reports whether admit has anything to ask.
func (ids *identities) checks(pinned bool) bool {
	if ids == nil {
		return false
	}
	ids.mu.Lock()
	defer ids.mu.Unlock()
	return pinned || len(ids.announced) > 0
}

// admit asks who answers on a new connection. In a cluster that must be the node that was
// announced. On a pinned connection it must also be the server that answered the first.
func (ids *identities) admit(conn *rawConn, address string, pinned bool) error {
	ids.mu.Lock()
	clustered := len(ids.announced) > 0 || ids.pins[address].NodeID != ""
	ids.mu.Unlock()
	var found control.CacheIdentity
	if clustered {
		reply, err := conn.do("CLUSTER", "MYID")
		if err != nil && !refusedRaw(err) {
			return err
		}
		found.NodeID = strings.Join(reply, "")
		if err := ids.checkAnnounced(conn, address, found.NodeID); err != nil {
			return err
		}
	}
	if !pinned {
		return nil
	}
	// Some proxies have no INFO. They have no identity either, and so match only each other.
	reply, err := conn.do("INFO", "server")
	if err != nil && (!refusedRaw(err) || errorHas(err, "NOPERM") || deniedAccess(err)) {
		return err
	}
	fields := parseInfo(strings.Join(reply, ""))
	found.RunID, found.Port, found.Seen = fields["run_id"], fields["tcp_port"], time.Now()
	return ids.checkPin(address, found, time.Duration(fields.number("uptime_in_seconds"))*time.Second)
}

// checkAnnounced compares node ids. If the server does not give its own, or the address is
// not a node's (the URL's, or that of a node without slots), it must at least be in the cluster.
func (ids *identities) checkAnnounced(conn *rawConn, address, nodeID string) error {
	const remedy = "run cachedrill where the cluster's addresses lead to its own nodes, without a tunnel or a mapped port"
	ids.mu.Lock()
	want, known := ids.announced[address], map[string]bool{}
	for _, id := range ids.announced {
		known[id] = true
	}
	ids.mu.Unlock()
	switch {
	case len(known) == 0 || known[nodeID] && (want == "" || want == nodeID):
		return nil
	case want != "" && nodeID != "":
		return fmt.Errorf("the cluster announces node %s here, but node %s answers; %s", want, nodeID, remedy)
	}
	listed, err := conn.do("CLUSTER", "SLOTS")
	switch {
	case err != nil && (!refusedRaw(err) || deniedAccess(err) || errorHas(err, "NOPERM")):
		return err
	case !slices.ContainsFunc(listed, func(text string) bool { return known[text] }):
		return errors.New("the server that answers here is not one of the cluster's nodes; " + remedy)
	default:
		return nil
	}
}

func (ids *identities) checkPin(address string, found control.CacheIdentity, uptime time.Duration) error {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	want, met := ids.pins[address]
	if met && !want.replaced && !want.Same(found) {
		// Uptime is in whole seconds.
		restarted := found.Port == want.Port && uptime <= time.Since(want.Seen)+time.Second
		if !restarted || !want.mayRestart && !ids.restartsAllowed {
			return &control.WrongServerError{Want: want.CacheIdentity, Found: found, Restarted: restarted}
		}
	}
	ids.pins[address] = pin{CacheIdentity: found, mayRestart: want.mayRestart}
	return nil
}

// announce notes the ids of a cluster's nodes.
func (ids *identities) announce(shards []shard) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	for _, s := range shards {
		for _, m := range s.members {
			if m.id != m.address {
				ids.announced[m.address] = m.id
			}
		}
	}
}

// pinWatched takes Sentinel's word for who is at each address, before any of them has answered.
func (ids *identities) pinWatched(servers []watchedServer) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	for _, w := range servers {
		if _, met := ids.pins[w.address()]; !met && w["runid"] != "" {
			_, port, _ := net.SplitHostPort(w.address())
			ids.pins[w.address()] = pin{CacheIdentity: control.CacheIdentity{RunID: w["runid"], Port: port, Seen: time.Now()}}
		}
	}
}

// at is the server that is pinned to an address.
func (ids *identities) at(address string) control.CacheIdentity {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	return ids.pins[address].CacheIdentity
}

// expect pins the server that an undo names, which may come from another process's journal.
func (c *Control) expect(address string, want pin) {
	if want.CacheIdentity == (control.CacheIdentity{}) {
		return
	}
	c.identities.mu.Lock()
	was := c.identities.pins[address]
	c.identities.pins[address] = want
	c.identities.mu.Unlock()
	if !was.Same(want.CacheIdentity) {
		c.nodes.drop(address)
	}
}

// Reidentify accepts whichever server next answers at the address of one that was killed.
func (c *Control) Reidentify(address string) {
	c.identities.mu.Lock()
	c.identities.pins[address] = pin{replaced: true}
	// A node that has lost its files returns under a new id.
	delete(c.identities.announced, address)
	c.identities.mu.Unlock()
	c.nodes.drop(address)
}

// AllowRestarts accepts from now on a server that has restarted, though still no other.
func (c *Control) AllowRestarts() {
	c.identities.mu.Lock()
	defer c.identities.mu.Unlock()
	c.identities.restartsAllowed = true
}

// Servers labels the shard's primary, and then the replicas that a cluster or Sentinel announces.
func (c *Control) Servers(index int) ([]string, error) {
	if _, err := c.primaryOf(index); err != nil {
		return nil, err
	}
	var labels []string
	for _, m := range c.known()[index].members {
		identity := c.identities.at(m.address)
		if m.id != m.address {
			identity = control.CacheIdentity{NodeID: m.id}
		}
		labels = append(labels, identity.Label(m.address))
	}
	return labels, nil
}
