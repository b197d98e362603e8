package exchanges

import (
	"regexp"
	"slices"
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
	// private has those of the transcript that is being worded.
	private []string
}

func newMasker(redact func(string) string, transcripts ...target.Transcript) *masker {
	m := &masker{redact: redact}
	note := func(found secrets.Found) {
		for _, secret := range found.Typed() {
			m.carried.Add(secret)
		}
	}
	isKey := map[string]bool{}
	for _, t := range transcripts {
		isKey[t.Key] = true
	}
	for _, t := range transcripts {
		// A word or a number is masked only where it is known to be private, since elsewhere it is likely something else.
		for _, value := range t.Private {
			if secrets.MayBeToken(value) && !isKey[value] {
				m.carried.Add(value)
			}
		}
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

// withPrivate completes a transcript's private values with those of the reply's hidden inputs. The key's id is none.
func withPrivate(t target.Transcript) target.Transcript {
	all := slices.Concat(t.Private, secrets.HiddenValues(string(t.Got.Body)))
	slices.Sort(all)
	t.Private = slices.DeleteFunc(slices.Compact(all), func(value string) bool { return value == t.Key })
	return t
}

// known masks the secrets that are known by their value.
func (m *masker) known(text string) string {
	return secrets.MaskWords(m.carried.Redact(m.redact(text)), m.private)
}

// address leaves words that look random, as many ids do.
func (m *masker) address(text string) string { return secrets.InText(m.known(text)).Masked() }

var (
	longWord    = regexp.MustCompile(`[\w+-]{20,}`)
	letterRun   = regexp.MustCompile(`[A-Za-z0-9]{8,}`)
	cookieValue = regexp.MustCompile(`=[^;]+`)
)

// text masks a body, or a header that has no rule of its own.
func (m *masker) text(text string) string {
	return longWord.ReplaceAllStringFunc(m.address(secrets.MaskFields(text)), func(word string) string {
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
