package keyname

import (
	"strings"
	"testing"
)

func TestKeyNamesHideTokens(t *testing.T) {
	for key, want := range map[string][2]string{
		":1:product:7":     {":1:product:*", ":1:product:7"},
		"rq:queue:default": {"rq:queue:*", "rq:queue:default"},
		"cart:1234:items":  {"cart:*", "cart:1234:items"},
		"celery":           {"cel*", "celery"},
		":1:django.contrib.sessions.cachek2j4h5g6f7d8s9a0q1w2e3r4t5y6u7i8": {":1:django.contrib.sessions.*", ":1:django.contrib.sessions.*"},
		"PHPREDIS_SESSION:0f3a9c1d2b4e5f60718293a4b5c6d7e8":                {"PHPREDIS_SESSION:*", "PHPREDIS_SESSION:*"},
		"spring:session:sessions:3f2b8c1e-7a4d-4e9b-9c1f-5d6e7f8a9b0c":     {"spring:session:sessions:*", "spring:session:sessions:*"},
		"0f3a9c1d2b4e5f60718293a4b5c6d7e8":                                 {"*", "*"},
	} {
		if got := [2]string{Shape(key), Showable(key)}; got != want {
			t.Errorf("%q: got %q, want %q", key, got, want)
		}
	}
}

func TestEntryPatternTakesTheKeysTextLiterally(t *testing.T) {
	name := func(id string) (string, error) { return `a*?[b]\:` + id + ":v2", nil }
	pattern := Format(name).Pattern()
	for key, want := range map[string]bool{`a*?[b]\:7:v2`: true, `a*?[b]\:7:cart`: false, `axyb:7:v2`: false} {
		if Matches(pattern, key) != want {
			t.Errorf("%q against %q: want %v", key, pattern, want)
		}
	}
}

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
