package valkeyctl

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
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

var everySlot = []slotRange{{0, hashSlots - 1}}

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
	if err := c.refresh(c.witnesses(suspect)...); err != nil && shards == nil {
		return nil, fmt.Errorf("cannot use the cache at %w", err)
	}
	return c.known(), nil
}

func (c *Control) known() []shard {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.shards
}

func (c *Control) distrust(address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.suspect = address
}

// witnesses picks a few nodes to ask for the topology.
func (c *Control) witnesses(suspect string) []string {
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

// refresh takes the topology from Sentinel, or from the first of the witnesses to answer.
func (c *Control) refresh(witnesses ...string) error {
	type answer struct {
		shards []shard
		err    error
	}
	ask := c.discover
	if c.sentinels != nil {
		ask, witnesses = func(string) ([]shard, error) { return c.sentinels.discover() }, []string{""}
	}
	answers := make(chan answer, len(witnesses))
	for _, address := range witnesses {
		go func() {
			shards, err := ask(address)
			answers <- answer{shards, err}
		}()
	}
	var a answer
	for range witnesses {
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

// renumber gives fresh shards the numbers by which a plan knows them. A shard is
// its servers; only if all of those are new is it known by its lowest slot.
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
	// HELLO needs no privilege, but old servers and some proxies lack it.
	reply, err := c.observers.do(address, "HELLO")
	if _, refused := refusal(err); err != nil && !refused {
		return nil, err
	}
	hello, _ := reply.AsMap()
	field := hello["mode"]
	mode, _ := field.ToString()
	if mode == "sentinel" {
		return nil, errors.New(address + ": this is a Sentinel; add sentinel: {primary: NAME} to cache")
	}
	if mode != "standalone" {
		reply, err := c.observers.do(address, "CLUSTER", "SLOTS")
		if err == nil {
			shards, err := parseSlots(reply, address)
			slices.SortFunc(shards, func(a, b shard) int { return cmp.Compare(a.ranges[0].first, b.ranges[0].first) })
			return shards, c.nodes.explain(address, err)
		}
		if _, refused := refusal(err); !refused || mode == "cluster" || deniedAccess(err) {
			return nil, err
		}
	}
	return []shard{{members: []member{{address, address}}, ranges: everySlot}}, nil
}
