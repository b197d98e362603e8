package results

import "time"

// Look is what the layers behind a read route held of one key at one moment. A look
// follows a stale read, except in preflight, where it has no route and a negative time.
type Look struct {
	Key   string        `json:"key"`
	Route string        `json:"route,omitempty"`
	At    time.Duration `json:"at"`
	// Stale is the value that the read returned, which the layers are said to hold as Old.
	Stale   Value `json:"stale"`
	Cache   Layer `json:"cache,omitzero"`
	Primary Layer `json:"primary,omitzero"`
	Replica Layer `json:"replica,omitzero"`
}

// Holding says which of a key's values a layer has. Its content is never recorded.
type Holding string

// What a layer can hold. It is empty if the layer was not seen.
const (
	// HoldsOld is the value of the stale read, and HoldsNew one that was written after it.
	HoldsOld Holding = "old"
	HoldsNew Holding = "new"
	// HoldsOther is an entry or row with neither, such as a tombstone.
	HoldsOther   Holding = "other"
	HoldsNothing Holding = "nothing"
)

// Layer is one layer's part of a Look.
type Layer struct {
	Holds Holding `json:"holds,omitempty"`
	// TTL is how long a cache entry had left. Lasting is set instead if it never expires.
	TTL     time.Duration `json:"ttl,omitempty"`
	Lasting bool          `json:"lasting,omitempty"`
	// Problem says why Holds is empty, for a layer that the profile names.
	Problem string `json:"problem,omitempty"`
}

// Look records a look at the layers. The caller limits their number.
func (r *Recorder) Look(l Look) {
	l.Stale.Text = r.redact(l.Stale.Text)
	for _, layer := range []*Layer{&l.Cache, &l.Primary, &l.Replica} {
		layer.Problem = r.redact(layer.Problem)
	}
	r.add(record{Look: &l})
}

// LooksAt returns the looks that followed reads of a stale value, in order of time.
// A route in front of the database has an entry of its own, so its looks lack the cache.
func (r *Recording) LooksAt(key, route string, stale Value) []Look {
	ownEntry := false
	for _, read := range r.Plan.Reads {
		ownEntry = ownEntry || read.Name == route && read.InFrontOf == "database"
	}
	var looks []Look
	for _, l := range r.Looks {
		if ownEntry {
			l.Cache = (Layer{})
			if l.Primary == (Layer{}) && l.Replica == (Layer{}) {
				continue
			}
		}
		if l.Key == key && l.Route == route && l.Stale == stale {
			looks = append(looks, l)
		}
	}
	return looks
}
