package control

import "time"

// Loss says which of a server's keys a fault could take, whatever their names.
type Loss int

// The losses, from the least to the greatest.
const (
	LosesNothing Loss = iota
	// LosesExpiring is the keys with a TTL, in any database of a primary.
	LosesExpiring
	// LosesDatabase is the cache's own database.
	LosesDatabase
	// LosesEverything is every database of a primary and of its replicas.
	LosesEverything
)

// CacheCensus is a cache whose servers may hold other things too, and can say what.
type CacheCensus interface {
	// Census finds the keys that a loss would take on the shards. Those in the cache's own database
	// that match the pattern, and that isEntry accepts if it is set, are entries; an empty pattern matches none. It stops when the time is
	// up, and soon after it has found a key that is no entry.
	Census(shards []int, loss Loss, pattern string, isEntry func(name string) bool, limit time.Duration) (Census, error)
	// OtherDatabase finds a database that has keys which match the pattern, if the cache's URL
	// gives no number and database 0 has none. Otherwise it returns 0. An empty pattern finds any other database with keys.
	OtherDatabase(shards []int, pattern string) (int, error)
}

// Census is what a loss would take.
type Census struct {
	// Entries is a sample of the cache's entries.
	Entries []string
	// Others has all other keys, the largest group first.
	Others []KeyGroup
	// Complete is set if every key was seen.
	Complete bool
	// Seen counts the keys that were looked at, and Took is how long that lasted.
	Seen int64
	Took time.Duration
}

// KeyGroup counts keys whose names begin alike. Whole names are not kept: a session's is often its secret.
type KeyGroup struct {
	Database int
	// Shape is such as session:*.
	Shape string
	Count int64
}
