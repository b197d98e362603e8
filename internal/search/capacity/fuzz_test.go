package capacity

import (
	"slices"
	"strings"
	"testing"
)

func FuzzVariants(f *testing.F) {
	f.Add("shop.ttl=60s,600s", "shop.defences=[],[jitter,single-flight]")
	f.Add(`a="b,\"",'c'',d',{e: "]"}`, `f="\`)
	f.Fuzz(func(t *testing.T, first, second string) {
		variants, err := Variants([]string{first, second})
		if err != nil {
			return
		}
		malformed := func(overrides []string) bool {
			_, value, _ := strings.Cut(overrides[0], "=")
			return len(overrides) != 2 || value == "" || !strings.Contains(first, value)
		}
		if len(variants) == 0 || len(variants) > maxVariants || slices.ContainsFunc(variants, malformed) {
			t.Errorf("they give %q", variants)
		}
	})
}
