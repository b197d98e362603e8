package secrets

import (
	"strings"
	"testing"
)

func FuzzFind(f *testing.F) {
	for _, seed := range []string{
		"redis://u:p%40ss@cache.example", "host=db password='a b c'", `session="0123456789"; a=b`, "/p?api_key=0123456789",
		`{"q": "login(password: \"a\\\"b\")"}`, "<pwd><![CDATA[a<b]]></pwd>", "curl -u a:${b} -H 'Cookie: sid=1' --token", `token="\`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		all := append(InCommand(strings.Fields(text)), InCommand([]string{text})[0], InText(text), InHeader("Cookie", text), InField("token", text))
		for _, found := range all {
			var keeper Registry
			for _, secret := range found.Typed() {
				keeper.Add(secret)
				shown := keeper.Redact(secret)
				if len(secret) >= shortest && shown != Mask && !strings.Contains(secret, Mask) {
					t.Errorf("%q is shown as %q", secret, shown)
				}
			}
			if (found.Masked() == found.text) != (len(found.Typed()) == 0) {
				t.Errorf("%q has the credentials %q, and is masked as %q", found.text, found.Typed(), found.Masked())
			}
			found.Placeholders()
		}
	})
}
