package valkeyctl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/base/hashslot"
)

// shard is a primary, its replicas and the slots that they serve.
type shard struct {
	// members has the primary first.
	members []member
	// ranges are in order.
	ranges    []slotRange
	clustered bool
}

// member is a server. In a cluster its id outlives its address.
type member struct{ id, address string }

type slotRange struct{ first, last int }

var everySlot = []slotRange{{0, hashslot.Count - 1}}

func (s shard) primary() member { return s.members[0] }

func (s shard) holds(slot int) bool {
	return slices.ContainsFunc(s.ranges, func(r slotRange) bool { return r.first <= slot && slot <= r.last })
}

func (s shard) has(m member) bool {
	return slices.ContainsFunc(s.members, func(own member) bool { return own.id == m.id || own.address == m.address })
}

// slot picks the nth of count slots that are far apart, since neighbours move together.
func (s shard) slot(n, count int) int {
	r := s.ranges[n%len(s.ranges)]
	return r.first + (r.last-r.first)*n/count
}

// topology returns the shards. After a failure it first asks other nodes, since a
// replica may have taken over. Sentinel is asked every time: a deposed primary does not say so.
func (c *Control) topology() ([]shard, error) {
	c.mu.Lock()
	shards, suspect := c.shards, c.suspect
	c.suspect = ""
	c.mu.Unlock()
	if shards != nil && c.sentinels == nil && (suspect == "" || !shards[0].clustered) {
		return shards, nil
	}
	if err := c.refresh(c.nodesToAsk(suspect)...); err != nil && shards == nil {
		return nil, fmt.Errorf("cannot use the cache at %w", err)
	}
	return c.known(), nil
}

// visibleShards is topology, for callers that would take a proxy or a balancer for one server.
func (c *Control) visibleShards() ([]shard, error) {
	shards, err := c.topology()
	if err == nil {
		err = c.nodes.front.hidesServers(c.nodes.server.address())
	}
	return shards, err
}

func (c *Control) known() []shard {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.shards
}

func (c *Control) markSuspect(address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.suspect = address
}

// nodesToAsk picks a few nodes to ask for the topology.
func (c *Control) nodesToAsk(suspect string) []string {
	const enough = 3
	var addresses []string
	for _, s := range c.known() {
		if i := slices.IndexFunc(s.members, func(m member) bool { return m.address != suspect }); i >= 0 && len(addresses) < enough {
			addresses = append(addresses, s.members[i].address)
		}
	}
	// The URL's name may lead to a node whose address has changed.
	if seed := c.nodes.server.address(); len(addresses) == 0 || seed != suspect && !slices.Contains(addresses, seed) {
		addresses = append(addresses, seed)
	}
	return addresses
}

// refresh takes the topology from Sentinel, or from the first of the nodes to answer.
func (c *Control) refresh(addresses ...string) error {
	type answer struct {
		shards []shard
		err    error
	}
	ask := c.discover
	if c.sentinels != nil {
		ask, addresses = func(string) ([]shard, error) { return c.sentinels.discover() }, []string{""}
	}
	answers := make(chan answer, len(addresses))
	for _, address := range addresses {
		go func() {
			shards, err := ask(address)
			answers <- answer{shards, err}
		}()
	}
	var a answer
	for range addresses {
		a = <-answers
		if a.err == nil {
			c.identities.announce(a.shards)
			if c.sentinels != nil && c.known() == nil {
				c.identities.pinWatched(c.sentinels.servers())
			}
			c.mu.Lock()
			c.shards = renumber(c.shards, a.shards)
			c.mu.Unlock()
			break
		}
	}
	return a.err
}

// renumber keeps each shard's number as the topology changes, since a plan refers to shards by number.
// A shard is recognised by its servers, or by its lowest slot if all of those are new.
func renumber(known, fresh []shard) []shard {
	if len(known) == 0 || !fresh[0].clustered {
		return fresh
	}
	shards, left := make([]shard, len(known)), slices.Clone(fresh)
	claim := func(same func(was, now shard) bool) {
		for i, was := range known {
			if at := slices.IndexFunc(left, func(now shard) bool { return same(was, now) }); at >= 0 && shards[i].members == nil {
				shards[i] = left[at]
				left = slices.Delete(left, at, at+1)
			}
		}
	}
	claim(func(was, now shard) bool { return was.has(now.primary()) })
	claim(func(was, now shard) bool { return len(was.ranges) > 0 && now.holds(was.ranges[0].first) })
	for i, was := range known {
		if shards[i].members == nil {
			shards[i] = shard{members: was.members, clustered: true}
			continue
		}
		// The cluster stops listing a dead node, whose absence must still be noticed.
		for _, m := range was.members {
			if !slices.ContainsFunc(fresh, func(s shard) bool { return s.has(m) }) {
				shards[i].members = append(shards[i].members, m)
			}
		}
	}
	return append(shards, left...)
}

