package secrets

import (
	"strings"
	"testing"
)

func TestEveryFormOfASecretIsMasked(t *testing.T) {
	t.Setenv("TOKEN", "a/b \"c\"\n")
	t.Setenv("URL", "postgres://app:hun%40ter2@db/shop")
	t.Setenv("DSN", "host=db password='open sesame'")
	var k Registry
	for _, name := range []string{"TOKEN", "URL", "DSN"} {
		if _, err := k.Env(name); err != nil {
			t.Fatal(err)
		}
	}
	for _, echo := range []string{`a/b "c"`, `a/b \"c\"`, "a%2Fb+%22c%22", "hun@ter2", "hun%40ter2", "open sesame"} {
		var out strings.Builder
		if _, err := k.Writer(&out).Write([]byte("<" + echo + ">")); err != nil || out.String() != "<"+Mask+">" {
			t.Errorf("%s came out as %s (%v)", echo, out.String(), err)
		}
	}
}

func TestAMissingVariableIsNamed(t *testing.T) {
	t.Setenv("EMPTY", "")
	if _, err := new(Registry).Env("EMPTY"); err == nil || !strings.Contains(err.Error(), "EMPTY is not set") {
		t.Errorf("got %v", err)
	}
}
