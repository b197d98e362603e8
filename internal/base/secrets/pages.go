package secrets

import (
	"html"
	"regexp"
	"slices"
	"strings"
)

// These are patterns and no parser, since a form may also stand in a script or a JSON string, with its quotes escaped.
var (
	fieldTag   = regexp.MustCompile(`(?i)<(?:input|meta)\b(?:=\s*"[^"]*"|=\s*'[^']*'|[^>])*`)
	fieldName  = regexp.MustCompile(`(?i)\b(?:name|id|type)\s*=\s*\\?["']?([^\s"'>\\]+)`)
	hiddenWord = regexp.MustCompile(`(?i)\bhidden\b`)
	// anyAttribute matches each in turn, so that a value= within the quotes of another is not taken for the field's.
	anyAttribute = regexp.MustCompile(`([^\s=]+\s*=\s*)(\\".*?\\"|"[^"]*"?|'[^']*'?|\S+)`)
	namesValue   = regexp.MustCompile(`(?i)(?:value|content)\s*=`)
)

// replaceValues puts another text in place of each value that the tag has, quotes included.
func replaceValues(tag string, replace func(quoted string) string) string {
	return anyAttribute.ReplaceAllStringFunc(tag, func(attribute string) string {
		parts := anyAttribute.FindStringSubmatch(attribute)
		if !namesValue.MatchString(parts[1]) {
			return attribute
		}
		return parts[1] + replace(parts[2])
	})
}

func maskValues(tag string) string {
	return replaceValues(tag, func(string) string { return `"` + Mask + `"` })
}

// hidesValue reports whether a tag is a hidden input, or is named like a credential.
func hidesValue(tag string) bool {
	return hiddenWord.MatchString(maskValues(tag)) || slices.ContainsFunc(fieldName.FindAllStringSubmatch(tag, -1), func(name []string) bool {
		return NamesCredential(name[1]) || strings.Contains(strings.ToLower(name[1]), "nonce")
	})
}

// MaskFields masks the values of a page's hidden inputs, and of the input and meta tags that are named like credentials.
func MaskFields(page string) string {
	return fieldTag.ReplaceAllStringFunc(page, func(tag string) string {
		if !hidesValue(tag) {
			return tag
		}
		return maskValues(tag)
	})
}

// HiddenValues lists the values that MaskFields masks, as a browser would send them.
func HiddenValues(page string) (values []string) {
	for _, tag := range fieldTag.FindAllString(page, -1) {
		if !hidesValue(tag) {
			continue
		}
		replaceValues(tag, func(quoted string) string {
			value := html.UnescapeString(strings.Trim(strings.TrimSuffix(quoted, "/"), `\"'`))
			if value != "" && value != Mask {
				values = append(values, strings.Clone(value))
			}
			return quoted
		})
	}
	return values
}

// MayBeToken reports whether a value is unlike ordinary text, so that it can be masked wherever it appears.
func MayBeToken(value string) bool {
	return !strings.ContainsAny(value, " \n") && (LooksRandom(value) || len(value) >= shortest && mixesLettersAndDigits(value))
}

// MaskWords masks each of the values, however short and however escaped, wherever it is not part of a longer word or number.
func MaskWords(text string, values []string) string {
	if len(values) == 0 {
		return text
	}
	spans := findEscaped(text, maxEscapings, map[string]int{}, func(text string) (spans []span) {
		for _, value := range values {
			spans = appendWords(spans, text, value)
		}
		return spans
	})
	return replaceSpans(text, spans, func(string) string { return Mask })
}

// appendWords knows a long value by its start, since the text may have been cut within it.
func appendWords(spans []span, text, value string) []span {
	const enough = 64
	start := value[:min(len(value), enough)]
	for from := 0; start != "" && strings.Contains(text[from:], start); {
		from += strings.Index(text[from:], start)
		to := from + len(start)
		for to < len(text) && to-from < len(value) && text[to] == value[to-from] {
			to++
		}
		if len(start) == enough || !joins(text, from) && !joins(text, to) {
			spans = append(spans, span{from, to})
		}
		from = to
	}
	return spans
}

var (
	withinWord   = regexp.MustCompile(`^[A-Za-z0-9]{2}$`)
	withinNumber = regexp.MustCompile(`\d\.\d`)
)

// joins reports whether a place in the text lies within a word, or within a number such as 1.5 or 127.0.0.1.
func joins(text string, at int) bool {
	return withinWord.MatchString(text[max(at-1, 0):min(at+1, len(text))]) || withinNumber.MatchString(text[max(at-2, 0):min(at+2, len(text))])
}
