package valkeyctl

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

const (
	// reinstateTimeout covers a full sync, and the ten seconds between Sentinel's polls of a replica.
	reinstateTimeout = 30 * time.Second
	reinstateEvery   = 100 * time.Millisecond
	// clusterFailoverTimeout is when a cluster gives up on a manual failover.
	clusterFailoverTimeout = 5 * time.Second
	sentinelCatchUp        = 3 * time.Second
	firstPriority          = "1"
)

// pendingError says that the old topology is not back yet. It is no failure, so Reinstate tries again.
type pendingError string

func (w pendingError) Error() string { return string(w) }

func (c *Control) failoverCandidates(index int) ([]string, error) {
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
	if _, err := c.failoverCandidates(index); err != nil {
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
	replicas, err := c.failoverCandidates(index)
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
	if _, err := c.sentinels.ask("FAILOVER", "cachedrill-"+c.run); !errorHas(err, "No such") {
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
	replicas, err := c.failoverCandidates(index)
	if err == nil && c.sentinels != nil {
		// Sentinel refuses until it has heard from a replica itself.
		for deadline := time.Now().Add(sentinelCatchUp); ; time.Sleep(reinstateEvery) {
			_, err = c.sentinels.ask("FAILOVER", c.sentinels.service)
			if !errorHas(err, "NOGOODSLAVE") || time.Now().After(deadline) {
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
	for deadline := time.Now().Add(reinstateTimeout); errors.As(err, new(pendingError)) && time.Now().Before(deadline); err = advance() {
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
		return pendingError(address + " is not in step with the new primary")
	case time.Since(*asked) > clusterFailoverTimeout:
		*asked = time.Now()
		if _, err := c.nodes.do(address, "CLUSTER", "FAILOVER"); err != nil {
			return err
		}
	}
	return pendingError(address + " is still a replica")
}

// takesWrites tells a primary from one that is just handing over, which holds writes back.
func (c *Control) takesWrites(address string) error {
	if err := c.refresh(address); err != nil {
		return err
	}
	shards := c.known()
	index := slices.IndexFunc(shards, func(s shard) bool { return s.primary().address == address && len(s.ranges) > 0 })
	if index < 0 {
		return pendingError(address + " serves no slots")
	}
	took, err := c.onShard(index, func(address, tag string) error {
		_, err := c.nodes.do(address, "DEL", c.markerKey(tag, probeMarker))
		return err
	})
	if err != nil || took != address {
		return pendingError(address + " takes no writes")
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
		return pendingError("Sentinel is still failing over")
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
	if err := c.demoteOldPrimaries(s); err != nil || s.primary().address == leader.Address {
		return err
	}
	if leader.Priority != "" {
		if err := c.setPriority(leader.Address, firstPriority); err != nil {
			return err
		}
	}
	if !state.inStep() {
		return pendingError(leader.Address + " is not in step with the new primary")
	}
	replicas, err := c.sentinels.replicas()
	if err != nil {
		return err
	}
	if leader.Priority != "" && !slices.ContainsFunc(replicas, func(r watchedServer) bool {
		return r.address() == leader.Address && r["slave-priority"] == firstPriority
	}) {
		return pendingError("Sentinel does not yet prefer " + leader.Address)
	}
	if _, err := c.sentinels.ask("FAILOVER", leader.Service); err != nil && !errorHas(err, "NOGOODSLAVE") && !errorHas(err, "INPROG") {
		return err
	}
	return pendingError("Sentinel has not promoted " + leader.Address)
}

// demoteOldPrimaries makes a deposed primary follow the new one, as Sentinel would ten or twenty seconds later.
func (c *Control) demoteOldPrimaries(s shard) error {
	infos, _ := c.infoOfAll(s.members) // a dead server is Sentinel's to handle
	if !info(infos[s.primary().address]).primary() {
		return pendingError(s.primary().address + " does not answer as a primary")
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

// sentinels asks one Sentinel for as long as it answers, since they learn of a failover at different times.
type sentinels struct {
	nodes     nodes
	service   string
	addresses []string
	current   atomic.Int64
}

func newSentinels(config driver.Sentinel, first server, secure *tls.Config) *sentinels {
	return &sentinels{
		nodes: nodes{
			server:  server{host: first.host, user: config.User, password: config.Password},
			tls:     secure,
			login:   "cache.sentinel",
			clients: map[string]valkey.Client{},
		},
		service:   config.Primary,
		addresses: append([]string{first.address()}, config.Others...),
	}
}

func (s *sentinels) ask(subcommand, service string) (reply valkey.ValkeyMessage, err error) {
	first := int(s.current.Load())
	for i := range s.addresses {
		at := (first + i) % len(s.addresses)
		reply, err = s.nodes.do(s.addresses[at], "SENTINEL", subcommand, service)
		if _, refused := serverError(err); err == nil || refused {
			s.current.Store(int64(at))
			break
		}
	}
	return reply, err
}

// watchedServer is what Sentinel says of a server.
type watchedServer map[string]string

func (w watchedServer) address() string          { return net.JoinHostPort(w["ip"], w["port"]) }
func (w watchedServer) flagged(flag string) bool { return strings.Contains(w["flags"], flag) }

func (s *sentinels) replicas() ([]watchedServer, error) {
	reply, err := s.ask("REPLICAS", s.service)
	if err != nil {
		return nil, err
	}
	entries, err := reply.ToArray()
	replicas := make([]watchedServer, len(entries))
	for i := range entries {
		replicas[i], err = entries[i].AsStrMap()
		if err != nil {
			break
		}
	}
	return replicas, err
}

func (s *sentinels) primary() (watchedServer, error) {
	reply, err := s.ask("MASTER", s.service)
	if err != nil {
		return nil, err
	}
	return reply.AsStrMap()
}

// servers lists the primary and its replicas, as far as the user may ask for them.
func (s *sentinels) servers() []watchedServer {
	servers, _ := s.replicas()
	if primary, err := s.primary(); err == nil {
		servers = append(servers, primary)
	}
	return servers
}

func (s *sentinels) failingOver() (bool, error) {
	primary, err := s.primary()
	return primary.flagged("failover_in_progress"), err
}

// downAfter is the shortest down-after-milliseconds among the Sentinels that answer, since each has its own.
func (s *sentinels) downAfter() (time.Duration, error) {
	var limits []time.Duration
	var failure error
	for _, address := range s.addresses {
		reply, err := s.nodes.do(address, "SENTINEL", "MASTER", s.service)
		if unreachable(err) {
			failure = err
			continue
		}
		if err != nil {
			return 0, err
		}
		fields, _ := reply.AsStrMap()
		ms := info(fields).number("down-after-milliseconds")
		if ms <= 0 {
			return 0, fmt.Errorf("%s: Sentinel does not give its down-after-milliseconds", address)
		}
		limits = append(limits, time.Duration(ms)*time.Millisecond)
	}
	if len(limits) == 0 {
		return 0, failure
	}
	return slices.Min(limits), nil
}

func (s *sentinels) discover() ([]shard, error) {
	reply, err := s.ask("GET-MASTER-ADDR-BY-NAME", s.service)
	asked := s.addresses[s.current.Load()]
	if errorHas(err, "unknown command") {
		return nil, fmt.Errorf("%s: this is not a Sentinel; give a Sentinel's address, or remove cache.sentinel", asked)
	}
	if err != nil {
		return nil, err
	}
	parts, _ := reply.AsStrSlice()
	if len(parts) != 2 {
		return nil, fmt.Errorf("%s: Sentinel watches no primary called %q; SENTINEL MASTERS lists the names", asked, s.service)
	}
	primary := net.JoinHostPort(parts[0], parts[1])
	found := shard{members: []member{{primary, primary}}, ranges: everySlot}
	replicas, err := s.replicas()
	for _, replica := range replicas {
		if address := replica.address(); address != primary {
			found.members = append(found.members, member{address, address})
		}
	}
	return []shard{found}, err
}
