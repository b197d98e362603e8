// Package resource works out from recordings how much of each resource a run used, and which one ran out.
// It is pure. docs/reference/signals.md has the rules.
package resource

// Resource is something that a system can run out of.
type Resource string

// The resources. Unknown is the zero value.
const (
	Unknown Resource = ""
	// Database is a database server's connections or cores.
	Database Resource = "database"
	// Cache is a cache server's processor.
	Cache Resource = "cache"
	// Network is a cache server's bandwidth.
	Network Resource = "network"
	// Servers is the app servers' workers or cores.
	Servers Resource = "servers"
)

// All lists the resources in the order in which reports show them.
func All() []Resource { return []Resource{Database, Cache, Network, Servers} }
