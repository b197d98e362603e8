package layers

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/digest"
	"github.com/cachedrill/cachedrill/results"
)

// mostUnpacked bounds what a compressed entry may grow to.
const mostUnpacked = 1 << 20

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
	plain, _ := io.ReadAll(io.LimitReader(packed, mostUnpacked)) // what came before any damage is still worth searching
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
