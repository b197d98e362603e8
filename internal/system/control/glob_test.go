package control

import (
	"strings"
	"testing"
)

func FuzzGlob(f *testing.F) {
	for _, seed := range []string{"product:*", `[^a-c\]]?\*`, "*a*a*a*[", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var escaped strings.Builder
		for _, b := range []byte(text) {
			escaped.Write([]byte{'\\', b})
		}
		if !Matches(escaped.String(), text) || Matches(text, "product:1") && !Matches("*"+text, "old:product:1") {
			t.Error("it does not match")
		}
	})
}
