package httptarget

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

func TestAWrongValueIsQuotedUnlessItMayBePrivate(t *testing.T) {
	env := func(string) (string, error) { return "from-env", nil }
	for _, c := range []struct{ field, expected, seen, wantQuote, wantSeen string }{
		{"currency", "EUR", "USD", "EUR", "USD"},
		{"user", "guest", "someone@shop.example", "guest", ""},
		{"user", "guest", "a8F3kQ92mZx71LpB04nTc5Vw", "guest", ""},
		{"user", "guest", strings.Repeat("long ", 20), "guest", ""},
		{"user", "${env:NAME}", "other", "", ""},
		{"user", "guest", "cleo", "guest", ""},
		{"user", "Dear Cleo Doe", "member", "", "member"},
		{"user", "guest", "member", "guest", "member"},
		{"user", "guest", "Jo Bloggs", "guest", ""},
		{"balance", "0", "1520", "0", ""},
		{"language", "de-DE", "en_GB", "de-DE", "en_GB"},
		{"password", "hunter", "other", "", ""},
	} {
		personas := target.Personas{
			"ben":  {MustSee: []target.Test{{Field: target.Field{JSON: c.field}, Equals: &c.expected}}},
			"cleo": {Private: []string{"Cleo Doe"}, MustSee: []target.Test{{Field: target.Field{JSON: "plan"}, Equals: new("member")}}},
		}
		reply := &target.Message{Body: fmt.Appendf(nil, "{%q: %q}", c.field, c.seen)}
		seen := ""
		wrong := newSearcher(personas, env).wrongValues(reply, results.RuleSet{1})
		if wrong != nil {
			seen = (*wrong)[0]
		}
		quote := personas.Rules(env)[0].Quote
		if quote != c.wantQuote || seen != c.wantSeen {
			t.Errorf("%+v: the rule quotes %q, and %q was seen", c, quote, seen)
		}
	}
}
