// Package layers finds out which of a key's values the cache and the database hold.
package layers

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// Content is what a layer has under one id.
type Content struct {
	Found bool
	// Texts are a string, the values of a hash, or a row's first column.
	Texts []string
	// TTL is what a cache entry has left, and negative if it never expires.
	TTL time.Duration
}

// Source reads one layer and changes nothing in it. It returns within a few seconds.
// With an error, the content may still have a TTL.
type Source func(id string) (Content, error)

// Sources are the layers of a system. One is nil if the profile does not name it.
type Sources struct{ Cache, Primary, Replica Source }

// Any reports whether there is a layer to look at.
func (s Sources) Any() bool { return s.Cache != nil || s.Primary != nil || s.Replica != nil }

// Look says where a key has the value old, and where one of the newer ones. The cache
// comes first, so that its TTL counts from the moment of the call.
func (s Sources) Look(id string, old results.Value, newer []results.Value) results.Look {
	q := question{id, old, newer}
	return results.Look{Key: id, Stale: old, Cache: q.ask(s.Cache), Primary: q.askDatabase(s.Primary), Replica: q.askDatabase(s.Replica)}
}

type question struct {
	id    string
	old   results.Value
	newer []results.Value
}

func (q question) ask(source Source) results.Layer {
	if source == nil {
		return results.Layer{}
	}
	content, err := source(q.id)
	layer := results.Layer{TTL: max(content.TTL, 0), Lasting: content.TTL < 0}
	switch {
	case err != nil:
		layer.Problem = err.Error()
	case !content.Found:
		layer.Holds = results.HoldsNothing
	// A written value is unique, while the old one may also be that of another field.
	case containsAny(content.Texts, q.newer):
		layer.Holds = results.HoldsNew
	case containsAny(content.Texts, []results.Value{q.old}):
		layer.Holds = results.HoldsOld
	default:
		layer.Holds = results.HoldsOther
	}
	return layer
}

// askDatabase takes a missing row for the value "absent". A missing cache entry says nothing.
func (q question) askDatabase(source Source) results.Layer {
	layer, absent := q.ask(source), results.Value{Absent: true}
	switch {
	case layer.Holds != results.HoldsNothing:
	case slices.Contains(q.newer, absent):
		layer.Holds = results.HoldsNew
	case q.old == absent:
		layer.Holds = results.HoldsOld
	}
	return layer
}
