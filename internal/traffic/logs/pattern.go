package logs

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const placeholder, slugPlaceholder = "${id}", "${id:path}"

// pattern finds the id in a path or a key.
type pattern struct {
	expression *regexp.Regexp // nil for a template
	key        shape          // the whole template
	path       shape          // its part before any "?"
	parameters []shape        // and those after it
	// slashes is set if the id may span segments, and whole if it is the path as it was logged.
	slashes, whole bool
}

// shape is literal text, with or without an id in it.
type shape struct {
	before, after []byte
	hasID         bool
}

func newShape(text string) shape {
	before, after, found := strings.Cut(text, placeholder)
	return shape{[]byte(before), []byte(after), found}
}

func (s shape) match(text []byte) (id []byte, ok bool) {
	rest, begins := bytes.CutPrefix(text, s.before)
	id, ends := bytes.CutSuffix(rest, s.after)
	return id, begins && ends && s.hasID == (len(id) > 0)
}

func newPattern(text string) (*pattern, error) {
	const remedy = "write it like /products/${id}, or as a regular expression with one group"
	text, slashes := strings.Replace(text, slugPlaceholder, placeholder, 1), strings.Contains(text, slugPlaceholder)
	switch {
	case text == "":
		return nil, nil
	case strings.Count(text, "${") > 1 || strings.Contains(text, "${") && !strings.Contains(text, placeholder):
		return nil, errors.New("a pattern takes ${id} once and no other variable; " + remedy)
	case strings.Contains(text, placeholder):
		path, query, _ := strings.Cut(text, "?")
		p := &pattern{key: newShape(text), path: newShape(path), slashes: slashes, whole: text == placeholder}
		for parameter := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
			p.parameters = append(p.parameters, newShape(parameter))
		}
		return p, nil
	}
	expression, err := regexp.Compile(text)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, remedy)
	}
	if expression.NumSubexp() != 1 {
		return nil, fmt.Errorf("it has no ${id} and %d groups; %s", expression.NumSubexp(), remedy)
	}
	return &pattern{expression: expression}, nil
}

// inKey returns the id in a cache key, or nothing.
func (p *pattern) inKey(key []byte) []byte {
	if p.expression != nil {
		if at := p.expression.FindSubmatchIndex(key); at != nil && at[2] >= 0 {
			return key[at[2]:at[3]]
		}
	} else if id, ok := p.key.match(key); ok {
		return id
	}
	return nil
}

// appendID appends the unescaped id in a path and query, if there is one.
// A template's ${id} stays within one segment, and parameters that it does not name are ignored.
func (p *pattern) appendID(dst, target []byte) []byte {
	path, query, _ := bytes.Cut(target, []byte("?"))
	if p.expression != nil {
		if at := p.expression.FindSubmatchIndex(target); at != nil && at[2] >= 0 {
			return appendUnescapedURL(dst, target[at[2]:at[3]], at[2] > len(path))
		}
		return dst
	}
	if p.whole {
		path, _, _ = bytes.Cut(path, []byte(";")) // some servers keep a session's id there
		return append(dst, path...)
	}
	id, ok := p.path.match(path)
	if !ok || !p.slashes && bytes.IndexByte(id, '/') >= 0 {
		return dst
	}
	for _, wanted := range p.parameters {
		value, ok := wanted.among(query)
		if !ok {
			return dst
		}
		if wanted.hasID {
			id = value
		}
	}
	return appendUnescapedURL(dst, id, !p.path.hasID)
}

// among matches the first parameter of a query that has this shape.
func (s shape) among(query []byte) (id []byte, ok bool) {
	for len(query) > 0 && !ok {
		var parameter []byte
		parameter, query, _ = bytes.Cut(query, []byte("&"))
		id, ok = s.match(parameter)
	}
	return id, ok
}
