package keyfile

import (
	"encoding/xml"
	"strings"
	"testing"
)

// FuzzSitemap checks that a sitemap which is read gives the addresses that its whole document has.
func FuzzSitemap(f *testing.F) {
	f.Add(`<url><loc> https://a.example/?x=1&amp;y </loc><image><loc>b</loc></image></url><!-- c --><url><loc><![CDATA[/d,e]]></loc></url>`)
	f.Fuzz(func(t *testing.T, pages string) {
		text := `<?xml version="1.0"?><urlset>` + pages + `</urlset>`
		table, err := parse(text, Options{})
		if err != nil {
			if !strings.Contains(err.Error(), "; ") {
				t.Errorf("%v has no remedy", err)
			}
			return
		}
		var document struct {
			Pages []struct {
				Address string `xml:"loc"`
			} `xml:"url"`
		}
		_ = xml.Unmarshal([]byte(text), &document) // what came before a mistake must be there too
		for _, page := range document.Pages {
			address := strings.TrimSpace(page.Address)
			_, found := table.Find([]byte(address))
			if !found && address != "" {
				t.Errorf("%q is missing", address)
			}
		}
	})
}
