package secrets

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	// shortest is the length below which masking a value wherever it appears would garble unrelated text.
	shortest = 4
	// minSessionIDLength is the length below which a value such as that of session=new is more likely a setting than a login.
	minSessionIDLength = 8
)

// These match a name in snake case. A word may end a longer one, as in csrftoken and PGPASSWORD.
var (
	passwordName = regexp.MustCompile(`(passw(or)?d|passphrase|secret)s?\d*(_|$)|(^|_)(pwd|pass)$`)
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
