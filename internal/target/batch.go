package target

import "time"

// Batcher is a Target whose servers take many reads in one round trip.
type Batcher interface {
	Target
	// Sharded reports whether there can be more than one node.
	Sharded() bool
	// NodeOf numbers the server that the request goes to. Numbers are small, and keep their meaning.
	NodeOf(request *Request) int
	// DoBatch sends a workload's reads to one node together, and waits for their ends or their timeout.
	DoBatch(node int, batch []Exchange)
}

// Exchange is one read of a batch.
type Exchange struct {
	Request *Request
	Reply   *Reply
	// Early is how long before the batch's last read this one ended.
	Early time.Duration
}

// Snapshotter is a Target whose keys have more to them than the value that a read shows.
type Snapshotter interface {
	// Snapshot reads a key into reply. If that is answered, original is the Value of the write that Restores the key.
	Snapshot(request *Request, reply *Reply) (original string)
	// Restored reports whether a later snapshot shows the key as original had it.
	Restored(original, snapshot string) bool
}

// Fail sorts a transport error into the target's failures and the generator's own.
func (r *Reply) Fail(err error) { r.fail(err, time.Time{}) }
