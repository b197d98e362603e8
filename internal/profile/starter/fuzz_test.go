package starter

import (
	"net/http"
	"testing"

	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
)

func FuzzDraft(f *testing.F) {
	f.Add("https://u:p@shop.example/v1/products/SKU-042.json?api_key=abc", "Authorization: Bearer abc", `{"data": [{"price": 1, "rev": 2}], "cached": true}`)
	f.Add("${env:URL}/p?id=a%20b", "X-A: 'b' #c", `{"a.b": {"title": "x"}}`)
	f.Fuzz(func(t *testing.T, address, header, body string) {
		d, err := FromRequest(address, []string{header}, "keys.txt")
		if err != nil {
			return
		}
		d.Learn(http.Header{}, []byte(body), unredacted)
		text, err := d.Profile()
		if err == nil {
			_, err = yamldoc.Parse("draft.yaml", text)
		}
		if err != nil {
			t.Errorf("%v in\n%s", err, text)
		}
	})
}
