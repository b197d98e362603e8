package report

import "github.com/cachedrill/cachedrill/results"

// TimeSpan writes a span as the verdict does: "7.03–13s". It is empty for nil.
func TimeSpan(span *results.Span) string { return timeSpan(span) }

// LayerWords says what the named layer held: "cache has the OLD value, with no TTL".
func LayerWords(name string, layer results.Layer) string { return layerWords(name, layer) }
