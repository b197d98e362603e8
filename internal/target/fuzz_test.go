package target

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func FuzzShortcut(f *testing.F) {
	f.Add(`(?i)(\d+) items`, "<p>12 ITEMS, 3 items")
	f.Add(`\bTotal: (\S+)$`, "SubTotal: 1 Total: é")
	f.Add(`(?m)^a*(b|)<c>`, "\xc3\naab<c>")
	f.Fuzz(func(t *testing.T, expression, text string) {
		pattern, err := regexp.Compile(expression)
		if err != nil {
			return
		}
		s := newShortcut(pattern)
		if s == nil {
			return
		}
		got, want := s.match(pattern, text), pattern.FindStringSubmatchIndex(text)
		if len(got) != len(want) || want != nil && !slices.Equal(got[1:], want[1:]) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func FuzzWholeJSON(f *testing.F) {
	f.Add(`{"price":1,"a":[{"b":"}\"\\"}]}`, uint16(29))
	f.Add(`[[1],[2]]`, uint16(4))
	f.Fuzz(func(t *testing.T, text string, cut uint16) {
		text = strings.TrimSpace(text)
		whole := isWholeJSON([]byte(text))
		if !json.Valid([]byte(text)) || text[0] != '{' && text[0] != '[' {
			return
		}
		start := text[:int(cut)%len(text)]
		if !whole || isClosed([]byte(start)) {
			t.Errorf("it is whole: %t; and %q is closed: %t", whole, start, isClosed([]byte(start)))
		}
	})
}

// FuzzBodyTable reads bodies in any order through a table that is too small for them.
func FuzzBodyTable(f *testing.F) {
	f.Add("a a a b a b b c d e f g h i j a a", uint16(200))
	f.Fuzz(func(t *testing.T, words string, maxBytes uint16) {
		r := newBodyReader(bodyWays, int64(maxBytes))
		for word := range strings.FieldsSeq(words) {
			r.read(t, word)
		}
		if r.table.held.Load() > int64(maxBytes) {
			t.Errorf("it holds %d bytes", r.table.held.Load())
		}
	})
}
