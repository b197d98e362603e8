package secrets

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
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

const (
	// shortest is the length below which masking a value wherever it appears would garble unrelated text.
	shortest = 4
	// minSessionIDLength is the length below which a value such as that of session=new is more likely a setting than a login.
	minSessionIDLength = 8
)

// These match a name in snake case. A word may end a longer one, as in csrftoken and PGPASSWORD.
var (
	passwordName = regexp.MustCompile(`(passw(or)?d|passphrase|secret)s?\d*(_|$)|(^|_)(pwd|pw|pass|passcode|t?otp)$`)
	tokenName    = regexp.MustCompile(`(authorization|authentication|cookie|token|credentials?|jwt|(api|app|access|auth|subscription|private|secret|master|admin|license|signing)_?key)\d*(_|$)`)
	sessionName  = regexp.MustCompile(`(auth|signature|sess(ion)?_?id)\d*(_|$)|(^|_)(session|sess|csrf|xsrf|hmac)(_|$)|(^|_)(sid|bearer)$|^x_(.*_)?(key|sig)$`)
	// settingName is about a credential without being one, or is another kind of key.
	settingName = regexp.MustCompile(`_(type|mode|method|scheme|provider|version|alg|algorithm|name|user|username|url|uri|endpoint|file|path|dir|stdin|env|` +
		`count|limit|length|ttl|timeout|lifetime|duration|expiry|expires|in|at|enabled|required|policy|consent|domain|warning)$|` +
		`(^|_)(cache|surrogate|idempotency|partition|shard|routing|sort|public)_key$`)
	wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])`)
	notInWord = regexp.MustCompile(`[^a-z0-9]+`)
)

// nameStrength is how surely a name announces a credential.
type nameStrength int

const (
	ordinary nameStrength = iota
	// session names, such as auth and sid, also carry settings.
	session
	// token names carry settings only outside headers.
	token
	password
)

func strengthOf(name string) nameStrength {
	name = strings.ToLower(wordStart.ReplaceAllString(name, "${1}${3}_${2}${4}"))
	name = strings.Trim(notInWord.ReplaceAllString(name, "_"), "_")
	switch {
	case settingName.MatchString(name):
		return ordinary
	case passwordName.MatchString(name):
		return password
	case tokenName.MatchString(name):
		return token
	case sessionName.MatchString(name):
		return session
	}
	return ordinary
}

// NamesCredential reports whether a header, cookie, parameter, field or column is named like a credential.
func NamesCredential(name string) bool { return strengthOf(name) != ordinary }

// minLength is how long a value must be to count as a credential under such a name, outside headers.
func (s nameStrength) minLength(value string) int {
	switch {
	case s == password:
		return 1
	case s == token && mixesLettersAndDigits(value):
		return shortest
	}
	return minSessionIDLength
}

// isSetting reports whether a value is a word that nobody logs in with.
func isSetting(value string) bool {
	return slices.Contains([]string{
		"true", "false", "null", "none", "yes", "no", "on", "off", "enabled", "disabled", "required", "optional", "anonymous", "bearer", "basic",
	}, strings.ToLower(value))
}

// LooksRandom reports whether a word is long enough for a token, and has letters as well as digits or mixed case.
func LooksRandom(word string) bool {
	if len(word) < minSessionIDLength {
		return false
	}
	innerCapital := strings.ContainsFunc(word[1:], unicode.IsUpper) && strings.ContainsFunc(word, unicode.IsLower)
	return innerCapital || mixesLettersAndDigits(word)
}

func mixesLettersAndDigits(word string) bool {
	return strings.ContainsFunc(word, unicode.IsLetter) && strings.ContainsFunc(word, unicode.IsDigit)
}
