package secrets

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// A report may have cut a JWT short, so its start is enough.
	jwtStart      = regexp.MustCompile(`eyJ[\w.-]{8,}`)
	labelledToken = regexp.MustCompile(`(?i)(?:sess(?:ion)?s?(?:_?id)?|\bsid|tokens?|cookies?|secrets?|passw(?:or)?d|api[_-]?keys?|reset|bearer)[:=/_.-]([^\s/?"'\\,;]{8,})`)
)

// KeyHoldsToken reports whether a logged path or cache key has a credential in it, as /reset/TOKEN and session:TOKEN do.
func KeyHoldsToken(key string) bool {
	return jwtStart.MatchString(key) || labelledToken.MatchString(key)
}

// tokensInKeys is KeyHoldsToken for any text that may mention such a key. It leaves what
// is as likely a name, such as /sessions/overview or the folder session-replay-20260301.
func tokensInKeys(text string) (spans []span) {
	for _, at := range jwtStart.FindAllStringIndex(text, -1) {
		spans = append(spans, span{at[0], at[1]})
	}
	for _, at := range labelledToken.FindAllStringSubmatchIndex(text, -1) {
		from, to := at[2], at[3]
		if strings.ContainsAny(text[from-1:from], ":=/") && !plainWords.MatchString(text[from:to]) {
			spans = append(spans, span{from, to})
		}
	}
	return spans
}

var (
	tokenWord    = regexp.MustCompile(`[\w.~+/=-]+`)
	alphanumeric = regexp.MustCompile(`[A-Za-z0-9]{8,}`)
)

// MaskTokens masks each word that may be a token. It is for the complaints of a
// program that handles tokens, and that may print one which nobody has seen yet.
func MaskTokens(text string) string {
	return tokenWord.ReplaceAllStringFunc(InText(text).Masked(), func(word string) string {
		if slices.ContainsFunc(alphanumeric.FindAllString(word, -1), mixesLettersAndDigits) {
			return Mask
		}
		return word
	})
}
