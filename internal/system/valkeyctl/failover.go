package valkeyctl

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

const (
	// reinstateLimit covers a full sync, and the ten seconds between Sentinel's looks at a replica.
	reinstateLimit = 30 * time.Second
	reinstateEvery = 100 * time.Millisecond
	// clusterFailoverLimit is when a cluster gives up on a manual failover.
	clusterFailoverLimit = 5 * time.Second
	sentinelCatchUp      = 3 * time.Second
	firstPriority        = "1"
)

// waiting is a state on the way to the old topology, as opposed to a failure.
type waiting string

func (w waiting) Error() string { return string(w) }

func (c *Control) successors(index int) ([]string, error) {
	replicas, err := c.replicasInStep(index)
	switch {
	case err != nil:
		return nil, err
	case c.sentinels == nil && !c.known()[index].clustered:
		return nil, errors.New("a standalone server cannot fail over; name a cluster, or a Sentinel with cache.sentinel")
	case len(replicas) == 0:
		return nil, errors.New("it has no replica that is in step; add one, or use kill-shard")
	default:
		return replicas, nil
	}
}

// Leader describes the shard's primary. It fails if no replica could take over.
func (c *Control) Leader(index int) (control.Leader, error) {
	if _, err := c.successors(index); err != nil {
		return control.Leader{}, err
	}
	s := c.known()[index]
	leader := control.Leader{Address: s.primary().address, Identity: c.identities.at(s.primary().address)}
	if c.sentinels != nil {
		leader.Service = c.sentinels.service
	}
	if c.sentinels != nil && len(s.members) > 2 {
		// Only cachedrill's own undo needs it, and CanFailOver checks for that.
		leader.Priority, _ = c.priority(leader.Address)
	}
	return leader, nil
}

func (c *Control) priority(address string) (string, error) {
	reply, err := c.nodes.do(address, "CONFIG", "GET", "replica-priority")
	if err != nil {
		return "", err
	}
	settings, err := reply.AsStrMap()
	return settings["replica-priority"], err
}

// CanFailOver checks the privileges for FailOver and Reinstate.
func (c *Control) CanFailOver(index int) error {
	replicas, err := c.successors(index)
	if err != nil {
		return err
	}
	s := c.known()[index]
	commands := [][]string{{"CLUSTER", "FAILOVER"}}
	if c.sentinels != nil {
		if err := c.sentinelsPermit(s); err != nil {
			return err
		}
		commands = [][]string{{"REPLICAOF", "NO", "ONE"}, {"CONFIG", "REWRITE"}}
		if len(s.members) > 2 {
			commands = append(commands, []string{"CONFIG", "SET", "replica-priority", firstPriority})
		}
	}
	for _, address := range append(replicas, s.primary().address) {
		if err := c.nodes.permits(address, commands...); err != nil {
			return err
		}
	}
	return c.permits(s.primary().address)
}

func (c *Control) sentinelsPermit(s shard) error {
	// Sentinel has no transactions, but checks the user before it looks for the name.
	if _, err := c.sentinels.ask("FAILOVER", "cachedrill-"+c.run); !says(err, "No such") {
		return err
	}
	if _, err := c.sentinels.failingOver(); err != nil {
		return err
	}
	priority, err := c.priority(s.primary().address)
	if priority == "0" && len(s.members) == 2 {
		return errors.New("the primary has replica-priority 0, so Sentinel would never promote it again; raise that")
	}
	return err
}

// FailOver asks for a replica to take over.
func (c *Control) FailOver(index int) error {
	replicas, err := c.successors(index)
	if err == nil && c.sentinels != nil {
		// Sentinel refuses until it has heard from a replica itself.
		for deadline := time.Now().Add(sentinelCatchUp); ; time.Sleep(reinstateEvery) {
			_, err = c.sentinels.ask("FAILOVER", c.sentinels.service)
			if !says(err, "NOGOODSLAVE") || time.Now().After(deadline) {
				break
			}
		}
	} else if err == nil {
		_, err = c.nodes.do(replicas[0], "CLUSTER", "FAILOVER")
	}
	return err
}

// Reinstate returns once the server is its shard's primary.
func (c *Control) Reinstate(leader control.Leader) error {
	// A role outlasts a restart, and so does the need to give it back.
	c.expect(leader.Address, pin{CacheIdentity: leader.Identity, mayRestart: true})
	var asked time.Time
	advance := func() error { return c.advanceCluster(leader.Address, &asked) }
	if leader.Service != "" {
		if c.sentinels == nil || c.sentinels.service != leader.Service {
			return fmt.Errorf("the cache is not Sentinel's primary %q", leader.Service)
		}
		advance = func() error { return c.advanceSentinel(leader) }
	}
	err := advance()
	for deadline := time.Now().Add(reinstateLimit); errors.As(err, new(waiting)) && time.Now().Before(deadline); err = advance() {
		time.Sleep(reinstateEvery)
	}
	if leader.Priority != "" {
		err = errors.Join(err, c.setPriority(leader.Address, leader.Priority))
	}
	return err
}

