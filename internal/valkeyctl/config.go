// Package valkeyctl lets faults act on a standalone or clustered Valkey or Redis.
package valkeyctl

import (
	"cmp"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/problem"
)

// Config is a profile's cache block.
type Config struct {
	URL string `yaml:"url" required:"true" doc:"The Valkey or Redis server, or any node of its cluster: redis://user:password@host:6379/0, or rediss:// for TLS."`
	Key string `yaml:"key" doc:"A key's name in the cache, such as product:{${id}}. Needed by shard_of."`
}

// Hosts lists the hosts that Open contacts first, without ports. It makes no
// lookup or connection, so it cannot know the nodes that a cluster will announce.
func (c Config) Hosts() ([]string, error) {
	s, err := parseURL(c.URL)
	if err != nil {
		return nil, err
	}
	return []string{s.host}, nil
}

// server is a parsed URL.
type server struct {
	host, port     string
	user, password string
	database       int
	tls            bool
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
	s := server{host: u.Hostname(), port: cmp.Or(u.Port(), "6379")}
	switch u.Scheme {
	case "redis", "valkey":
	case "rediss", "valkeys":
		s.tls = true
	default:
		return refuse("the URL does not start with redis://, rediss://, valkey:// or valkeys://")
	}
	if s.host == "" || strings.Contains(u.Host, ",") {
		return refuse("the URL must name one host")
	}
	if port, err := strconv.ParseUint(s.port, 10, 16); err != nil || port == 0 {
		return refuse("the port is not from 1 to 65535")
	}
	if u.RawQuery != "" || u.Fragment != "" {
		return refuse("the URL takes nothing after ? or #")
	}
	database, err := strconv.ParseUint(cmp.Or(strings.Trim(u.Path, "/"), "0"), 10, 31)
	if err != nil {
		return refuse("the URL's path is not a database number")
	}
	s.database = int(database)
	if password, given := u.User.Password(); given {
		s.user, s.password = u.User.Username(), password
	} else {
		s.password = u.User.Username() // as valkey-cli reads it
	}
	return s, nil
}
