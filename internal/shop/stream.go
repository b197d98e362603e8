package shop

import "time"

// StreamRetention is how many of the latest changes a Stream keeps.
const StreamRetention = 100_000

// Position numbers the changes 1, 2, 3 in the order of their commits, with no gaps. Zero is before the first.
type Position int64

// Change is one committed write: the row as it left it.
type Change struct {
	Position Position
	ID       string
	Product
	// Age is the time from its commit on the primary until it was read from the stream.
	Age time.Duration
}

// Stream is the database's outbox: each write adds its Change in its own transaction, so
// neither exists without the other. It has connections of its own, outside the shop's pools.
type Stream interface {
	// Changes returns the oldest changes after a position, in order, without waiting for more.
	// The replica shows a change only once it has the row. Once a position has been
	// returned no lower one appears, and one that is skipped has passed out of retention.
	Changes(from Role, after Position, most int) ([]Change, error)
}
