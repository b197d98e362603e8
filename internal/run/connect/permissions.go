package connect

import (
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/journal"
)

// Permissions is what the user allowed on the command line. A profile cannot grant them to itself.
type Permissions struct {
	// Hosts may be contacted although they are outside loopback.
	Hosts []string
	// Exec lets the profile run commands.
	Exec bool
}

// Check refuses a profile that needs more than was allowed. It makes no lookup or connection.
func (a Permissions) Check(p *profile.Profile) error {
	hosts, err := p.Hosts()
	return a.check(p, hosts, p.Commands(), err)
}

// CheckUndo is Check for what undoing will contact and run.
func (a Permissions) CheckUndo(p *profile.Profile, pending *journal.Pending) error {
	hosts, err := p.Hosts()
	used, commands := map[string]bool{"target": len(pending.Keys) > 0, "database": pending.ReadsDatabase()}, map[string]command.Line{}
	if used["target"] {
		commands = p.Commands()
	}
	for _, fault := range pending.Faults {
		needs, key := fault.Undo.Needs(), "undo of "+fault.Step
		used["cache"], used["database"], used[key] = used["cache"] || needs.Cache, used["database"] || needs.Database, true
		used["target"] = used["target"] || needs.Target
		names, unknown := fault.Undo.Hosts(p.Secrets().Env)
		err = errors.Join(err, problem.Under(key, unknown))
		for _, name := range names {
			hosts = append(hosts, profile.Host{Name: name, Key: key})
		}
		if line, runs := fault.Undo.CommandLine(); runs {
			commands[key] = line
		}
	}
	return a.check(p, slices.DeleteFunc(hosts, func(h profile.Host) bool { return !used[h.Key] }), commands, err)
}

func (a Permissions) check(p *profile.Profile, hosts []profile.Host, commands map[string]command.Line, err error) error {
	var problems problem.List
	problems.Add("", err)
	for _, host := range hosts {
		// A target that is the cache too is refused once.
		repeated := host.Key == "cache" && p.TargetIsCache() && slices.Contains(hosts, profile.Host{Name: host.Name, Key: "target"})
		if !repeated && !a.Allows(host.Name) {
			problems.Addf(p.KeyOf(host), "%s is outside loopback; if you may send load and faults there, add --allow %[1]s", host.Name)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(commands)) {
		if !a.Exec {
			problems.Addf(key, "this would run %s; if you trust it, add --allow-exec", commands[key])
		}
	}
	return p.Locate(problems.Err())
}

// IsLoopback takes only "localhost" and literal addresses for loopback: any other name
// would need a lookup, and could resolve to something else a moment later.
func IsLoopback(host string) bool {
	host = bareHost(host)
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.Unmap().IsLoopback()
}

// Allows reports whether a host may be contacted.
func (a Permissions) Allows(host string) bool {
	return IsLoopback(host) || slices.ContainsFunc(a.Hosts, func(allowed string) bool { return bareHost(allowed) == bareHost(host) })
}

func bareHost(host string) string {
	if withoutPort, _, err := net.SplitHostPort(host); err == nil {
		host = withoutPort
	}
	return strings.TrimSuffix(strings.ToLower(strings.Trim(host, "[] ")), ".")
}
