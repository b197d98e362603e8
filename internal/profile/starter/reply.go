package starter

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/internal/target"
)

// guess is a place that may hold the value.
type guess struct {
	place target.Field
	// name is what a write would call it.
	name   string
	isText bool
	// doubt, if set, is asked in the profile.
	doubt string
}

// Learn fills in what a reply reveals. Only names are taken from it, and none that redact would change.
func (d *Draft) Learn(header http.Header, body []byte, redact func(string) string) {
	reply := target.Raw{Status: http.StatusOK, Header: header, Body: body}
	d.Hit = hitTest(header, redact)
	var guesses []guess
	question := "Which part of the reply does a write change? Put it under value, as json, css, header or regex."
	switch {
	case gjson.ValidBytes(body):
		guesses = d.learnJSON(body, redact)
		question = "Which field of the reply does a write change? None has a likely name. Put its path under value."
	case isPage(reply):
		d.IsPage, guesses = true, d.learnPage(reply)
		question = "Which element of the page does a write change? Put its selector under value. If a script builds the page, drill the API that it calls."
	}
	d.guesses = slices.DeleteFunc(guesses, func(g guess) bool {
		text := textAt(g.place, reply)
		// The key itself is no value: a write to it would make the item another.
		return text == "" || g.isText && d.isID(text) || redact(g.place.String()) != g.place.String()
	})
	d.guesses = append(d.guesses, guess{doubt: question})
	d.takeBestGuess()
}

func (d *Draft) takeBestGuess() {
	d.value, d.Value = d.guesses[0], nil
	if len(d.guesses) > 1 {
		d.Value = &d.guesses[0].place
	}
	d.ask(d.value.doubt)
}

// passOverSharedTexts drops the guesses at a text that other items' pages have too, such as the site's name.
func (d *Draft) passOverSharedTexts(known target.Raw, others []target.Raw) {
	differs := func(other target.Raw) bool { return textAt(*d.Value, other) != textAt(*d.Value, known) }
	for d.IsPage && d.value.isText && len(others) > 0 && !slices.ContainsFunc(others, differs) {
		d.Questions = slices.DeleteFunc(d.Questions, func(q string) bool { return q == d.value.doubt })
		d.guesses = d.guesses[1:]
		d.takeBestGuess()
	}
}

func (d *Draft) isID(text string) bool {
	return strings.EqualFold(strings.ReplaceAll(text, "_", " "), strings.ReplaceAll(d.ID, "_", " "))
}

// textAt reads a place as a run would. It is empty if the reply has nothing there.
func textAt(place target.Field, reply target.Raw) string {
	find, err := place.Finder()
	if err != nil {
		return ""
	}
	text, found := find(reply.Message())
	if !found {
		return ""
	}
	return text
}

// commaLanguage matches the tags of the widespread languages that write 1,5.
var commaLanguage = regexp.MustCompile(`^(?i)(de|fr|es|it|nl|pt|pl|sv|da|fi|nb|no|cs|sk|hu|ro|el|ru|uk|tr|id|vi)\b`)

// printedNumber is the guess for a place whose text is a number as a shop prints it. language settles what the text does not.
func printedNumber(place target.Field, text, language string) (g guess, isNumber bool) {
	withPoint, _, pointErr := forms.ReadPrinted(text, '.')
	withComma, _, commaErr := forms.ReadPrinted(text, ',')
	g = guess{place: place, name: "price"}
	g.place.Decimal = target.Point
	if commaErr == nil && (pointErr != nil || commaLanguage.MatchString(language)) {
		g.place.Decimal = target.Comma
	}
	if cmp.Or(pointErr, commaErr) == nil && withPoint.Cmp(withComma) != 0 {
		g.doubt = "Is the decimal mark right? The price can be read in two ways. Set decimal to point or comma."
	}
	return g, pointErr == nil || commaErr == nil
}

var hitOrMiss = regexp.MustCompile(`(?i)hit|miss|expired`)

// hitTest prefers the cache that is nearest to the client, whose headers no other can have stored.
func hitTest(header http.Header, redact func(string) string) string {
	has := func(name, part string) bool {
		return slices.ContainsFunc(header.Values(name), func(value string) bool { return strings.Contains(strings.ToLower(value), part) })
	}
	switch {
	case has("CF-Cache-Status", "") && !has("CF-Cache-Status", "dynamic"):
		return "cloudflare"
	case has("X-Cache", "cloudfront"):
		return "cloudfront"
	case has("X-Cache", "") && has("X-Served-By", "cache-"):
		return "fastly"
	case has("Cache-Status", ""):
		return "cache-status"
	case has("X-Varnish", ""):
		return "varnish"
	case has("X-Cache-Status", ""):
		return "nginx"
	}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		value := header.Get(name)
		switch {
		case !strings.Contains(strings.ToLower(name), "cache") || !hitOrMiss.MatchString(value) || redact(name) != name:
		case hitOrMiss.FindString(value) == value:
			return "{header: " + yamlText(name) + ", equals: HIT}"
		default:
			return "{header: " + yamlText(name) + `, matches: '(?i)\b(tcp_(mem_)?)?hit\b'}`
		}
	}
	if has("Age", "") {
		return `{header: Age, matches: "^[1-9]"}`
	}
	return ""
}
