package keyfile

import (
	"strings"
	"testing"
)

func TestListsLoseNoKey(t *testing.T) {
	const sitemap = `<?xml version="1.0" encoding="UTF-8"?>
<!-- generated --><urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:image="i">
<url><loc> https://a.example/?x=1&amp;y=2 </loc><image:image><image:loc>https://a.example/i.png</image:loc></image:image></url>
<url><loc><![CDATA[https://a.example/b,c]]></loc></url>
</urlset>`
	headed := Options{Header: new(true)}
	for _, c := range []struct {
		text    string
		options Options
		want    string
	}{
		{"town\nOslo\nLa Paz\nLima\nBern\n", headed, "Oslo|La Paz|Lima|Bern"},
		{"code\nAB\nC1\nC2\nC3\n", headed, "AB|C1|C2|C3"},
		{"id\nOslo\nLa Paz\nLima\nBern\n", Options{}, "Oslo|La Paz|Lima|Bern"},
		{"Best sellers\n\ncode\n1\n2\n3\n", headed, "1|2|3"},
		{"Where we sell\n\ntown\nOslo\nLima\n", headed, `f.csv:3: the heading may be "Where we sell", or "town"`},
		{"Where we sell\n\ntown\nOslo\nLima\n", Options{Column: "town"}, "Oslo|Lima"},
		{"/\n/about\n/p/1\n/p/2\n", Options{}, "/|/about|/p/1|/p/2"},
		{"/a?ids=1,2\n/b;v=1\n/c\n/d?e=1,2\n\"/f,g\"\n", Options{}, "/a?ids=1,2|/b;v=1|/c|/d?e=1,2|/f,g"},
		{"URL\nhttps://a.example/%C3%A9\n", Options{}, "https://a.example/%C3%A9"},
		{"Page\n/a\n/b\n", Options{}, `"Page" is unlike the ids`},
		{"url,views\n/a,1\n/b,3\n", Options{Weight: "views"}, "/b=75|/a=25"},
		{"/a,1\n/b,3\n", Options{}, "which of the columns"},
		{sitemap, Options{}, "https://a.example/?x=1&y=2|https://a.example/b,c"},
		{sitemap[:len(sitemap)-20], Options{}, "f.csv:4: the sitemap cannot be read"},
		{"<sitemapindex><sitemap/></sitemapindex>", Options{}, "an index of sitemaps"},
	} {
		table, err := parse(c.text, c.options)
		if err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: %v", c.text, err)
		} else if err == nil && listed(table) != c.want {
			t.Errorf("%q: got %s, want %s", c.text, listed(table), c.want)
		}
	}
}
