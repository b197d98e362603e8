package httptarget

import (
	"bytes"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/target"
)

const formType = "application/x-www-form-urlencoded"

// formBody matches a body that was typed as curl -d takes it.
var formBody = regexp.MustCompile(`^[\w.%+\[\]-]+=[^\n]*$`)

func validateForm(c target.Call, method string) error {
	contentType := target.Headers{}.With("", c.Headers).Value("Content-Type")
	switch {
	case len(c.Form) == 0:
		return nil
	case c.Body != "":
		return problem.At("", "a form is the body; remove one of form and body")
	case isSafe(method):
		return problem.At("", "a %s has no body; put the fields in the path's query, or write method: POST", method)
	case contentType != "" && bodySyntax(contentType) != template.Form:
		return problem.At("", "a form is sent as %s; remove the Content-Type header, or write a body", formType)
	}
	return nil
}

// compileForm sends the fields in the order of their names.
func compileForm(form map[string]string, scope template.Scope) (template.Template, error) {
	var problems problem.List
	var parts []template.Template
	separator := ""
	for _, name := range slices.Sorted(maps.Keys(form)) {
		value, err := template.Compile(escapeLiterals(form[name]), template.Form, scope)
		problems.Add(name, err)
		parts, separator = append(parts, template.Literal(separator+url.QueryEscape(name)+"="), value), "&"
	}
	return template.Join(parts...), problems.Err()
}

// templatePiece matches a literal ${, a placeholder, or one other character.
var templatePiece = regexp.MustCompile(`(?s)\$\$\{|\$\{[^}]*\}?|.`)

// escapeLiterals escapes the text around a template's placeholders, which a template passes on as it stands.
func escapeLiterals(text string) string {
	return templatePiece.ReplaceAllStringFunc(text, func(piece string) string {
		switch {
		case piece == "$${":
			return url.QueryEscape("${")
		case strings.HasPrefix(piece, "${"):
			return piece
		}
		return url.QueryEscape(piece)
	})
}

// standIn takes the place of a captured value in a preview. No syntax escapes it.
func standIn(name string) []byte { return []byte("~" + name + "~") }

// fillStandIns is for a body that was made from a preview, as a repair is.
func (r *route) fillStandIns(body []byte, variables [][]byte) []byte {
	for _, i := range r.captured {
		quote := ""
		if r.syntax == template.JSON {
			quote = `"`
		}
		escape, _ := template.Compile(quote+"${value}", r.syntax, template.Scope{Variables: []string{"value"}}) // it is a sound template
		escaped := escape.Append(nil, [][]byte{variables[r.client.firstCaptured()+i]})
		body = bytes.ReplaceAll(body, standIn(r.client.captured[i]), escaped[len(quote):])
	}
	return body
}
