package template

import (
	"bytes"
	"encoding/json"
	"html"
	"strings"
)

// escaper appends text so that it stays one value. The usual ones are written
// out here because the standard library's allocate, once for every request.
type escaper func(dst, text []byte) []byte

const hexDigits = "0123456789ABCDEF"

// position follows the literal text of a template, to know where a placeholder lands.
type position struct {
	syntax  Syntax
	inQuery bool
	// atStart is set while nothing has come before, and passed once something may have.
	atStart, passed bool
	// inString is within a JSON string; inInner within a quoted string inside
	// that, such as an argument in a GraphQL query.
	inString, inInner, afterBackslash bool
}

// pass appends literal text and moves past it.
func (p *position) pass(dst []byte, literal string) []byte {
	p.atStart, p.passed = !p.passed && literal == "", true
	for _, c := range []byte(literal) {
		switch {
		case p.afterBackslash:
			p.afterBackslash, p.inInner = false, p.inInner != (c == '"')
		case c == '\\':
			p.afterBackslash = p.inString
		case c == '"':
			p.inString, p.inInner = !p.inString, false
		}
		p.inQuery = p.inQuery || c == '?'
		if p.syntax == URLPath && (c <= ' ' || c > '~' || c == '#') {
			dst = percent(dst, c)
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}

// KeepSlashes ends the name of a placeholder whose value is several segments of a path, as in ${id:path}.
const KeepSlashes = ":path"

// IsPath reports whether a URLPath template always gives text that begins with a slash, and has at most one query.
// A variable that is the whole template is taken for a path or a URL.
func IsPath(text string) bool {
	return strings.HasPrefix(text, "/") || strings.HasPrefix(text, "${env:") ||
		strings.HasPrefix(text, "${") && strings.IndexByte(text, '}') == len(text)-1
}

// placeholder returns what a placeholder at this position names, and how its value is escaped.
func (p *position) placeholder(text string) (name string, escape escaper) {
	// The environment holds what the profile's author could have typed, such as the prefix api/v2.
	name, keepsSlashes := text, strings.HasPrefix(text, "env:")
	if strings.HasSuffix(text, KeepSlashes) && text != "env"+KeepSlashes {
		name, keepsSlashes = strings.TrimSuffix(text, KeepSlashes), true
	}
	switch {
	case p.syntax != URLPath || p.inQuery:
	case p.atStart:
		return name, wholePath
	case keepsSlashes:
		return name, pathSegments
	}
	return name, p.escaper()
}

func (p *position) escaper() escaper {
	switch {
	case p.syntax == Form, p.syntax == URLPath && p.inQuery:
		return queryValue
	case p.syntax == URLPath:
		return pathSegment
	case p.syntax == Header:
		return headerValue
	case p.syntax == XML:
		return func(dst, text []byte) []byte { return append(dst, html.EscapeString(string(text))...) }
	case p.syntax == JSON && p.inInner:
		return func(dst, text []byte) []byte { return stringContent(dst, stringContent(make([]byte, 0, 64), text)) }
	case p.syntax == JSON && p.inString:
		return stringContent
	case p.syntax == JSON:
		return jsonValue
	}
	return func(dst, text []byte) []byte { return append(dst, text...) }
}

func percent(dst []byte, c byte) []byte { return append(dst, '%', hexDigits[c>>4], hexDigits[c&15]) }

func percentEncode(dst, text []byte, kept string) []byte {
	for _, c := range text {
		if 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || strings.IndexByte(kept, c) >= 0 {
			dst = append(dst, c)
		} else {
			dst = percent(dst, c)
		}
	}
	return dst
}

func queryValue(dst, text []byte) []byte { return percentEncode(dst, text, "-_.~") }

func pathSegment(dst, text []byte) []byte {
	if string(text) == "." || string(text) == ".." {
		return percentEncode(dst, text, "")
	}
	return percentEncode(dst, text, "-_.~:@")
}

func pathSegments(dst, text []byte) []byte {
	for {
		segment, rest, more := bytes.Cut(text, []byte("/"))
		dst, text = pathSegment(dst, segment), rest
		if !more {
			return dst
		}
		dst = append(dst, '/')
	}
}

// wholePath keeps a path or URL's query and escapes. It drops the host, so that a list cannot send the load elsewhere.
func wholePath(dst, text []byte) []byte {
	text, _, _ = bytes.Cut(text, []byte("#"))
	scheme, rest, isURL := bytes.Cut(text, []byte("://"))
	if isURL && !bytes.ContainsAny(scheme, "/?") {
		text = nil
		end := bytes.IndexAny(rest, "/?")
		if end >= 0 {
			text = rest[end:]
		}
	}
	if len(text) == 0 || text[0] != '/' {
		dst = append(dst, '/')
	}
	for _, c := range text {
		if c <= ' ' || c > '~' {
			dst = percent(dst, c)
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}

func headerValue(dst, text []byte) []byte {
	for _, c := range text {
		if c < ' ' || c == 0x7f {
			dst = percent(dst, c)
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}

func stringContent(dst, text []byte) []byte {
	for _, c := range text {
		switch {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hexDigits[c>>4], hexDigits[c&15])
		default:
			dst = append(dst, c)
		}
	}
	return dst
}

// jsonValue writes a number as a number and all else as a string.
func jsonValue(dst, text []byte) []byte {
	if len(text) > 0 && (text[0] == '-' || '0' <= text[0] && text[0] <= '9') && json.Valid(text) {
		return append(dst, text...)
	}
	return append(stringContent(append(dst, '"'), text), '"')
}
