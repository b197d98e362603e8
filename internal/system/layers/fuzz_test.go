package layers

import (
	"testing"

	"github.com/cachedrill/cachedrill/results"
)

func FuzzEntry(f *testing.F) {
	for _, seed := range []string{`{"a":[39.5,"b"]}`, "$1,390.00", "\x1f\x8b\x08"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value := results.NewValue(text)
		_ = containsAny([]string{text}, []results.Value{results.NewValue("39.5"), results.NewValue("b")})
		if contains("-", value) && value.Text != "-" || !contains(text, value) {
			t.Errorf("%q is not found where it is", value)
		}
	})
}
