package starter

import (
	"bytes"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/andybalholm/cascadia"
	"golang.org/x/net/html"

	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/target/page"
)

// maxPrices bounds the elements that are tried, since a listing may have thousands.
const maxPrices = 20

func isPage(reply target.Raw) bool {
	return strings.Contains(reply.Header.Get("Content-Type"), "html") || strings.HasPrefix(http.DetectContentType(reply.Body), "text/html")
}

// document is a parsed page, for trying many selectors. The zero value has nothing.
type document struct{ *page.Page }

func parsePage(reply target.Raw) document {
	parsed, _ := page.Parse(reply.Body, reply.Header.Get("Content-Type")) // what cannot be read reveals nothing
	return document{parsed}
}

// at is the text of the first element that matches, or else its attribute if one is named.
func (d document) at(css, attr string) (text string) {
	selector, err := page.Compile(css)
	switch {
	case err != nil || d.Page == nil:
	case attr == "":
		text, _ = d.Text(selector, '.')
	default:
		text, _ = d.Attribute(selector, attr)
	}
	return text
}

var (
	// statedPrices are where a page states its price for machines.
	statedPrices = []target.Field{
		{CSS: "[itemprop=price]", Attr: "content"},
		{CSS: "[itemprop=price]"},
		{CSS: "meta[property='product:price:amount']", Attr: "content"},
		{CSS: "meta[property='og:price:amount']", Attr: "content"},
	}
	priceAttributes = []string{"data-price", "data-product-price", "data-price-amount"}
	headings        = []string{"[itemprop=headline]", ".entry-title", ".wp-block-post-title", "article h1", "main h1", "#content h1", "h1"}
	paragraphs      = []string{".mw-parser-output > p", "[itemprop=articleBody] p", ".entry-content p", "article p", "main p", "#content p"}
	// wikiRevision is MediaWiki's, which every edit raises.
	wikiRevision = target.Field{Regex: `"wgRevisionId":(\d+)`}
)

// learnPage returns the guesses at the value, best first.
func (d *Draft) learnPage(reply target.Raw) []guess {
	doc := parsePage(reply)
	if doc.Page == nil {
		return nil
	}
	if textAt(wikiRevision, reply) != "" {
		d.Version = &wikiRevision
	}
	guesses := linkedDataPrices(doc)
	prices := slices.Concat(statedPrices, namedPrices(reply.Body))
	for _, name := range priceAttributes {
		prices = append(prices, target.Field{CSS: "[" + name + "]", Attr: name})
	}
	for _, place := range prices {
		text := doc.at(place.CSS, place.Attr)
		g, isNumber := printedNumber(place, text, doc.at("html", "lang"))
		if place.Attr != "" && plainNumber.MatchString(text) {
			g.place.Decimal, g.doubt = target.Point, "" // it is written for programs, whatever the page's language
		}
		if isNumber {
			guesses = append(guesses, g)
		}
	}
	texts := func(selectors []string, name, what string) {
		for _, css := range selectors {
			if doc.at(css, "") != "" {
				doubt := "Is " + what + " what a write changes? The page shows no price. If not, correct value; a regex beside css picks out a part."
				guesses = append(guesses, guess{place: target.Field{CSS: css}, name: name, isText: true, doubt: doubt})
				return
			}
		}
	}
	texts(headings, "title", "the heading")
	texts(paragraphs, "text", "the first paragraph")
	return guesses
}

// linkedDataPrices looks in the page's JSON-LD, in the shapes that schema.org allows for an offer.
func linkedDataPrices(doc document) (guesses []guess) {
	const css = "script[type='application/ld+json']:contains(offers)"
	data := target.Raw{Body: []byte(doc.at(css, ""))}
	for _, item := range []string{"", "#(offers).", `\@graph.#(offers).`, "mainEntity.", "hasVariant.0."} {
		for _, offer := range []string{"offers.", "offers.0."} {
			for _, price := range []string{"price", "priceSpecification.price", "priceSpecification.0.price", "lowPrice"} {
				path := item + offer + price
				text := textAt(target.Field{JSON: path}, data)
				g, isNumber := printedNumber(target.Field{CSS: css, JSON: path}, text, doc.at("html", "lang"))
				if plainNumber.MatchString(text) {
					g.place.Decimal, g.doubt = target.Point, ""
				}
				if isNumber {
					guesses = append(guesses, g)
				}
			}
		}
	}
	return guesses
}

var (
	priceName = regexp.MustCompile(`(?i)price|preis|prix|precio|prezzo`)
	// elsewhere names a part of a page that is not about its item, or that shows a former price.
	elsewhere = regexp.MustCompile(`(?i)^(nav|aside|footer|del|s|strike|template)$|^[.#](.*[-_])?((mini)?cart|basket|related|recommend\w*|upsells?|cross-?sells?|sidebar|shipping)$`)
	// stableName has no digit, which would tie it to one item or one build.
	stableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z_-]{0,60}$`)
)

// namedPrices finds the elements whose class or id says that they are a price.
func namedPrices(body []byte) (places []target.Field) {
	root, err := html.Parse(bytes.NewReader(body))
	if err != nil {
		return nil
	}
	tried := 0
	for n := range root.Descendants() {
		own := namesOf(n)
		at := slices.IndexFunc(own, priceName.MatchString)
		isFormer := slices.ContainsFunc(own, func(name string) bool { return priceName.MatchString(name) && notThePrice.MatchString(name) })
		if at < 0 || isFormer || isElsewhere(n) || tried == maxPrices {
			continue
		}
		tried++
		if css := selectorFor(root, n, own[at]); css != "" {
			places = append(places, target.Field{CSS: css})
		}
	}
	return places
}

// namesOf lists the simple selectors that match an element: by id, by class, and last by tag.
func namesOf(n *html.Node) (selectors []string) {
	if n.Type != html.ElementNode {
		return nil
	}
	for _, a := range n.Attr {
		sign := map[string]string{"id": "#", "class": "."}[a.Key]
		for name := range strings.FieldsSeq(a.Val) {
			if sign != "" && stableName.MatchString(name) {
				selectors = append(selectors, sign+name)
			}
		}
	}
	return append(selectors, n.Data)
}

func isElsewhere(n *html.Node) bool {
	// The body's classes describe the layout, as in has-sidebar.
	for ; n != nil && n.Data != "body"; n = n.Parent {
		if slices.ContainsFunc(namesOf(n), elsewhere.MatchString) {
			return true
		}
	}
	return false
}

// selectorFor returns a selector whose first match is n: own, if need be within an ancestor. It is empty if there is none.
func selectorFor(root, n *html.Node, own string) string {
	const maxTried = 50
	selectors := []string{own}
	for ancestor := range n.Ancestors() {
		for _, name := range namesOf(ancestor) {
			if name != "div" && name != "span" {
				selectors = append(selectors, name+" "+own)
			}
		}
	}
	for _, css := range selectors[:min(len(selectors), maxTried)] {
		selector, err := cascadia.Parse(css)
		if err == nil && cascadia.Query(root, selector) == n {
			return css
		}
	}
	return ""
}
