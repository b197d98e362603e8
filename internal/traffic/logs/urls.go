package logs

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// parseURL reads a list with a path or a URL on each line. A method may come first, as in vegeta's targets.
func parseURL(line []byte, r *record) reason {
	method, target := splitListed(line)
	switch {
	case line[0] == '#':
		return blank
	case !utf8.Valid(line) || bytes.ContainsFunc(line, unicode.IsControl):
		return unreadable
	case !isAddress(target):
		return notRequest
	case len(method) > 0:
		return r.setRequestLine(line)
	}
	return r.setRequest([]byte("GET"), target)
}

// splitListed also removes the quotes that a spreadsheet puts around a URL with a comma.
func splitListed(line []byte) (method, target []byte) {
	if len(line) > 1 && line[0] == '"' && line[len(line)-1] == '"' {
		return nil, line[1 : len(line)-1]
	}
	method, target, _ = bytes.Cut(line, []byte(" "))
	if isAddress(target) && !bytes.ContainsFunc(method, func(r rune) bool { return r < 'A' || r > 'Z' }) {
		return method, target
	}
	return nil, line
}

func isAddress(text []byte) bool { return bytes.HasPrefix(text, []byte("/")) || hasHTTPScheme(text) }

func hasHTTPScheme(text []byte) bool {
	scheme, _, found := bytes.Cut(text[:min(len(text), len("https://"))], []byte("://"))
	return found && (bytes.EqualFold(scheme, []byte("http")) || bytes.EqualFold(scheme, []byte("https")))
}

// urlTally tells a list of URLs from a table or a log whose first column has them.
type urlTally struct{ addresses, alone int }

func (t *urlTally) add(line []byte) {
	_, target := splitListed(line)
	target = bytes.TrimSuffix(target, []byte(" HTTP/1.1"))
	if isAddress(target) {
		t.addresses++
		if !bytes.ContainsAny(target, " \t,;|\"") {
			t.alone++
		}
	}
}

func (t *urlTally) isList(lines int) bool { return t.alone > 0 && t.addresses*2 >= lines }
