package model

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
		if !matches(escaped.String(), text) || matches(text, "product:1") && !matches("*"+text, "old:product:1") {
			t.Error("it does not match")
		}
	})
}
