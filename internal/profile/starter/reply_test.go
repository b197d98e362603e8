package starter

import (
	"net/http"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/target"
)

func TestTheValueIsFoundInPagesAndNestedJSON(t *testing.T) {
	page := func(language, body string) string {
		return `<!DOCTYPE html><html lang="` + language + `"><body class="has-sidebar">` + body + "</body></html>"
	}
	linked := func(data string) string { return `<script type="application/ld+json">` + data + "</script>" }
	const question = " ?"
	for body, want := range map[string]string{
		page("de", linked(`{"@type": "WebSite"}`)+linked(`{"@graph": [{"name": "a"}, {"offers": [{"price": "1234.500"}]}]}`)): "1234.500",
		page("en", linked(`{"offers": {"price": 19.9}}`)+`<b class=price>$5</b>`):                                             "19.9",
		page("de", `<b itemprop=price content="12.50">12,50 €</b>`):                                                           "12.50",
		page("en", `<b itemprop=price>$1,299.00</b>`):                                                                         "1299.00",
		page("en", `<meta property="product:price:amount" content="7.25">`):                                                   "7.25",
		page("en", `<a data-price="30">Buy</a>`):                                                                              "30",
		page("en", `<p class="price-old">9,00 €</p><p class="product-price item-17">1.234,50 €</p>`):                          "1234.50",
		page("de", `<p class=price>1.234 €</p>`):                                                                              "1234" + question,
		page("en", `<div class=mini-cart><b class=price>$0.00</b></div><main><b class=price>$8.00</b></main>`):                "8.00",
		page("en", `<p class=price><del><b class=Price-amount>$9</b></del> <ins><b class=Price-amount>$6</b></ins></p>`):      "6",
		page("en", `<h1>Blog</h1><article><h1>Hello</h1></article>`):                                                          "Hello" + question,
		page("en", `<main><h1>Old town</h1><p>Founded in 1200.</p></main>`):                                                   "Founded in 1200." + question,
		page("en", `<div id=root></div>`):                                                                                     question,

		`{"title": {"rendered": "Hello"}, "_links": {"curies": [{"name": "wp"}]}}`:                      "Hello",
		`{"id": 1, "_links": {"curies": [{"name": "wp"}]}}`:                                             question,
		`{"query": {"pages": {"17": {"title": "Old town", "revisions": [{"*": "Founded in 1200."}]}}}}`: "Founded in 1200.",
		`{"Old_town": {"stock": 3}}`: "3",
		`{"priceCurrency": "EUR", "old_price": 9, "shipping": {"price": 4}, "a": {"b": {"cost": 5}}}`: "5",
		`{"author": {"name": "Anna"}}`: "Anna" + question,
		`{"price": "12,50 €"}`:         "12.50",
		"plain text":                   question,
	} {
		d := Blank()
		d.ID = "Old_town"
		d.Learn(http.Header{}, []byte(body), unredacted)
		got := ""
		if place := load(t, d, asWritten).Target.Reads["item"].Value; place != nil {
			got = textAt(*place, target.Raw{Body: []byte(body)})
		}
		if text, _ := d.Profile(); strings.Contains(string(text), "\n# QUESTION: ") {
			got += question
		}
		if got != want {
			t.Errorf("%s\nhas %q at %v, want %q", body, got, d.Value, want)
		}
	}
}

func TestTheExampleOfAWriteToAPageLoads(t *testing.T) {
	t.Setenv("API_TOKEN", "from-the-environment")
	d := Blank()
	d.Learn(http.Header{"Content-Type": {"text/html"}}, []byte("<b class=price>$5</b>"), unredacted)
	if p := load(t, d, uncommented); len(p.Target.Writes) != 1 {
		t.Errorf("the writes are %v", p.Target.Writes)
	}
}
