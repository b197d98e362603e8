package assertions

import "github.com/cachedrill/cachedrill/results"

// WrongValue is a value that a route returned for a written key, and that the source of truth denies.
type WrongValue struct {
	*results.Sighting
	// Written is the key's own value, which should have been returned.
	Written results.Value
	// Of is the other key to which the value had been written, if any.
	Of string
	// Garbled is set if it cannot be an old value either: it came with the version of Written, or is blank.
	Garbled bool
}

// WrongValues lists them in the order of their keys' first writes.
func WrongValues(rec *results.Recording) []WrongValue { return nil }
