package target

import (
	"bytes"
	"regexp"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/base/nocopy"
)

// json returns the body if it is a whole JSON document, and else nothing. A search by path stops at
// its field, and so would find a price in a reply that is cut short, or in the script of an error page.
func (m *Message) json() string {
	if !m.checked {
		m.checked, m.isJSON = true, isWholeJSON(m.Plain())
	}
	if !m.isJSON {
		return ""
	}
	return nocopy.String(m.Body)
}

// beforeJSON matches what services put in front of a document: a byte order mark, a guard against its use as a script, or a callback.
var beforeJSON = regexp.MustCompile(`^\x{FEFF}*\s*(\)\]\}',?|while ?\(1\);|for ?\(;;\);|(/\*\*/)?\s*[\w$.]+\()?\s*$`)

// isWholeJSON asks only that the document begins the body and is closed. Services send NaN and the like, which harm no other field.
func isWholeJSON(body []byte) bool {
	text := bytes.TrimSpace(body)
	if len(text) == 0 {
		return false
	}
	if text[0] != '{' && text[0] != '[' {
		const maxPrefix = 200
		start := bytes.IndexAny(text[:min(len(text), maxPrefix)], "{[")
		if start < 0 || !beforeJSON.Match(text[:start]) {
			return gjson.ValidBytes(text) // a bare number or string
		}
		text = text[start:]
	}
	const maxAlwaysScanned = 512
	return len(text) > maxAlwaysScanned && bracketsBalance(text) || isClosed(text)
}

// bracketsBalance is many times quicker than isClosed. It errs only if the cut falls just
// after a closing bracket, and the strings before it hold exactly the brackets that are missing.
func bracketsBalance(text []byte) bool {
	pair := []byte("{}")
	if text[0] == '[' {
		pair = []byte("[]")
	}
	return text[len(text)-1] == pair[1] && bytes.Count(text, pair[:1]) == bytes.Count(text, pair[1:])
}

// isClosed reports whether the bracket that begins the text has its partner.
func isClosed(text []byte) bool {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}', ']':
			depth--
			if depth == 0 {
				return true
			}
		}
	}
	return false
}
