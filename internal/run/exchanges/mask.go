package exchanges

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/target"
)

// masker takes the secrets out of requests and replies. Beyond those that the profile knows, a
// reply may hand out new ones, such as a cookie or a form's token, and those are told by their place or shape.
type masker struct {
	redact func(string) string
	// carried has the credentials that the requests and replies carry, since a body may echo them.
	carried secrets.Registry
}

func newMasker(redact func(string) string, transcripts ...target.Transcript) *masker {
	m := &masker{redact: redact}
	note := func(found secrets.Found) {
		for _, secret := range found.Typed() {
			m.carried.Add(secret)
		}
	}
	for _, t := range transcripts {
		note(secrets.InText(t.Sent.Path))
		note(secrets.InText(string(t.Sent.Body)))
		for line := range strings.Lines(t.Sent.Headers) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
			note(secrets.InHeader(name, value))
		}
		for _, line := range t.Got.Header.Values("Set-Cookie") {
			cookie, _, _ := strings.Cut(line, ";")
			note(secrets.InHeader("Cookie", cookie))
		}
	}
	return m
}

// known masks the secrets that are known by their value.
func (m *masker) known(text string) string { return m.carried.Redact(m.redact(text)) }

// address leaves words that look random, as many ids do.
func (m *masker) address(text string) string { return secrets.InText(m.known(text)).Masked() }

var (
	longWord    = regexp.MustCompile(`[\w+-]{20,}`)
	letterRun   = regexp.MustCompile(`[A-Za-z0-9]{8,}`)
	fieldTag    = regexp.MustCompile(`(?i)<(?:input|meta)\b[^>]*`)
	fieldName   = regexp.MustCompile(`(?i)\b(?:name|id|type)\s*=\s*["']?([^\s"'>]+)`)
	fieldValue  = regexp.MustCompile(`(?i)\b((?:value|content)\s*=\s*)(?:"[^"]*"?|'[^']*'?|\S+)`)
	cookieValue = regexp.MustCompile(`=[^;]+`)
)

// text masks a body, or a header that has no rule of its own.
func (m *masker) text(text string) string {
	text = fieldTag.ReplaceAllStringFunc(m.address(text), func(tag string) string {
		for _, name := range fieldName.FindAllStringSubmatch(tag, -1) {
			if secrets.NamesCredential(name[1]) || strings.Contains(strings.ToLower(name[1]), "nonce") {
				return fieldValue.ReplaceAllString(tag, `$1"`+secrets.Mask+`"`)
			}
		}
		return tag
	})
	return longWord.ReplaceAllStringFunc(text, func(word string) string {
		for _, run := range letterRun.FindAllString(word, -1) {
			// The name of an exception is long and of mixed case too, but has no digits.
			if strings.ContainsFunc(run, unicode.IsDigit) && strings.ContainsFunc(run, unicode.IsLetter) {
				return secrets.Mask
			}
		}
		return word
	})
}

// header keeps the names of cookies and their attributes, which are what explains a login that does not hold.
func (m *masker) header(name, value string) string {
	maskValues := func(cookies string) string {
		if !strings.Contains(cookies, "=") {
			return secrets.Mask
		}
		return cookieValue.ReplaceAllString(cookies, "="+secrets.Mask)
	}
	switch strings.ToLower(name) {
	case "cookie":
		return m.known(maskValues(value))
	case "set-cookie":
		cookie, _, _ := strings.Cut(value, ";")
		return m.known(maskValues(cookie) + value[len(cookie):])
	default:
		return m.text(secrets.InHeader(name, m.known(value)).Masked())
	}
}

// harmless replaces whatever could move a terminal's cursor or reorder the text around it.
func harmless(line string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\t':
			return ' '
		case unicode.IsGraphic(r):
			return r
		default:
			return unicode.ReplacementChar
		}
	}, line)
}
