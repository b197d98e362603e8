package target

import (
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
)

// Inputs is what a target's templates draw on.
type Inputs struct {
	// Env looks up ${env:NAME}.
	Env func(name string) (string, error)
	// Columns names the key file's columns, and AppendColumn gives a key's value in one of them.
	Columns      []string
	AppendColumn func(dst []byte, rank int64, column int) []byte
	// IDColumn, if set, is another name for the id, and so serves for keys outside the file too.
	IDColumn string
	// Personas must have passed Validate.
	Personas Personas
	// Commands is nil unless the user allowed commands.
	Commands *command.Runner
	// Secret, if set, is told every token before it is used.
	Secret func(string)
	// Warn, if set, is told when a token cannot be renewed or browsers are full. It is called from another goroutine.
	Warn func(string)
	// Tap, if set, is shown the requests that it asks for.
	Tap Tap
	// Clock is the run's.
	Clock clock.Clock
	// Part, if set, says how many of a route's browsers are this worker's.
	Part func(total int) int
}

// The indexes of the variables in a Scope.
const (
	IDVariable = iota
	ValueVariable
	TokenVariable
	ClientVariable
	VersionVariable
	// ValueJSONVariable has no name: it stands in for ValueVariable.
	ValueJSONVariable
	FirstColumnVariable
)

// Scope names what a read's or a write's templates may use.
func (c *Config) Scope(inputs Inputs, write bool) template.Scope {
	// A column of the key file takes the name over.
	unlessColumn := func(name string) string {
		if isOneOf(name, inputs.Columns...) {
			return ""
		}
		return name
	}
	names := []string{IDVariable: "id", ValueVariable: "value", ClientVariable: unlessColumn("client"), ValueJSONVariable: ""}
	if !write {
		names[ValueVariable], names[VersionVariable] = unlessColumn("value"), unlessColumn("version")
	}
	if c.Token != nil {
		names[TokenVariable] = "token"
	}
	return template.Scope{Variables: append(names, inputs.Columns...), Env: inputs.Env}
}

// Needs is what a read route takes from the write that it follows.
type Needs struct{ Value, Version bool }

// NeedsOf searches the named read route's templates.
func (c *Config) NeedsOf(read string, inputs Inputs) Needs {
	call := c.Reads[read].Call
	texts := slices.AppendSeq([]string{call.Path, call.Body}, maps.Values(call.Form))
	for _, header := range (Headers{}).With("", c.Headers).With("", call.Headers) {
		texts = append(texts, header.value)
	}
	names := c.Scope(inputs, false).Variables
	uses := func(variable int) bool {
		mark := "${" + names[variable] + "}"
		return names[variable] != "" && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), mark) })
	}
	return Needs{Value: uses(ValueVariable), Version: uses(VersionVariable)}
}

// Headers are the templates of a request's headers, by lower-case name.
type Headers map[string]header

// header is one request header, with the profile key that it came from.
type header struct{ key, name, value string }

// With returns a copy that also has the headers at the given profile key. An empty value keeps any header but Host from being sent.
func (h Headers) With(key string, more map[string]string) Headers {
	merged := Headers{}
	maps.Copy(merged, h)
	for _, name := range slices.Sorted(maps.Keys(more)) {
		merged[strings.ToLower(name)] = header{key + "." + name, name, more[name]}
	}
	return merged
}

// Value is empty if the request does not have the header.
func (h Headers) Value(name string) string { return h[strings.ToLower(name)].value }

// Names reports whether the header was given a value, or was removed.
func (h Headers) Names(name string) bool { return h[strings.ToLower(name)].name != "" }

// Split returns the named header apart from the others.
func (h Headers) Split(name string) (named, others Headers) {
	name = strings.ToLower(name)
	named, others = Headers{}, maps.Clone(h)
	if header, has := h[name]; has {
		named[name] = header
		delete(others, name)
	}
	return named, others
}

// Compile returns the headers as lines.
func (h Headers) Compile(scope template.Scope, http2 bool) (template.Template, error) {
	var problems problem.List
	var parts []template.Template
	for _, name := range slices.Sorted(maps.Keys(h)) {
		next := h[name]
		if next.value == "" && name != "host" {
			continue
		}
		value, err := template.Compile(next.value, template.Header, scope)
		problems.Add(next.key, next.validate(http2))
		problems.Add(next.key, err)
		parts = append(parts, template.Literal(next.name+": "), value, template.Literal("\r\n"))
	}
	return template.Join(parts...), problems.Err()
}

func (h header) validate(http2 bool) error {
	switch {
	case !httpguts.ValidHeaderFieldName(h.name):
		return problem.At("", "this is not a header name; use letters, digits and -")
	case !httpguts.ValidHeaderFieldValue(h.value):
		return problem.At("", "the value holds a line break or another control character; write it on one line")
	case h.value == "":
		return problem.At("", "every request needs a Host; give it a value, or remove the key")
	case strings.EqualFold(h.name, "Content-Length"), strings.EqualFold(h.name, "Transfer-Encoding"):
		return problem.At("", "cachedrill sets this header from the body; remove it")
	case http2 && slices.Contains([]string{"connection", "keep-alive", "upgrade"}, strings.ToLower(h.name)):
		return problem.At("", "HTTP/2 forbids this header; remove it, or set http2: false")
	}
	return nil
}
