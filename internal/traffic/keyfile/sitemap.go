package keyfile

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"regexp"
)

var sitemapRoot = regexp.MustCompile(`^\s*(?s:<\?.*?\?>\s*|<!--.*?-->\s*)*<(?:\w+:)?(urlset|sitemapindex)[\s>]`)

// readSitemap takes the address of each page as an id. Those of its images and translations lie deeper, and are left out.
func readSitemap(name source, text io.Reader, options Options) (*Table, error) {
	if options != (Options{}) {
		return nil, name.errorf(0, "this is a sitemap, which has no columns; keep only file in keys")
	}
	b := newBuilder(name, layout{columns: []string{"id"}, weight: -1}, Options{Verbatim: true})
	decoder := xml.NewDecoder(text)
	// Sitemaps must be UTF-8, and UTF-16 has been converted already.
	decoder.CharsetReader = func(_ string, converted io.Reader) (io.Reader, error) { return converted, nil }
	for {
		token, err := decoder.Token()
		line, _ := decoder.InputPos()
		var page struct {
			Address []byte `xml:"loc"`
		}
		start, _ := token.(xml.StartElement)
		switch start.Name.Local {
		case "sitemapindex":
			return nil, name.errorf(line, "this is an index of sitemaps; download one of those that it lists, and name that")
		case "url":
			err = decoder.DecodeElement(&page, &start)
		}
		switch {
		case errors.Is(err, io.EOF) && len(b.table.rows) == 0:
			return nil, name.noKeys()
		case errors.Is(err, io.EOF):
			return b.finish()
		case err != nil:
			return nil, name.errorf(line, "the sitemap cannot be read (%v); download it again", err)
		case start.Name.Local == "url":
			err = b.add(record{line: line, cells: [][]byte{bytes.TrimSpace(page.Address)}})
		}
		if err != nil {
			return nil, err
		}
	}
}
