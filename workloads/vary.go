package workloads

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	maxParameters = 100
	// maxQueryText bounds a parameter's name and each of its values.
	maxQueryText = 8000
)

// The indexes of a query value's template variables.
const (
	idVariable = iota
	randomVariable
)

var queryScope = template.Scope{
	Variables: []string{idVariable: "id", randomVariable: "random"},
	Env: func(string) (string, error) {
		return "", errors.New("a workload's query cannot hold a secret; put that parameter in the route's path")
	},
}

// parameter is one of a workload's query parameters.
type parameter struct {
	// pair writes NAME=VALUE, both escaped.
	pair   template.Template
	values []template.Template
}

// variation draws each request's persona and query. Each has a source of its own, so
// that adding either leaves the other, the keys and the times as they were.
type variation struct {
	personas        int
	parameters      []parameter
	persona, values *rand.Rand
	random          [16]byte
	value, query    []byte
}

// variation returns nil if the workload's requests differ only in their keys.
func (w Workload) variation(seed uint64, share Share) *variation {
	if len(w.Personas) == 0 && len(w.Query) == 0 {
		return nil
	}
	parameters, _ := w.parameters() // Validate has accepted them
	return &variation{
		personas: len(w.Personas), parameters: parameters,
		persona: share.random(seed, "personas", w.Name), values: share.random(seed, "query", w.Name),
	}
}

func (v *variation) vary(request *Request) {
	if v.personas > 0 {
		request.Persona = v.persona.IntN(v.personas)
	}
	v.query = v.query[:0]
	for _, p := range v.parameters {
		value := p.values[v.values.IntN(len(p.values))]
		if value.Uses(randomVariable) {
			var number [8]byte
			binary.BigEndian.PutUint64(number[:], v.values.Uint64())
			hex.Encode(v.random[:], number[:])
		}
		v.value = value.Append(v.value[:0], [][]byte{idVariable: request.ID, randomVariable: v.random[:]})
		if len(v.value) == 0 {
			continue
		}
		if len(v.query) > 0 {
			v.query = append(v.query, '&')
		}
		v.query = p.pair.Append(v.query, [][]byte{v.value})
	}
	request.Query = v.query
}

// parameters compiles the query, in order of name.
func (w Workload) parameters() ([]parameter, error) {
	if len(w.Query) > maxParameters {
		return nil, problem.At("", "%s parameters are over the limit; use at most %d", units.Count(len(w.Query)), maxParameters)
	}
	var problems problem.List
	var all []parameter
	for _, name := range slices.Sorted(maps.Keys(w.Query)) {
		switch values := w.Query[name]; {
		case name == "" || len(name) > maxQueryText || strings.ContainsAny(name, "?&=") || strings.Contains(name, "${"):
			problems.Addf(name, "%.40q cannot name a parameter; write only the name, as in utm_source: [mail, ads]", name)
		case !slices.ContainsFunc(values, func(value string) bool { return value != "" }):
			problems.Addf(name, `the parameter has no value, so it would never be sent; give it a list, as in [mail, ads], or "${random}"`)
		default:
			p, err := newParameter(name, values)
			problems.Add(name, err)
			all = append(all, p)
		}
	}
	return all, problems.Err()
}

func newParameter(name string, values []string) (parameter, error) {
	pair, err := template.Compile(url.QueryEscape(name)+"=${value}", template.Form, template.Scope{Variables: []string{"value"}})
	p := parameter{pair: pair}
	for _, text := range values {
		if len(text) > maxQueryText {
			return p, fmt.Errorf("a value is too long; use at most %s bytes", units.Count(maxQueryText))
		}
		value, err := template.Compile(text, template.Plain, queryScope)
		if err != nil {
			return p, err
		}
		p.values = append(p.values, value)
	}
	return p, err
}

// VariedQuery names the query parameters that differ between two requests for one key.
func (w Workload) VariedQuery() []string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(w.Query)) {
		values := w.Query[name]
		if slices.ContainsFunc(values, func(text string) bool {
			value, _ := template.Compile(text, template.Plain, queryScope) // Validate has accepted it
			return text != values[0] || value.Uses(randomVariable)
		}) {
			names = append(names, name)
		}
	}
	return names
}