// discover asks one node for the shards, in order of their lowest slot.
func (c *Control) discover(address string) ([]shard, error) {
	alone := []shard{{members: []member{{address, address}}, ranges: everySlot}}
	if c.nodes.front.isProxy() {
		return alone, nil
	}
	// HELLO needs no privilege, but old servers and some proxies lack it.
	reply, err := c.readers.do(address, "HELLO")
	if err != nil && c.known() == nil {
		switch proxy, err := c.findProxy(address, err); {
		case err != nil:
			return nil, err
		case proxy:
			c.readers.drop(address)
			return alone, nil
		}
	}
	if _, refused := serverError(err); err != nil && !refused {
		return nil, err
	}
	hello, _ := reply.AsMap()
	field := hello["mode"]
	mode, _ := field.ToString()
	if mode == "sentinel" {
		return nil, errors.New(address + ": this is a Sentinel; add sentinel: {primary: NAME} to cache")
	}
	if mode != "standalone" {
		reply, err := c.readers.do(address, "CLUSTER", "SLOTS")
		if err == nil {
			shards, err := parseSlots(reply, address)
			slices.SortFunc(shards, func(a, b shard) int { return cmp.Compare(a.ranges[0].first, b.ranges[0].first) })
			return shards, c.nodes.explain(address, err)
		}
		if _, refused := serverError(err); !refused || mode == "cluster" || deniedAccess(err) {
			return nil, err
		}
	}
	return alone, nil
}

// slotTags has a hash tag for each slot. Every slot has one below 110,000.
var slotTags = sync.OnceValue(func() []string {
	table := make([]string, hashslot.Count)
	for n, missing := 0, hashslot.Count; missing > 0; n++ {
		tag := strconv.Itoa(n)
		if slot := hashslot.Of(tag); table[slot] == "" {
			table[slot] = tag
			missing--
		}
	}
	return table
})

// parseSlots reads the reply that the node at asked gave to CLUSTER SLOTS.
func parseSlots(reply valkey.ValkeyMessage, asked string) ([]shard, error) {
	entries, err := reply.ToArray()
	if err != nil || len(entries) == 0 {
		return nil, errors.New("the cluster serves no slots; finish setting it up")
	}
	var shards []shard
	for _, entry := range entries {
		piece, err := parseSlotRange(entry, asked)
		if err != nil {
			return nil, fmt.Errorf("cannot read the reply to CLUSTER SLOTS: %w", err)
		}
		if i := slices.IndexFunc(shards, func(s shard) bool { return s.primary() == piece.primary() }); i >= 0 {
			shards[i].ranges = append(shards[i].ranges, piece.ranges...)
		} else {
			shards = append(shards, piece)
		}
	}
	for _, s := range shards {
		slices.SortFunc(s.ranges, func(a, b slotRange) int { return cmp.Compare(a.first, b.first) })
	}
	return shards, nil
}

func parseSlotRange(entry valkey.ValkeyMessage, asked string) (shard, error) {
	fields, err := entry.ToArray()
	if err != nil || len(fields) < 3 {
		return shard{}, errors.New("a range has no primary")
	}
	first, firstErr := fields[0].AsInt64()
	last, lastErr := fields[1].AsInt64()
	if errors.Join(firstErr, lastErr) != nil || first < 0 || last < first || last >= hashslot.Count {
		return shard{}, errors.New("a slot is out of range")
	}
	s := shard{ranges: []slotRange{{int(first), int(last)}}, clustered: true}
	for _, field := range fields[2:] {
		node, err := field.ToArray()
		if err != nil || len(node) < 2 {
			return shard{}, errors.New("a node has no address")
		}
		port, err := node[1].AsInt64()
		if err != nil {
			return shard{}, errors.New("a node has no port")
		}
		host, _ := node[0].ToString()
		address, id := announced(host, strconv.FormatInt(port, 10), asked), ""
		if len(node) > 2 {
			id, _ = node[2].ToString()
		}
		s.members = append(s.members, member{cmp.Or(id, address), address})
	}
	return s, nil
}

// Placement returns the number of shards and a function that finds a key's, as
// the slots lie now. The function asks no server, so it can place many keys.
func (c *Control) Placement() (count int, shardOf func(key string) int, err error) {
	shards, err := c.visibleShards()
	if err != nil {
		return 0, nil, err
	}
	owners := make([]int, hashslot.Count)
	for slot := range owners {
		owners[slot], err = owner(shards, slot)
		if err != nil {
			return 0, nil, err
		}
	}
	return len(shards), func(key string) int { return owners[hashslot.Of(key)] }, nil
}
