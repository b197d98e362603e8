// Package template fills ${name} placeholders, escaping each for where it lands.
package template

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// Syntax is the kind of text that a template produces.
type Syntax int

// The kinds of text.
const (
	Plain Syntax = iota
	// URLPath is a path, followed by a query from the first "?".
	URLPath
	Form
	Header
	JSON
	XML
)

// Scope says what the placeholders of a template may name.
type Scope struct {
	// Variables are filled in by Append, from the value at the same index.
	Variables []string
	// Env looks up ${env:NAME}, once, when the template is compiled.
	Env func(name string) (string, error)
}

// Template is compiled text. The zero value is empty.
type Template struct {
	slots []slot
	tail  []byte
}

type slot struct {
	before   []byte
	variable int
	escape   escaper
	// bare is set outside the quotes of a JSON text, where the value decides its own type.
	bare bool
}

// Compile parses text. "$${" stands for a literal "${".
func Compile(text string, syntax Syntax, scope Scope) (Template, error) {
	var t Template
	place := position{syntax: syntax}
	for {
		literal, rest, found := strings.Cut(text, "${")
		if found && strings.HasSuffix(literal, "$") {
			t.tail, text = append(place.pass(t.tail, literal), '{'), rest
			continue
		}
		t.tail = place.pass(t.tail, literal)
		if !found {
			return t, nil
		}
		name, rest, closed := strings.Cut(rest, "}")
		if !closed {
			return Template{}, fmt.Errorf("a ${ is never closed; add the }, or write $${ for the characters themselves")
		}
		if err := t.addPlaceholder(strings.TrimSpace(name), place, scope); err != nil {
			return Template{}, err
		}
		text = rest
	}
}

func (t *Template) addPlaceholder(name string, place position, scope Scope) error {
	name, escape := place.placeholder(name)
	if variable, isEnv := strings.CutPrefix(name, "env:"); isEnv {
		secret, err := scope.Env(strings.TrimSpace(variable))
		t.tail = escape(t.tail, []byte(secret))
		return err
	}
	index := slices.IndexFunc(scope.Variables, func(known string) bool { return known != "" && strings.EqualFold(known, name) })
	if index < 0 {
		known := slices.DeleteFunc(append(slices.Clone(scope.Variables), "env:"+name), func(s string) bool { return s == "" })
		return fmt.Errorf("${%s} means nothing here; %s", name, problem.Suggest(name, known))
	}
	t.slots, t.tail = append(t.slots, slot{t.tail, index, escape, place.syntax == JSON && !place.inString}), nil
	return nil
}

// Append appends the filled template to dst, without allocating if dst has room.
func (t Template) Append(dst []byte, values [][]byte) []byte {
	for i := range t.slots {
		s := &t.slots[i]
		dst = s.escape(append(dst, s.before...), values[s.variable])
	}
	return append(dst, t.tail...)
}

// Uses reports whether the variable with the given index appears in the template.
func (t Template) Uses(variable int) bool {
	return slices.ContainsFunc(t.slots, func(s slot) bool { return s.variable == variable })
}

// Typed returns a template that keeps a value's JSON type. Wherever variable stands outside
// quotes in JSON, it inserts the variable encoded as it is, which must hold valid JSON.
func (t Template) Typed(variable, encoded int) Template {
	t.slots = slices.Clone(t.slots)
	for i := range t.slots {
		if s := &t.slots[i]; s.bare && s.variable == variable {
			s.variable, s.escape = encoded, (&position{syntax: Plain}).escaper()
		}
	}
	return t
}

// Literal is a template that produces exactly text.
func Literal(text string) Template { return Template{tail: []byte(text)} }

// Join returns the templates one after another, as one.
func Join(parts ...Template) Template {
	var joined Template
	for _, part := range parts {
		for _, s := range part.slots {
			s.before, joined.tail = slices.Concat(joined.tail, s.before), nil
			joined.slots = append(joined.slots, s)
		}
		joined.tail = slices.Concat(joined.tail, part.tail)
	}
	return joined
}
