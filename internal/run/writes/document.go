package writes

import (
	"bytes"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/net/html"

	"github.com/cachedrill/cachedrill/internal/base/digest"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/target/page"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// wholeText is the path of the one change that a reply which is no JSON can have.
	wholeText = "its text"
	// maxDepth is how deep a JSON reply is compared field by field. Anything deeper is compared as a whole.
	maxDepth = 64
)

// change is a field that vanished, changed or appeared between two replies.
type change struct {
	// path is in gjson's syntax, or is wholeText.
	path          string
	before, after gjson.Result
	// lost is set if the content is gone, and has not just been replaced.
	lost bool
	// ours is set if the run must have made it, so that a repair overwrites nobody's work.
	ours bool
}

// compareJSON appends the changes from before to after.
func compareJSON(changes []change, at string, before, after gjson.Result, depth int) []change {
	below := func(name string) string { return strings.TrimPrefix(at+"."+name, ".") }
	switch {
	case depth < maxDepth && before.IsObject() && after.IsObject():
		fields := after.Map()
		for name, field := range before.ForEach {
			changes = compareJSON(changes, below(gjson.Escape(name.Str)), field, fields[name.Str], depth+1)
			delete(fields, name.Str)
		}
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			changes = compareJSON(changes, below(gjson.Escape(name)), gjson.Result{}, fields[name], depth+1)
		}
		return changes
	// An array that grew is a history, whose items have all moved.
	case depth < maxDepth && before.IsArray() && after.IsArray() && len(before.Array()) == len(after.Array()):
		items := after.Array()
		for i, item := range before.Array() {
			changes = compareJSON(changes, below(strconv.Itoa(i)), item, items[i], depth+1)
		}
		return changes
	case canonical(before) == canonical(after):
		return changes
	}
	return append(changes, change{path: at, before: before, after: after, lost: isEmpty(after) && !isEmpty(before)})
}

func sameJSON(a, b gjson.Result) bool {
	return len(compareJSON(nil, "", a, b, 0)) == 0
}

// canonical is the same for every spelling of a value. A null field is as good as none.
func canonical(field gjson.Result) string {
	switch field.Type {
	case gjson.Null:
		return "null"
	case gjson.String:
		return `"` + field.Str
	case gjson.Number:
		return results.NewValue(field.Raw).Text
	default:
		return field.Get("@ugly").Raw
	}
}

func isEmpty(field gjson.Result) bool {
	return slices.Contains([]string{"null", `"`, "[]", "{}"}, canonical(field))
}

// isReset reports whether the field went to what a missing number or flag is given. It could as well have been sold out.
func (c change) isReset() bool { return canonical(c.after) == "0" || c.after.Type == gjson.False }

// fingerprint stands for what the field was left with.
func (c change) fingerprint() string {
	if c.path == wholeText {
		return "shorter"
	}
	return string(digest.Append(nil, canonical(c.after)))
}

func textOf(field gjson.Result) string {
	if field.Type == gjson.String {
		return field.Str
	}
	return field.Raw
}

// compareText finds a page or a text that has lost words, apart from those of its value. Which words it has cannot
// be compared: dates, counters and tokens replace each other all the time. noise is how many do so from read to read.
// A few words, such as "You save 20%" or "2 years ago", come and go on any page.
func compareText(before, after document, noise int, ignore []string) []change {
	const manyWords = 10
	count := func(d document) int { return len(wordsOutside(d.body, ignore, notice)) - len(strings.Fields(d.value)) }
	had := count(before)
	lost := had - count(after) - 2*noise
	if lost < manyWords && (lost <= 0 || 4*lost < had) {
		return nil
	}
	text := func(d document) gjson.Result { return gjson.Result{Type: gjson.String, Str: string(d.body)} }
	return []change{{path: wholeText, before: text(before), after: text(after), lost: true}}
}

