package logs

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// parseKey reads a list with one key on each line.
func parseKey(line []byte, r *record) reason {
	switch {
	case line[0] == '#':
		return blank
	case !utf8.Valid(line) || bytes.ContainsFunc(line, unicode.IsControl):
		return unreadable
	}
	r.keys = append(r.keys, line)
	return accepted
}

// looksLikeKey is stricter than parseKey, or any table or unknown log would be taken for a list of keys.
func looksLikeKey(line []byte) bool {
	return utf8.Valid(line) && !bytes.ContainsAny(line, ` ,;"`) && !bytes.ContainsFunc(line, unicode.IsControl)
}
