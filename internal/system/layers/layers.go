// Package layers finds out which of a key's values the cache and the database hold.
package layers

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/digest"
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

// Any reports whether there is a layer to probe.
func (s Sources) Any() bool { return s.Cache != nil || s.Primary != nil || s.Replica != nil }

// Probe says where a key has the value old, and where one of the newer ones. The cache
// comes first, so that its TTL counts from the moment of the call.
func (s Sources) Probe(id string, old results.Value, newer []results.Value) results.Look {
	q := staleProbe{id, old, newer}
	return results.Look{Key: id, Stale: old, Cache: q.probe(s.Cache), Primary: q.probeDatabase(s.Primary), Replica: q.probeDatabase(s.Replica)}
}

type staleProbe struct {
	id    string
	old   results.Value
	newer []results.Value
}

func (q staleProbe) probe(source Source) results.Layer {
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

// probeDatabase takes a missing row for the value "absent". A missing cache entry says nothing.
func (q staleProbe) probeDatabase(source Source) results.Layer {
	layer, absent := q.probe(source), results.Value{Absent: true}
	switch {
	case layer.Holds != results.HoldsNothing:
	case slices.Contains(q.newer, absent):
		layer.Holds = results.HoldsNew
	case q.old == absent:
		layer.Holds = results.HoldsOld
	}
	return layer
}

// maxUnpacked bounds what a compressed entry may grow to.
const maxUnpacked = 1 << 20

func containsAny(texts []string, values []results.Value) bool {
	return slices.ContainsFunc(texts, func(text string) bool {
		// Of a long value, or of a Valkey target's own entry, only the digest is known.
		return slices.Contains(values, results.Value{Text: string(digest.Append(nil, text))}) || slices.ContainsFunc(leaves(unpacked(text)), func(leaf string) bool {
			return slices.ContainsFunc(values, func(v results.Value) bool { return contains(leaf, v) })
		})
	})
}

func unpacked(text string) string {
	packed, err := gzip.NewReader(strings.NewReader(text))
	if err != nil {
		return text
	}
	plain, _ := io.ReadAll(io.LimitReader(packed, maxUnpacked)) // what came before any damage is still worth searching
	return string(plain)
}

// leaves are the strings and numbers of a JSON text, without its names, or else the text itself.
func leaves(text string) []string {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var document any
	if !json.Valid([]byte(text)) || decoder.Decode(&document) != nil {
		return []string{text}
	}
	return appendLeaves(nil, document)
}

func appendLeaves(all []string, node any) []string {
	switch node := node.(type) {
	case map[string]any:
		for _, child := range node {
			all = appendLeaves(all, child)
		}
	case []any:
		for _, child := range node {
			all = appendLeaves(all, child)
		}
	case string:
		all = append(all, node)
	case json.Number:
		all = append(all, node.String())
	}
	return all
}

var (
	number = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
	// token is a word or a number with all that belongs to it: a sign, decimals, groups of
	// thousands, and the other parts of a date or a UUID.
	token = regexp.MustCompile(`-?\b\d{1,3}(?:,\d{3})+\b(?:\.\d+)?|-?\w+(?:[.-]\w+)*`)
)

// contains reports whether a value stands by itself in text: 39 is in "$39.00", but not in "1390" or "39.5".
func contains(text string, v results.Value) bool {
	switch {
	case v.Absent:
		return false
	case results.NewValue(text) == v:
		return true
	case number.MatchString(v.Text):
		digits, _, _ := strings.Cut(v.Text, ".")
		return strings.Contains(text, digits) && slices.ContainsFunc(token.FindAllString(text, -1), func(word string) bool {
			return strings.HasPrefix(word, digits) && results.NewValue(word) == v
		})
	}
	return v.Text != "" && regexp.MustCompile(`(?:^|\W)`+regexp.QuoteMeta(v.Text)+`(?:$|\W)`).MatchString(text)
}
