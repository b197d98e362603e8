package fault

// Effect is a set of things that a type of fault does to a system. A diagnosis asks for
// these and not for types by name, so that it can blame a fault that it has never heard of.
type Effect uint

const (
	// RemovesEntriesOnce is over as soon as it is confirmed, however long the step's for is.
	RemovesEntriesOnce Effect = 1 << iota
	// ExpiresEntries makes entries end together, as if by their TTL.
	ExpiresEntries
	// ShrinksCache makes the cache evict entries, or refuse new ones.
	ShrinksCache
	// ReplacesNode takes a cache node away, and another may take over.
	ReplacesNode
	// StallsCache makes reads of the cache wait.
	StallsCache
	// DelaysReplica keeps a database replica behind by the step's lag.
	DelaysReplica
	// StopsReplica keeps a database replica from applying anything.
	StopsReplica
	// DegradesNetwork slows or cuts a path, to the cache or to anything else.
	DegradesNetwork
	// FailsOrigin makes the origin behind an edge answer with errors.
	FailsOrigin
	// MayOverload can set off an overload without costing the cache a hit.
	MayOverload
)

// Has reports whether a type of fault has any of the effects. An unknown type has none.
func Has(faultType string, effects Effect) bool {
	k, _ := kindOf(Step{Type: faultType})
	return k.effects&effects != 0
}
