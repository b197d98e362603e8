package secrets

import (
	"slices"
	"testing"
)

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"redis://u:p%40ss@cache.example", "host=db password='a b c'", `session="0123456789"; a=b`, "/p?api_key=0123456789"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var keeper Keeper
		keeper.Add(text)
		for _, secret := range slices.Concat(Passwords(text), cookieValues(text), []string{text}) {
			if shown := keeper.Redact(secret); len(secret) >= shortest && shown != Mask {
				t.Errorf("%q is shown as %q", secret, shown)
			}
		}
	})
}
