package valkeyctl

import (
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/driver"
)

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
		if _, refused := refusal(err); err == nil || refused {
			s.current.Store(int64(at))
			break
		}
	}
	return reply, err
}

// watched is what Sentinel says of a server.
type watched map[string]string

func (w watched) address() string          { return net.JoinHostPort(w["ip"], w["port"]) }
func (w watched) flagged(flag string) bool { return strings.Contains(w["flags"], flag) }

func (s *sentinels) replicas() ([]watched, error) {
	reply, err := s.ask("REPLICAS", s.service)
	if err != nil {
		return nil, err
	}
	entries, err := reply.ToArray()
	replicas := make([]watched, len(entries))
	for i := range entries {
		replicas[i], err = entries[i].AsStrMap()
		if err != nil {
			break
		}
	}
	return replicas, err
}

func (s *sentinels) primary() (watched, error) {
	reply, err := s.ask("MASTER", s.service)
	if err != nil {
		return nil, err
	}
	return reply.AsStrMap()
}

// servers lists the primary and its replicas, as far as the user may ask for them.
func (s *sentinels) servers() []watched {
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
	if says(err, "unknown command") {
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
