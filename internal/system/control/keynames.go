package control

import (
	"regexp"
	"strings"
)

var (
	// leadingWords matches up to four short words, each with the separator that follows it,
	// after a version such as Django's ":1:". A token or an id is seldom such a word.
	leadingWords = regexp.MustCompile(`^[:._/|{-]{0,2}(?:\d{1,2}:)?(?:(?:[A-Za-z][a-z]{0,11}|[A-Z]{2,12})\d?[:._/|{}-]{1,2}){0,4}`)
	loneWord     = regexp.MustCompile(`^[a-z]{4,10}$`)
	longToken    = regexp.MustCompile(`[A-Za-z0-9+/=_-]{20,}`)
)

// KeyShape keeps the start of a key's name, which says what it is for, and hides the rest.
func KeyShape(key string) string {
	if loneWord.MatchString(key) {
		return key[:len(key)/2] + "*"
	}
	return leadingWords.FindString(key) + "*"
}

// ShowableKey is an entry's name, unless a part of it is long enough to be a token.
func ShowableKey(key string) string {
	if longToken.MatchString(key) {
		return KeyShape(key)
	}
	return key
}

// anyID stands for the id in a name.
const anyID = "\x00"

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`)

// EntryPattern is the glob for the names that CacheKey gives, whatever the id. It is empty if those are unknown.
func (s System) EntryPattern() string {
	if s.CacheKey == nil {
		return ""
	}
	name, err := s.CacheKey(anyID)
	if err != nil {
		return ""
	}
	return strings.ReplaceAll(globEscaper.Replace(name), anyID, "*")
}

// IsEntry reports whether a name that fits EntryPattern has an id in the id's place. Beside product:7,
// a server may well hold product:7:views and product:reindex-queue.
func (s System) IsEntry(name string) bool {
	if s.CacheKey == nil || s.LooksLikeID == nil {
		return true
	}
	template, _ := s.CacheKey(anyID) // one that fails has given no pattern
	parts := strings.Split(template, anyID)
	slots := len(parts) - 1
	if slots == 0 {
		return true
	}
	length := (len(name) - len(template) + slots) / slots
	if length < 0 || len(parts[0])+length > len(name) {
		return false
	}
	id := name[len(parts[0]):][:length]
	return strings.Join(parts, id) == name && s.LooksLikeID(id)
}
