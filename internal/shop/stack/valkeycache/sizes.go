package valkeycache

import (
	"strings"

	"github.com/cachedrill/cachedrill/internal/shop"
)

// sizes has the size of each entry that the profile gives one, by the first word of its keys.
type sizes map[string]int

func sizesOf(entries []shop.PageEntry) sizes {
	all := sizes{}
	for _, e := range entries {
		if e.Size > 0 {
			word, _, _ := strings.Cut(e.KeyForm().Prefix, ":")
			all[word] = int(e.Size)
		}
	}
	return all
}

func (s sizes) of(key string) int {
	word, rest, _ := strings.Cut(key, ":")
	// Under key-per-version, a version such as v7 comes first.
	if word != "v" && strings.TrimRight(word, "0123456789") == "v" {
		word, _, _ = strings.Cut(rest, ":")
	}
	return s[word]
}

// encode pads a copy to its entry's size, so that it takes that much memory and that much of the network.
// The padding comes last, where decode never has to read it. A size too small for the JSON is exceeded.
func (s sizes) encode(key string, e shop.Entry) string {
	const opening, closing = `,"body":"`, `"}`
	text := encode(e)
	if len(s) == 0 || e.Kind != shop.Copy || !e.Exists() {
		return text
	}
	open := strings.TrimSuffix(text, "}")
	padding := s.of(key) - len(open) - len(opening) - len(closing)
	if padding < 0 {
		return text
	}
	return open + opening + strings.Repeat("x", padding) + closing
}
