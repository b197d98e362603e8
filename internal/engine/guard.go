package engine

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/problem"
	"github.com/cachedrill/cachedrill/profiles"
)

// Permissions is what the user allowed on the command line. A profile cannot grant them to itself.
type Permissions struct {
	// Hosts may be contacted although they are outside loopback.
	Hosts []string
}

// Check refuses a profile that needs more than was allowed. It makes no lookup or connection.
func (a Permissions) Check(p *profiles.Profile) error {
	hosts, err := p.Hosts()
	var problems problem.List
	problems.Add("", err)
	for _, host := range hosts {
		if !a.allows(host.Name) {
			problems.Addf(host.Key, "%s is outside loopback; if you may send load and faults there, add --allow %[1]s", host.Name)
		}
	}
	return p.Locate(problems.Err())
}

// allows takes only "localhost" and literal addresses for loopback: any other name
// would need a lookup, and could resolve to something else a moment later.
func (a Permissions) allows(host string) bool {
	host = bareHost(host)
	if address, err := netip.ParseAddr(host); host == "localhost" || err == nil && address.Unmap().IsLoopback() {
		return true
	}
	return slices.ContainsFunc(a.Hosts, func(allowed string) bool { return bareHost(allowed) == host })
}

func bareHost(host string) string {
	if withoutPort, _, err := net.SplitHostPort(host); err == nil {
		host = withoutPort
	}
	return strings.TrimSuffix(strings.ToLower(strings.Trim(host, "[] ")), ".")
}
