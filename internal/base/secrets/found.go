package secrets

import (
	"regexp"
	"slices"
	"strings"
)

// placeholderFill stands for each byte of a ${placeholder} during a search, so that its colon and braces are not taken for syntax.
const placeholderFill = "\x01"

var placeholder = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}`)

type span struct{ from, to int }

// credentialSpan is where a text has room for a credential. A value shorter than least is not taken for one.
type credentialSpan struct {
	span
	least int
}

// Found is a text with the places of its credentials. The text may hold ${placeholders}, which are never masked.
type Found struct {
	text string
	// bare is text with holes for its placeholders.
	bare   string
	places []credentialSpan
}

func newFound(text string) Found {
	bare := placeholder.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$${" {
			return match
		}
		return strings.Repeat(placeholderFill, len(match))
	})
	return Found{text: text, bare: bare}
}

func (f *Found) add(from, to, least int) {
	if from < to {
		f.places = append(f.places, credentialSpan{span{from, to}, least})
	}
}

// Typed returns the credentials that are written out in the text.
func (f Found) Typed() []string {
	var typed []string
	for _, s := range f.typedSpans() {
		typed = append(typed, f.text[s.from:s.to])
	}
	return typed
}

// Masked returns the text with Mask for each credential that is written out.
func (f Found) Masked() string { return f.Replace(func(string) string { return Mask }) }

// Replace returns the text with what the function gives for each credential that is written out.
func (f Found) Replace(with func(credential string) string) string {
	return replaceSpans(f.text, f.typedSpans(), with)
}

// Placeholders names those that stand in a credential's place, as session does in "Bearer ${session}".
func (f Found) Placeholders() []string {
	var names []string
	for _, p := range f.places {
		for _, match := range placeholder.FindAllString(f.text[p.from:p.to], -1) {
			if match != "$${" {
				names = append(names, strings.TrimSpace(match[2:len(match)-1]))
			}
		}
	}
	return names
}

var (
	betweenHoles = regexp.MustCompile(`[^\x01]+`)
	plainWords   = regexp.MustCompile(`^[a-z_-]{0,15}$|=$`)
)

func (f Found) typedSpans() []span {
	var spans []span
	for _, p := range f.places {
		value := f.bare[p.from:p.to]
		if !strings.Contains(value, placeholderFill) {
			if len(value) >= p.least && !isSetting(value) && value != Mask {
				spans = append(spans, p.span)
			}
			continue
		}
		// Text beside a placeholder is often only a label, as in user-${id} or token=${env:TOKEN}.
		for _, at := range betweenHoles.FindAllStringIndex(value, -1) {
			beside := value[at[0]:at[1]]
			part := strings.Trim(beside, ` .,:;"'-_/`)
			if len(part) >= minSessionIDLength && !plainWords.MatchString(part) && part != Mask {
				from := p.from + at[0] + strings.Index(beside, part)
				spans = append(spans, span{from, from + len(part)})
			}
		}
	}
	return spans
}

// replaceSpans joins spans that overlap, so that neither of two secrets is left half visible.
func replaceSpans(text string, spans []span, with func(string) string) string {
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, func(a, b span) int { return a.from - b.from })
	var out strings.Builder
	copied := 0
	for i := 0; i < len(spans); {
		from, to := spans[i].from, spans[i].to
		for i++; i < len(spans) && spans[i].from < to; i++ {
			to = max(to, spans[i].to)
		}
		out.WriteString(text[copied:from])
		out.WriteString(with(text[from:to]))
		copied = to
	}
	out.WriteString(text[copied:])
	return out.String()
}
