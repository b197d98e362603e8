// Package valkeyctl lets faults act on Valkey or Redis: standalone, as a cluster, or behind Sentinel.
package valkeyctl

import (
	"cmp"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
)

const defaultPort = "6379"

// Driver is a driver.Cache and a driver.ReplyTimer.
type Driver struct{}

// Open implements driver.Cache.
func (Driver) Open(config driver.CacheConfig) (driver.CacheClient, error) {
	c, err := Open(config)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Check implements driver.Cache. It also reads the certificates.
func (d Driver) Check(c driver.CacheConfig) error {
	if _, err := d.Hosts(c); err != nil {
		return err
	}
	var problems problem.List
	if s, _ := parseURL(c.URL); c.TLS != nil && !s.tls { // Hosts parsed it
		problems.Addf("tls", "the URL does not ask for TLS; start it with rediss://, or remove this key")
	}
	_, err := c.TLS.Load()
	problems.Add("tls", err)
	if c.Sentinel != nil && c.Sentinel.Primary == "" {
		problems.Addf("sentinel.primary", "the name is empty; give the one in Sentinel's monitor line, such as mymaster")
	}
	return problems.Err()
}

// Hosts implements driver.Cache. It cannot know the nodes that a cluster will announce.
func (Driver) Hosts(c driver.CacheConfig) ([]string, error) {
	s, err := parseURL(c.URL)
	if err != nil {
		return nil, err
	}
	hosts := []string{s.host}
	if c.Sentinel != nil {
		for i, other := range c.Sentinel.Others {
			host, port, err := net.SplitHostPort(other)
			if err != nil || host == "" || !validPort(port) || strings.ContainsAny(host, "@/") {
				return nil, problem.At("sentinel.others."+strconv.Itoa(i), "this is not an address; write host:port")
			}
			hosts = append(hosts, host)
		}
	}
	return hosts, nil
}

func validPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return err == nil && port != 0
}

// server is a parsed URL.
type server struct {
	host, port     string
	user, password string
	database       int
	// databaseGiven is false if the database is 0 only by default.
	databaseGiven bool
	tls           bool
}

func (s server) address() string { return net.JoinHostPort(s.host, s.port) }

// parseURL quotes nothing in its errors: in a malformed URL, any part may be the password.
func parseURL(text string) (server, error) {
	refuse := func(what string) (server, error) {
		return server{}, problem.At("url", "%s; write redis://user:password@host:6379/0, with special characters in the password percent-encoded", what)
	}
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		return refuse("this is not a URL")
	}
	s := server{host: u.Hostname(), port: cmp.Or(u.Port(), defaultPort)}
	switch u.Scheme {
	case "redis", "valkey":
	case "rediss", "valkeys":
		s.tls = true
	default:
		return refuse("the URL does not start with redis://, rediss://, valkey://, valkeys:// or, for memcached, memcached://")
	}
	if s.host == "" || strings.Contains(u.Host, ",") {
		return refuse("the URL must name one host")
	}
	if !validPort(s.port) {
		return refuse("the port is not from 1 to 65535")
	}
	if u.RawQuery != "" || u.Fragment != "" {
		return refuse("the URL takes nothing after ? or #")
	}
	database, err := strconv.ParseUint(cmp.Or(strings.Trim(u.Path, "/"), "0"), 10, 31)
	if err != nil {
		return refuse("the URL's path is not a database number")
	}
	s.database, s.databaseGiven = int(database), strings.Trim(u.Path, "/") != ""
	if password, given := u.User.Password(); given {
		s.user, s.password = u.User.Username(), password
	} else {
		s.password = u.User.Username() // as valkey-cli reads it
	}
	return s, nil
}

// Layout tells a client that sends load where the keys are, and how to reach them.
// It asks on connections of its own, so it never queues behind that load.
type Layout struct{ control *Control }

// Primary is a server, and the slots that it serves as pairs of first and last.
type Primary struct {
	Address   string
	Slots     [][2]int
	Clustered bool
}

// asTarget rewrites a remedy to name the profile's target block.
var asTarget = strings.NewReplacer("cache.url", "target.url", "cache.tls", "target.tls",
	"add sentinel: {primary: NAME} to cache", "give the primary's own address")

// OpenLayout logs in to the server at the config's URL.
func OpenLayout(config driver.CacheConfig) (*Layout, error) {
	if err := (Driver{}).Check(config); err != nil {
		return nil, err
	}
	c, err := Open(config)
	if err != nil {
		return nil, problem.At("url", "%s", asTarget.Replace(strings.TrimPrefix(err.Error(), "url: ")))
	}
	err = c.Reach()
	if err != nil {
		c.disconnect()
		return nil, err
	}
	return &Layout{c}, nil
}

// Address is the host and port of the URL.
func (l *Layout) Address() string { return l.control.nodes.server.address() }

// Proxy reports whether the URL leads to a proxy that passes on only commands with a key.
func (l *Layout) Proxy() bool { return l.control.nodes.front.isProxy() }

// Balancer reports whether the URL leads each connection to one of several servers.
func (l *Layout) Balancer() bool { return l.control.nodes.front.balancer.Load() }

// Primaries returns what was last learnt.
func (l *Layout) Primaries() []Primary {
	var primaries []Primary
	for _, s := range l.control.known() {
		primary := Primary{Address: s.primary().address, Clustered: s.clustered}
		for _, r := range s.ranges {
			primary.Slots = append(primary.Slots, [2]int{r.first, r.last})
		}
		primaries = append(primaries, primary)
	}
	return primaries
}

// Refresh asks a few nodes at once, though not the suspect, and takes the first answer.
func (l *Layout) Refresh(suspect string) error {
	return l.control.refresh(l.control.nodesToAsk(suspect)...)
}

// ClientOption logs in to one node, and neither retries nor follows a redirect.
func (l *Layout) ClientOption(address string) valkey.ClientOption {
	options := l.control.readers.options(address)
	if !l.Proxy() {
		options.ClientSetInfo = nil // the load stands for the application
	}
	return options
}

// Explain makes an error of the node at address safe to show, with a remedy if one is known.
func (l *Layout) Explain(address string, err error) error {
	explained := l.control.nodes.explain(address, err).Error()
	explained = strings.Replace(explained, grantKeys, "; grant the user a key pattern that covers target.key", 1)
	return &nodeError{asTarget.Replace(explained), err}
}

// Close disconnects.
func (l *Layout) Close() { l.control.disconnect() }
