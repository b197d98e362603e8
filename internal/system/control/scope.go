package control

// Scope is what a fault would touch, as preflight found it. It is for showing to the user.
type Scope struct {
	// Servers names each one by its address and its identity.
	Servers []string
	// Keys is a sample of the cache keys that would be lost.
	Keys []string
}