// advanceCluster takes the next step towards address being a primary, and returns nil once it is.
func (c *Control) advanceCluster(address string, asked *time.Time) error {
	state, err := c.nodes.info(address)
	switch {
	case err != nil:
		return err
	case state.primary():
		return c.takesWrites(address)
	case !state.inStep():
		return waiting(address + " is not in step with the new primary")
	case time.Since(*asked) > clusterFailoverLimit:
		*asked = time.Now()
		if _, err := c.nodes.do(address, "CLUSTER", "FAILOVER"); err != nil {
			return err
		}
	}
	return waiting(address + " is still a replica")
}

// takesWrites tells a primary from one that is just handing over, which holds writes back.
func (c *Control) takesWrites(address string) error {
	if err := c.refresh(address); err != nil {
		return err
	}
	shards := c.known()
	index := slices.IndexFunc(shards, func(s shard) bool { return s.primary().address == address && len(s.ranges) > 0 })
	if index < 0 {
		return waiting(address + " serves no slots")
	}
	took, err := c.onShard(index, func(address, tag string) error {
		_, err := c.nodes.do(address, "DEL", c.markerKey(tag, probe))
		return err
	})
	if err != nil || took != address {
		return waiting(address + " takes no writes")
	}
	return nil
}

// advanceSentinel takes the next step towards the leader being the one primary, and returns nil once it is.
func (c *Control) advanceSentinel(leader control.Leader) error {
	busy, err := c.sentinels.failingOver()
	if err == nil {
		err = c.refresh()
	}
	if err != nil {
		return err
	}
	if busy {
		return waiting("Sentinel is still failing over")
	}
	s := c.known()[0]
	if !s.has(member{leader.Address, leader.Address}) {
		return fmt.Errorf("%s is not among the servers that Sentinel watches as %q", leader.Address, leader.Service)
	}
	// Nothing is changed, or called done, before the right server has answered.
	state, err := c.nodes.info(leader.Address)
	if err != nil {
		return err
	}
	if err := c.demoteRivals(s); err != nil || s.primary().address == leader.Address {
		return err
	}
	if leader.Priority != "" {
		if err := c.setPriority(leader.Address, firstPriority); err != nil {
			return err
		}
	}
	if !state.inStep() {
		return waiting(leader.Address + " is not in step with the new primary")
	}
	replicas, err := c.sentinels.replicas()
	if err != nil {
		return err
	}
	if leader.Priority != "" && !slices.ContainsFunc(replicas, func(r watched) bool {
		return r.address() == leader.Address && r["slave-priority"] == firstPriority
	}) {
		return waiting("Sentinel does not yet prefer " + leader.Address)
	}
	if _, err := c.sentinels.ask("FAILOVER", leader.Service); err != nil && !says(err, "NOGOODSLAVE") && !says(err, "INPROG") {
		return err
	}
	return waiting("Sentinel has not promoted " + leader.Address)
}

// demoteRivals makes a deposed primary follow the new one, as Sentinel would ten or twenty seconds later.
func (c *Control) demoteRivals(s shard) error {
	infos, _ := c.survey(s.members) // a dead server is Sentinel's to handle
	if !info(infos[s.primary().address]).primary() {
		return waiting(s.primary().address + " does not answer as a primary")
	}
	host, port, _ := net.SplitHostPort(s.primary().address)
	for _, m := range s.members[1:] {
		if info(infos[m.address]).primary() {
			if _, err := c.nodes.do(m.address, "REPLICAOF", host, port); err != nil {
				return err
			}
			c.rewriteConfig(m.address)
		}
	}
	return nil
}

func (c *Control) setPriority(address, priority string) error {
	if now, err := c.priority(address); err != nil || now == priority {
		return err
	}
	if _, err := c.nodes.do(address, "CONFIG", "SET", "replica-priority", priority); err != nil {
		return err
	}
	c.rewriteConfig(address)
	now, err := c.priority(address)
	if err == nil && now != priority {
		err = fmt.Errorf("%s accepted replica-priority %s, but shows %s", address, priority, now)
	}
	return err
}

// rewriteConfig follows Sentinel, which saves a server's settings whenever it changes its role.
func (c *Control) rewriteConfig(address string) {
	_, _ = c.nodes.do(address, "CONFIG", "REWRITE") // a server without a writable file has nothing to correct
}
