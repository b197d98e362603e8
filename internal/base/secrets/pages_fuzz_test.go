package secrets

import (
	"encoding/json"
	"html"
	"net/url"
	"strings"
	"testing"

	parser "golang.org/x/net/html"
)

const pageToken = "T0KEN"

// hidesToken reports whether a browser would find the token as the value of the tag, and that hidden.
func hidesToken(tag string) bool {
	tokens := parser.NewTokenizer(strings.NewReader(tag))
	tokens.Next()
	first := map[string]string{}
	for _, attribute := range tokens.Token().Attr {
		_, repeated := first[attribute.Key]
		if !repeated {
			first[attribute.Key] = attribute.Val
		}
	}
	return strings.EqualFold(first["type"], "hidden") && strings.Contains(first["value"], pageToken)
}

// FuzzHiddenFields puts any text into a hidden input's other attributes and its value, in each way of quoting.
func FuzzHiddenFields(f *testing.F) {
	f.Add("a > b", "x y", uint8(0))
	f.Add(`value='`, `\`, uint8(1))
	f.Add("a", "/", uint8(2))
	f.Add("value=", "", uint8(0))
	f.Fuzz(func(t *testing.T, other, start string, style uint8) {
		quote := []string{`"`, `'`, ""}[style%3]
		if strings.Contains(other+start, pageToken) || strings.Contains(other+start, quote) && quote != "" || quote == "" && strings.ContainsAny(other+start, "\"'=<>`") {
			return
		}
		tag := "<input title=" + quote + other + quote + " type=hidden value=" + quote + start + pageToken + quote + ">"
		if hidesToken(tag) && strings.Contains(MaskFields(tag), pageToken) {
			t.Errorf("%s is shown as %s", tag, MaskFields(tag))
		}
	})
}

func FuzzEscapedWords(f *testing.F) {
	f.Add(`a&b "c"/é`)
	f.Fuzz(func(t *testing.T, rest string) {
		value := pageToken + strings.ToValidUTF8(rest, "")
		quoted, _ := json.Marshal(value)
		for _, text := range []string{value, url.QueryEscape(value), url.PathEscape(value), html.EscapeString(value), string(quoted)} {
			shown := MaskWords("< "+text+" >", []string{value})
			if strings.HasPrefix(strings.TrimLeft(shown, `< "`), pageToken) {
				t.Errorf("%q is shown as %q", text, shown)
			}
		}
	})
}
