// Package keyname works with the names of a cache's keys: it matches them against globs, tells
// the cache's entries from other keys, and hides the parts that may be secret.
package keyname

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

// Shape keeps the start of a key's name, which says what it is for, and hides the rest.
func Shape(key string) string {
	if loneWord.MatchString(key) {
		return key[:len(key)/2] + "*"
	}
	return leadingWords.FindString(key) + "*"
}

// Showable is an entry's name, unless a part of it is long enough to be a token.
func Showable(key string) string {
	if longToken.MatchString(key) {
		return Shape(key)
	}
	return key
}

// anyID stands for the id in a name.
const anyID = "\x00"

var globEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`)

// Format turns a key's id into its name in the cache. It is nil if the names are unknown.
type Format func(id string) (string, error)

// Pattern is the glob for the format's names, whatever the id. It is empty if those are unknown.
func (f Format) Pattern() string {
	if f == nil {
		return ""
	}
	name, err := f(anyID)
	if err != nil {
		return ""
	}
	return strings.ReplaceAll(globEscaper.Replace(name), anyID, "*")
}

// IsEntry reports whether a name that fits Pattern has an id in the id's place. Beside product:7,
// a server may well hold product:7:views and product:reindex-queue.
func (f Format) IsEntry(name string, looksLikeID func(text string) bool) bool {
	if f == nil || looksLikeID == nil {
		return true
	}
	template, _ := f(anyID) // one that fails has given no pattern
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
	return strings.Join(parts, id) == name && looksLikeID(id)
}

// Matches follows Valkey's globs, in which, unlike path.Match's, a star crosses slashes.
func Matches(pattern, key string) bool {
	// After a mismatch, the last star takes one byte more.
	starred, afterStar, taken := false, "", ""
	for key != "" {
		if pattern != "" && pattern[0] == '*' {
			pattern = pattern[1:]
			starred, afterStar, taken = true, pattern, key
			continue
		}
		switch rest, ok := matchByte(pattern, key[0]); {
		case ok:
			pattern, key = rest, key[1:]
		case starred:
			taken = taken[1:]
			pattern, key = afterStar, taken
		default:
			return false
		}
	}
	return strings.TrimLeft(pattern, "*") == ""
}

// matchByte tries the pattern's first element, and returns what follows it.
func matchByte(pattern string, b byte) (rest string, ok bool) {
	switch {
	case pattern == "":
		return "", false
	case pattern[0] == '[':
		return matchClass(pattern[1:], b)
	case pattern[0] == '\\' && len(pattern) > 1:
		return pattern[2:], pattern[1] == b
	default:
		return pattern[1:], pattern[0] == '?' || pattern[0] == b
	}
}

func matchClass(class string, b byte) (rest string, ok bool) {
	negated := class != "" && class[0] == '^'
	if negated {
		class = class[1:]
	}
	for class != "" && class[0] != ']' {
		switch {
		case class[0] == '\\' && len(class) > 1:
			ok, class = ok || class[1] == b, class[2:]
		case len(class) > 2 && class[1] == '-':
			ok, class = ok || min(class[0], class[2]) <= b && b <= max(class[0], class[2]), class[3:]
		default:
			ok, class = ok || class[0] == b, class[1:]
		}
	}
	return class[min(1, len(class)):], ok != negated
}
