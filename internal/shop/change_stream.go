package shop

import (
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

const (
	changeStreamName  = "change-stream"
	replicaStreamName = "replica-stream"
)

// changeStream invalidates every commit a second time, from the primary's outbox.
//
// The application's own invalidation is a second write after the commit: a timeout, a crash
// or a job that bypasses the application loses it, and nothing notices. It stays as the
// fast path. The stream is the guarantee, because it is retried until it lands.
func changeStream(s *server) { s.invalidateFrom(Primary) }

// replicaStream does the same from the replica, which announces a change only once it has it.
// Whatever was refilled from its old row is removed then, and the next fill reads the new one.
// A fill that read the old row and is slow to store it still gets through.
func replicaStream(s *server) { s.invalidateFrom(Replica) }

// invalidateFrom runs one invalidator for the whole shop. It sends what the application would: a delete, or a tombstone.
func (s *server) invalidateFrom(from Role) {
	if s.index == 0 {
		shop, invalidate := s.shop, s.invalidate
		shop.tail(shop.store, from, func(c Change) error { return invalidate(shop.Key(c.ID), c.Product) })
	}
}

// FollowsStream reports whether the shop has an invalidator for its cache.
func (c *Config) FollowsStream() bool {
	return c.Design == fullCopyName || slices.Contains(c.Defences, changeStreamName) || slices.Contains(c.Defences, replicaStreamName)
}

func (c *Config) validateStream() error {
	var problems problem.List
	has := func(defence string) bool { return slices.Contains(c.Defences, defence) }
	problems.Add("change_stream", c.Stream.validate())
	problems.Add("rewind.window", lasting(c.Rewind.Window, maxRewind))
	problems.Add("", c.validateFullCopy())
	if !(c.LoseInvalidations >= 0 && c.LoseInvalidations <= 1) {
		problems.Addf("lose_invalidations", "%g is not a share; write a number from 0 to 1", c.LoseInvalidations)
	}
	if has(rewindName) && !c.FollowsStream() {
		problems.Addf("defences", "rewind has no invalidator to rewind; add %s", changeStreamName)
	}
	if has(changeStreamName) || has(replicaStreamName) {
		switch {
		case c.Design == "write-behind":
			problems.Addf("defences", "under write-behind the cache is ahead of the database, and its stream would undo newer writes; use another design")
		case (c.Design == "write-through" || has("overwrite")) && !has("versioned-fill"):
			problems.Addf("defences", "a change that the stream stores late would replace a newer one; add versioned-fill")
		}
	}
	return problems.Err()
}
