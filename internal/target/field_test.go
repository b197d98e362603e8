package target

import (
	"net/http"
	"strings"
	"testing"
)

func pageOf(body string) Raw {
	return Raw{Status: 200, Header: http.Header{"Content-Type": {"text/html"}, "Link": {"</p/7>; rel=next"}}, Body: []byte(body)}
}

const nothing = "(nothing)"

func findIn(t *testing.T, raw Raw, f Field) string {
	t.Helper()
	find, err := f.Finder()
	if err != nil {
		t.Fatal(err)
	}
	if text, found := find(raw.Message()); found {
		return text
	}
	return nothing
}

func TestPlacesAreFound(t *testing.T) {
	price := Field{CSS: ".price", Decimal: Comma}
	for _, c := range []struct {
		body  string
		field Field
		want  string
	}{
		{"<h1>\n Blue <b>kettle</b><script>x</script> &amp; lid </h1>", Field{CSS: "h1"}, "Blue kettle & lid"},
		{`<a>no</a><a data-SKU=k7>yes</a>`, Field{CSS: "a", Attr: "data-SKU"}, "k7"},
		{`<input name=price value="12.50">`, Field{CSS: "[name=price]"}, "12.50"},
		{`<select><option>a<option selected value=2>b</select>`, Field{CSS: "select"}, "2"},
		{"<textarea>\nsize = 3\nprice = 12\n</textarea>", Field{CSS: "textarea", Regex: `(?m)^price =(.*)`}, "12"},
		{`<script type="application/ld+json">{"offers":{"price":12.5}}</script>`, Field{CSS: "script", JSON: "offers.price", Scale: new(100.0)}, "1250"},
		{`<template><i class=price>0</i></template><!-- <i class=price>1</i> --><i class=price>2</i>`, price, "2"},
		{`<i class=price>1.234,50&nbsp;€</i>`, price, "1234.50"},
		{`<i class=price>1.234,50 €</i>`, Field{CSS: "i", Decimal: Comma, Scale: new(100.0)}, "123450"},
		{`<i class=price>12<sup>99</sup> €</i>`, price, "12.99"},
		{`<i class=price>12 <sup>99 €</sup></i>`, price, "12.99"},
		{`<i class=price><b>12</b><b>,</b><b>99</b></i>`, price, "12.99"},
		{`<i class=price>12<!-- -->99</i>`, price, "1299"},
		{`<i class=price><b>12</b><b>99</b></i>`, price, nothing},
		{`<i class=price>1,79<sup>9</sup></i>`, price, nothing},
		{`<i class=price>1,79<sup>12</sup></i>`, price, nothing},
		{`<i class=price><del>15</del> <ins>120</ins></i>`, price, nothing},
		{`<i class=price>15<br>120</i>`, price, nothing},
		{`{"p":1.15}`, Field{JSON: "p", Decimal: Comma, Scale: new(100.0)}, "115"},
		{`{"p":"9007199254740993"}`, Field{JSON: "p", Scale: new(0.01)}, "90071992547409.93"},
		{`{"p":"$1,200"}`, Field{JSON: "p", Scale: new(1.0)}, nothing},
		{`{"source":"Costs 1,200 now"}`, Field{JSON: "source", Regex: `Costs (\S+)`, Decimal: Point}, "1200"},
		{``, Field{Header: "Link", Regex: `<(.*)>`}, "/p/7"},
	} {
		if got := findIn(t, pageOf(c.body), c.field); got != c.want {
			t.Errorf("%s in %s: got %q, want %q", &c.field, c.body, got, c.want)
		}
	}
}

func TestAPageIsReadInItsCharacterSet(t *testing.T) {
	for body, contentType := range map[string]string{
		"<p>12 \xa4</p>": "text/html; charset=ISO-8859-15",
		"<meta charset=windows-1251><p>12 \x88</p>":                       "text/html",
		strings.Repeat("<br>", 300) + "<p>12 €</p>":                       "",
		"\xff\xfe<\x00p\x00>\x001\x002\x00 \x00\xac <\x00/\x00p\x00>\x00": "text/html",
	} {
		raw := pageOf(body)
		raw.Header.Set("Content-Type", contentType)
		if got := findIn(t, raw, Field{CSS: "p"}); got != "12 €" {
			t.Errorf("%q: got %q", body, got)
		}
	}
}

func TestAPageThatIsCutShortGivesNoValue(t *testing.T) {
	price := Field{CSS: ".price"}
	const whole = `<!doctype html><html lang=en><head><script>end = "</body>"</script></head><body class=shop><p class=price>1299</p><div>More</div></body></html>`
	for size := range strings.LastIndex(whole, "</body>") {
		if got := findIn(t, pageOf(whole[:size]), price); got != nothing {
			t.Errorf("%s: got %q", whole[:size], got)
		}
	}
	for body, want := range map[string]string{
		whole: "1299", whole + "<!-- cached -->": "1299", `<div class=price>1299</div>`: "1299",
		`<html><body><div><div class=price>1299</div></body>`:           "1299",
		`<!doctype html><html lang=en><p class=price>1299<p>Made small`: "1299",
		`<p class=price>12`: nothing, `<div class=price>12`: nothing, `<p class=price>12<sp`: nothing,
		strings.Repeat("<div>", 600) + whole: nothing,
	} {
		if got := findIn(t, pageOf(body), price); got != want {
			t.Errorf("%.100s: got %q, want %q", body, got, want)
		}
	}
}

func TestABadPlaceNamesItsKey(t *testing.T) {
	for want, f := range map[string]Field{
		`css: "div[" is no CSS selector`: {CSS: "div["},
		"css: the selector has over":     {CSS: strings.Repeat(":not(", 5000)},
		"attr: it needs an element":      {JSON: "a", Attr: "b"},
		"it must say where":              {Decimal: Point},
		"it must say where to look":      {Header: "A", CSS: "b"},
		"scale: 0 is out of range":       {JSON: "a", Scale: new(0.0)},
		"regex: it has 0 groups":         {CSS: "a", Regex: "b"},
	} {
		if err := f.Validate(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTheRemedySaysWhatThePageHas(t *testing.T) {
	const body = `<div id=main><b class="product-price big" data-cents=1250>12,50 €</b><input name=csrf value=s3cret></div>`
	for want, f := range map[string]Field{
		"has are .product-price,":     {CSS: "#main .price"},
		"has are input[name=csrf],":   {CSS: `input[name="csfr"]`},
		`did you mean "data-cents"?`:  {CSS: "b", Attr: "data-cent"},
		`write decimal: comma`:        {CSS: "b", Decimal: Point},
		"but regex does not match it": {CSS: "b", Regex: "(x)"},
		"so use css":                  {JSON: "price"},
	} {
		if got := pageOf(body).Suggest(&f); !strings.Contains(got, want) || strings.Contains(got, "s3cret") {
			t.Errorf("%s: got %q, want %q", &f, got, want)
		}
	}
	if got := pageOf(body[:30]).Suggest(&Field{CSS: "b"}); !strings.Contains(got, "cut short") {
		t.Errorf("got %q", got)
	}
}
