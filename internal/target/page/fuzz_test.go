package page

import (
	"html"
	"mime"
	"mime/multipart"
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// canBeInAPage is false for a text that no HTML can spell.
func canBeInAPage(text string) bool { return utf8.ValidString(text) && !strings.Contains(text, "\x00") }

// FuzzAFormGivesItsValuesBack has the standard library read what is sent, as a server would.
func FuzzAFormGivesItsValuesBack(f *testing.F) {
	f.Add("a&b=c+d é", "text", true)
	f.Add("\r\n\"</textarea>'\r", "textarea", false)
	f.Fuzz(func(t *testing.T, value, kind string, inParts bool) {
		if !canBeInAPage(value+" "+kind) || slices.Contains(strings.Fields("checkbox radio file submit image reset button"), strings.ToLower(kind)) {
			return
		}
		page := strings.NewReplacer("KIND", html.EscapeString(kind), "VALUE", html.EscapeString(value)).Replace(
			`<form><input name=a type="KIND" value="VALUE"><textarea name=a>` + "\n" + `VALUE</textarea><select name=a><option value='VALUE'>x</select></form>`)
		form := formOf(t, page, "text/html; charset=utf-8")
		body, _ := form.Encode("POST")
		sent, err := url.ParseQuery(string(body))
		if inParts {
			form.encoding = "multipart/form-data"
			body, contentType := form.Encode("POST")
			_, parameters, _ := mime.ParseMediaType(contentType)
			parts, err := multipart.NewReader(strings.NewReader(string(body)), parameters["boundary"]).ReadForm(maxPage)
			if err != nil {
				t.Fatal(err)
			}
			sent = parts.Value
		}
		if err != nil || !slices.Equal(sent["a"], []string{value, value, value}) {
			t.Errorf("it sends %q, %v", sent, err)
		}
	})
}

func FuzzAPageCutShortShowsNoOtherText(f *testing.F) {
	f.Add("1299", uint16(40))
	f.Add(" a &amp;\n<b> é", uint16(45))
	selector, _ := Compile(".price")
	f.Fuzz(func(t *testing.T, text string, cut uint16) {
		if !canBeInAPage(text) {
			return
		}
		whole := `<!doctype html><div><p class=price>` + html.EscapeString(text) + `</p></div>`
		for _, body := range []string{whole, whole[:int(cut)%len(whole)]} {
			got, found := "", false
			p, err := Parse([]byte(body), "text/html; charset=utf-8")
			if err == nil {
				got, found = p.Text(selector, 0)
			}
			if found && got != collapse(text) || !found && body == whole {
				t.Errorf("%q shows %q, %v", body, got, err)
			}
		}
	})
}
