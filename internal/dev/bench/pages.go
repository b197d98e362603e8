//go:build linux

package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

const (
	// bodies is how many different ones there are of each kind.
	bodies    = 100
	pageBytes = 57_000
	jsonBytes = 7_000
	// nonce is a server-side include, for which nginx writes 16 random bytes in hex.
	nonce = `<!--# echo var="request_id" -->`
)

// writeBodies makes the files that nginx serves, as NUMBER.KIND.
func writeBodies(dir string) error {
	for n := range bodies {
		a := newAuthor(n)
		page := a.page()
		packed, err := pack(page, "")
		if err != nil {
			return err
		}
		// A comment in gzip's header is outside its checksum, so nginx can vary it without compressing anything.
		varying, err := pack(page, nonce)
		if err != nil {
			return err
		}
		for kind, body := range map[string][]byte{
			"json": a.product(), "html": page, "gz": packed, "nonce.gz": varying,
			"nonce.html": bytes.Replace(page, []byte("<script>"), []byte(`<script nonce="`+nonce+`">`), 1),
		} {
			if err := os.WriteFile(filepath.Join(dir, fmt.Sprint(n, ".", kind)), body, 0o600); err != nil {
				return err
			}
		}
	}
	return nil
}

func pack(page []byte, comment string) ([]byte, error) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	w.Comment = comment
	_, err := w.Write(page)
	err = errors.Join(err, w.Close())
	return packed.Bytes(), err
}

// author makes up a shop's replies. Repeated markup, prose and random ids are mixed so that gzip leaves about a fifth.
type author struct {
	*rand.Rand
	words []string
	rank  *rand.Zipf
}

func newAuthor(seed int) *author {
	a := &author{Rand: rand.New(rand.NewPCG(1, uint64(seed))), words: make([]string, 2000)}
	syllables := strings.Fields("an ber ca de el for ght in ing is la ly ment no on or per pri re ro st ter the tion un ve wa")
	for i := range a.words {
		for range 1 + a.IntN(3) {
			a.words[i] += syllables[a.IntN(len(syllables))]
		}
	}
	a.rank = rand.NewZipf(a.Rand, 1.1, 2, uint64(len(a.words)-1))
	return a
}

func (a *author) text(words int, between string) string {
	chosen := make([]string, words)
	for i := range chosen {
		chosen[i] = a.words[a.rank.Uint64()]
	}
	return strings.Join(chosen, between)
}

// page has its price four fifths of the way down, after those of other products.
func (a *author) page() []byte {
	var p bytes.Buffer
	fmt.Fprintf(&p, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n<title>%s</title>\n", a.text(6, " "))
	for range 10 {
		fmt.Fprintf(&p, "<link rel=\"stylesheet\" href=\"/assets/%s.%016x.css\">\n", a.text(2, "-"), a.Uint64())
	}
	fmt.Fprintf(&p, "<script>window.related = [%s, %s, %s];</script>\n</head>\n<body>\n<nav><ul class=\"menu\">\n", a.variant(), a.variant(), a.variant())
	for p.Len() < pageBytes/5 {
		fmt.Fprintf(&p, "  <li class=\"menu-item\"><a class=\"menu-link\" href=\"/c/%s\">%s</a></li>\n", a.text(2, "-"), a.text(2, " "))
	}
	p.WriteString("</ul></nav>\n<main>\n")
	for p.Len() < pageBytes*4/5 {
		fmt.Fprintf(&p, `<article class="card card-%s" data-sku="%d">
  <a class="card-link" href="/p/%s"><img class="card-image" src="/media/%016x.webp" alt="%s" width="320" height="240" loading="lazy"></a>
  <div class="card-body"><h3 class="card-title">%[5]s</h3><p class="card-text">%s.</p>
    <span class="card-price">%d</span> <button type="button" class="button button-small">Add to basket</button></div>
</article>
`, a.text(1, ""), a.IntN(1e6), a.text(3, "-"), a.Uint64(), a.text(4, " "), a.text(20, " "), a.IntN(1e4))
	}
	p.WriteString("<section class=\"product\"><span class=\"price\">4900</span></section>\n")
	for p.Len() < pageBytes {
		fmt.Fprintf(&p, "<blockquote class=\"review\"><p>%s.</p><cite>%s</cite></blockquote>\n", a.text(40, " "), a.text(2, " "))
	}
	p.WriteString("</main>\n</body>\n</html>\n")
	return p.Bytes()
}

// product has its price and version last.
func (a *author) product() []byte {
	p := fmt.Appendf(nil, `{"name":%q,"description":%q,"variants":[%s`, a.text(4, " "), a.text(100, " "), a.variant())
	for len(p) < jsonBytes-100 {
		p = append(append(p, ','), a.variant()...)
	}
	return append(p, `],"price":4900,"version":7}`...)
}

func (a *author) variant() string {
	return fmt.Sprintf(`{"sku":%d,"name":%q,"price":%d,"in_stock":%t,"image":"/media/%016x.webp","tags":[%q,%q],"size":{"width":%.1f,"height":%.1f}}`,
		a.IntN(1e6), a.text(4, " "), a.IntN(1e4), a.IntN(4) > 0, a.Uint64(), a.text(1, ""), a.text(1, ""), 100*a.Float64(), 100*a.Float64())
}
