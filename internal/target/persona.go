package target

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
)

const mostPersonas = 250

// Persona is a kind of visitor: the headers that it sends, and what it may and may not be shown.
type Persona struct {
	Headers   map[string]string `yaml:"headers" doc:"Added to the route's headers, such as a Cookie. An empty value removes one."`
	Private   []string          `yaml:"private" doc:"Texts that only this persona may see, in a body or a header. No output shows them."`
	MustSee   []Test            `yaml:"must_see" doc:"Tests of this persona's replies. One that has the field with another value is a leak."`
	NeverSees []string          `yaml:"never_sees" doc:"Texts that this persona may never see, in a body or a header."`
}

// Personas is a profile's personas block.
type Personas map[string]Persona

// Names are in the order that Request.Persona uses.
func (p Personas) Names() []string { return slices.Sorted(maps.Keys(p)) }

// Number is the Request.Persona of the named persona.
func (p Personas) Number(name string) int { return slices.Index(p.Names(), name) + 1 }

// Validate checks the block, for a target that need not be valid.
func (p Personas) Validate(config *Config, inputs Inputs) error {
	if len(p) > mostPersonas {
		return problem.At("", "%d personas are over the limit; use at most %d", len(p), mostPersonas)
	}
	var problems problem.List
	scope := template.Scope{Variables: (&HTTP{config: config, inputs: inputs}).variables(false), Env: inputs.Env}
	scope.Variables[valueVariable], scope.Variables[versionVariable] = "", "" // only a read-back has these
	http2 := config.HTTP2
	for _, read := range config.Reads {
		http2 = http2 || read.HTTP2 != nil && *read.HTTP2
	}
	for _, name := range p.Names() {
		_, err := compileHeaders(p[name].over(nil), scope, http2)
		problems.Add(name, err)
		problems.Add(name, p[name].checkEachHeaderOnce())
	}
	_, err := p.rules(inputs.Env)
	problems.Add("", err)
	return problems.Err()
}

func (p Persona) checkEachHeaderOnce() error {
	spelled := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(p.Headers)) {
		if other, twice := spelled[strings.ToLower(name)]; twice {
			return problem.At("headers."+name, "%q is the same header; keep one, with both values in it", other)
		}
		spelled[strings.ToLower(name)] = name
	}
	return nil
}

// over returns a route's headers as the persona sends them.
func (p Persona) over(route map[string]header) map[string]header {
	headers := map[string]header{}
	maps.Copy(headers, route)
	for _, name := range slices.Sorted(maps.Keys(p.Headers)) {
		headers[strings.ToLower(name)] = header{"headers." + name, name, p.Headers[name]}
		if p.Headers[name] == "" && !strings.EqualFold(name, "host") {
			delete(headers, strings.ToLower(name))
		}
	}
	return headers
}

// compileHeaders returns what follows a request's path, up to Content-Length.
func compileHeaders(headers map[string]header, scope template.Scope, http2 bool) (template.Template, error) {
	var problems problem.List
	parts := []template.Template{template.Literal(" HTTP/1.1\r\n")}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		next := headers[name]
		value, err := template.Compile(next.value, template.Header, scope)
		problems.Add(next.key, next.validate(http2))
		problems.Add(next.key, err)
		parts = append(parts, template.Literal(next.name+": "), value, template.Literal("\r\n"))
	}
	return template.Join(parts...), problems.Err()
}

// appendQuery adds parameters to a request line that ends in a path, which may have some already.
func appendQuery(line, query []byte) []byte {
	switch start := bytes.IndexByte(line, '?'); {
	case start < 0:
		line = append(line, '?')
	case start < len(line)-1 && line[len(line)-1] != '&':
		line = append(line, '&')
	}
	return append(line, query...)
}
