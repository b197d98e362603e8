package connect

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/driver/drivers"
	"github.com/cachedrill/cachedrill/internal/profile"
)

// Part is something that a run changes and puts back.
type Part struct {
	// Name is for people. Identity is the same in every profile that reaches the part by the same address.
	Name, Identity string
}

// ChangedParts lists what two runs must not change at once. It makes no lookup or
// connection, and leaves it to preflight to report a bad address.
func ChangedParts(p *profile.Profile) (parts []Part) {
	add := func(name string, identity ...string) {
		part := Part{name, strings.Join(identity, "\n")}
		if !slices.ContainsFunc(parts, func(other Part) bool { return other.Identity == part.Identity }) {
			parts = append(parts, part)
		}
	}
	server := func(address string) string { return serverAt(p, address) }
	for _, w := range p.Workloads {
		if write := p.Target.Writes[w.Write]; !p.Ephemeral() && w.Writes() && write.Restores() {
			add("keys through the route "+w.Write, "keys", server(cmp.Or(write.URL, p.Target.URL)), write.Path)
		}
	}
	caches, _ := p.CacheConfig()
	database, _ := p.DatabaseConfig()
	for _, step := range p.Chaos {
		switch needs := step.Needs(); {
		case step.Observe:
		case needs.Cache && caches != nil:
			for _, cache := range caches {
				add("the cache", "cache", server(cache.URL))
			}
		case needs.Database && database != nil:
			for _, replica := range replicaParts(*database) {
				add(replica.Name, replica.Identity)
			}
		case step.Toxiproxy != "":
			add("the proxy "+step.Proxy, "proxy", server(step.Toxiproxy), step.Proxy)
		case len(step.Undo) > 0 && p.Ephemeral(): // which has no address yet
			add("what step "+step.Name+" acts on", "command", p.Dir(), step.Undo.String())
		case len(step.Undo) > 0:
			add("what step "+step.Name+" acts on", "command", server(p.Target.URL), step.Undo.String())
		}
	}
	return parts
}

// TargetDigest tells one target from another, without giving away an address that is a secret. The shop has none.
func TargetDigest(p *profile.Profile) string {
	if p.Ephemeral() {
		return ""
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(serverAt(p, p.Target.URL))))
}

func serverAt(p *profile.Profile, address string) string {
	address, _ = template.Expand(address, p.Secrets().Env)
	host, port, err := drivers.Server(address)
	if err != nil {
		return address
	}
	return serverIdentity(host, port)
}

func serverIdentity(host, port string) string {
	host = bareHost(host)
	if host == "localhost" {
		host = "127.0.0.1"
	}
	return host + " " + port
}