// notice matches the class or role of an element that says what has just happened, as in "The product was changed".
var notice = regexp.MustCompile(`(?i)(^|[\s_-])(messages?|messagelist|flash(es)?|alerts?|notices?|toasts?)($|[\s_-])`)

// wordsOf returns the words that a visitor would see, apart from the lines that hold a text to ignore.
func wordsOf(body []byte, ignore []string) []string { return wordsOutside(body, ignore, nil) }

// wordsOutside also leaves out the elements whose class or role matches, if skipped is set.
func wordsOutside(body []byte, ignore []string, skipped *regexp.Regexp) (words []string) {
	tokens, hiddenIn, depth := html.NewTokenizer(bytes.NewReader(body)), "", 0
	hides := func(a html.Attribute) bool {
		return (a.Key == "class" || a.Key == "role") && skipped.MatchString(a.Val)
	}
	for kind := page.NextToken(tokens); kind != html.ErrorToken; kind = page.NextToken(tokens) {
		switch token := tokens.Token(); {
		case depth > 0 && kind == html.StartTagToken && token.Data == hiddenIn:
			depth++
		case depth > 0 && kind == html.EndTagToken && token.Data == hiddenIn:
			depth--
		case depth > 0:
		case kind == html.StartTagToken:
			// Only an element that must have an end tag can be skipped up to that.
			closes := slices.Contains([]string{"div", "ul", "ol", "span", "section", "aside"}, token.Data)
			if token.Data == "script" || token.Data == "style" || skipped != nil && closes && slices.ContainsFunc(token.Attr, hides) {
				hiddenIn, depth = token.Data, 1
			}
		case kind == html.TextToken:
			for line := range strings.Lines(token.Data) {
				if !slices.ContainsFunc(ignore, func(text string) bool { return strings.Contains(line, text) }) {
					words = append(words, strings.Fields(line)...)
				}
			}
		}
	}
	return words
}

// wordsThatDiffer is 0 for JSON, whose fields are told apart by name.
func wordsThatDiffer(first, second []byte) int {
	if isJSON(first) {
		return 0
	}
	counts := map[string]int{}
	for _, word := range wordsOutside(first, nil, notice) {
		counts[word]++
	}
	for _, word := range wordsOutside(second, nil, notice) {
		counts[word]--
	}
	var gone, come int
	for _, count := range counts {
		gone, come = gone+max(count, 0), come+max(-count, 0)
	}
	return max(gone, come)
}

func isJSON(body []byte) bool {
	return gjson.ValidBytes(body) && gjson.ParseBytes(body).Type == gjson.JSON
}

// isIgnored matches a pattern against any run of a path's steps, so that meta covers data.meta.etag.
func isIgnored(field string, patterns []string) bool {
	steps := strings.Split(strings.ReplaceAll(field, `\`, ""), ".")
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		wanted := strings.Split(target.JSONPath(pattern), ".")
		for from := 0; from+len(wanted) <= len(steps); from++ {
			if slices.EqualFunc(wanted, steps[from:from+len(wanted)], matchesStep) {
				return true
			}
		}
		return false
	})
}

func matchesStep(pattern, step string) bool {
	matches, _ := path.Match(pattern, step) // a malformed pattern can still be the step itself
	return matches || pattern == step
}

// isToday reports whether the field holds a date or a Unix time within two days of today, which covers every time zone.
// Such a field is the system's own even if it is too coarse to change again at the restore.
func isToday(field gjson.Result, today time.Time) bool {
	text := textOf(field)
	moment, err := time.Parse(time.DateOnly, text[:min(len(text), len(time.DateOnly))])
	if seconds, notNumber := strconv.ParseFloat(text, 64); notNumber == nil {
		if seconds > 1e11 {
			seconds /= 1000
		}
		moment, err = time.Unix(int64(min(seconds, 1e11)), 0), nil
	}
	return err == nil && !today.IsZero() && today.Sub(moment).Abs() < 48*time.Hour
}
