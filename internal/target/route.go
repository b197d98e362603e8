package target

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"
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
	// Clock is the run's.
	Clock clock.Clock
	// Part, if set, says how many of a route's browsers are this worker's.
	Part func(total int) int
	// Handler, if set, answers every request in place of the network.
	Handler fasthttp.RequestHandler
}

// The indexes of a request's template variables.
const (
	idVariable = iota
	valueVariable
	tokenVariable
	clientVariable
	versionVariable
	// valueJSONVariable has no name: it stands in for valueVariable.
	valueJSONVariable
	firstColumnVariable
)

// route is a Call, rendered as far as it can be before a key is known.
type route struct {
	origin *origin
	method string
	// line is the method and the path.
	line template.Template
	// afterPath runs to the last header but Content-Length. It is indexed by Request.Persona.
	afterPath []template.Template
	body      template.Template
	// typedBody is body for a request that has ValueJSON.
	typedBody template.Template
	syntax    template.Syntax
	hasBody   bool
	expected  []int
	reader    replyReader
	inputs    *Inputs
	// columns are those of the key file that the templates use.
	columns   []int
	usesToken bool
	// searcher is nil unless the personas have rules.
	searcher  *searcher
	originSum uint64

	usesVersion bool
	// browsers is nil unless the route has some.
	browsers *browsers
	// link indexes the read route that this one starts with, or is 0.
	link int
}

// header is one request header, with the profile key that it came from.
type header struct{ key, name, value string }

// newRoute compiles the call at the given key of the target block. A read has no effect.
func (h *HTTP) newRoute(key string, call Call, effect Effect) (*route, error) {
	var problems problem.List
	write := effect != ""
	scope := template.Scope{Variables: h.variables(write), Env: h.inputs.Env}
	r := &route{method: strings.ToUpper(cmp.Or(call.Method, http.MethodGet)), expected: call.Expect, inputs: &h.inputs}
	if write {
		r.method = strings.ToUpper(cmp.Or(call.Method, effect.method()))
	}
	problems.Add(key, call.validate(r.method))

	urlKey := "url"
	if call.URL != "" {
		urlKey = key + ".url"
	}
	address, err := parseAddress(cmp.Or(call.URL, h.config.URL), h.inputs.Env)
	if err != nil {
		return nil, problem.Under(urlKey, err)
	}
	r.origin, err = h.originOf(key, call, address.endpoint)
	problems.Add("", err)

	compile := func(key, text string, syntax template.Syntax) template.Template {
		compiled, err := template.Compile(text, syntax, scope)
		problems.Add(key, err)
		return compiled
	}
	headers := h.headersOf(key, call, address)
	r.line = template.Join(template.Literal(r.method+" "+address.prefix), compile(key+".path", call.Path, template.URLPath))
	afterPath, err := compileHeaders(headers, scope, r.origin.http2)
	problems.Add("", err)
	r.afterPath = append(r.afterPath, afterPath)
	for _, name := range h.inputs.Personas.Names() {
		afterPath, _ = compileHeaders(h.inputs.Personas[name].over(headers), scope, r.origin.http2) // each part has been checked
		r.afterPath = append(r.afterPath, afterPath)
	}
	r.syntax = bodySyntax(headers["content-type"].value)
	r.body = compile(key+".body", call.Body, r.syntax)
	r.typedBody = r.body.Typed(valueVariable, valueJSONVariable)
	r.hasBody = call.Body != "" || slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, r.method)
	r.usesToken = r.uses(tokenVariable)
	r.usesVersion = r.uses(versionVariable)
	for column := range h.inputs.Columns {
		if r.uses(firstColumnVariable + column) {
			r.columns = append(r.columns, column)
		}
	}

	switch sendsValue := r.uses(valueVariable); {
	case problems.Err() != nil:
	case effect == Delete && sendsValue:
		problems.Addf(key, "a delete has no ${value} to send; remove it, or the effect")
	case write && effect != Delete && !sendsValue:
		problems.Addf(key, `the write sends no ${value}, so nothing could show when it arrives; put it in the body, as in '{"price": ${value}}'`)
	}
	return r, problems.Err()
}

func (c Call) validate(method string) error {
	var problems problem.List
	if !httpguts.ValidHeaderFieldName(method) || method == http.MethodConnect {
		problems.Addf("method", "%q cannot be sent; write a method such as GET, POST or PUT", method)
	}
	if !strings.HasPrefix(c.Path, "/") {
		problems.Addf("path", "it must begin with /; put the scheme and host in url")
	}
	for _, status := range c.Expect {
		if status < 200 || status > 599 {
			problems.Addf("expect", "%d is no final HTTP status; write numbers from 200 to 599", status)
		}
	}
	return problems.Err()
}

// headersOf merges the defaults, the target's headers and the call's, by lower-case name.
func (h *HTTP) headersOf(key string, call Call, address address) map[string]header {
	headers := map[string]header{}
	set := func(key string, more map[string]string) {
		for _, name := range slices.Sorted(maps.Keys(more)) {
			headers[strings.ToLower(name)] = header{key + "." + name, name, more[name]}
			if more[name] == "" && !strings.EqualFold(name, "host") {
				delete(headers, strings.ToLower(name))
			}
		}
	}
	defaults := map[string]string{"Host": address.authority, "User-Agent": "cachedrill", "Authorization": address.basicAuth}
	if body := strings.TrimSpace(call.Body); strings.HasPrefix(body, "{") || strings.HasPrefix(body, "[") {
		defaults["Content-Type"] = "application/json"
	}
	set("url", defaults)
	set("headers", h.config.Headers)
	set(key+".headers", call.Headers)
	return headers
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

func bodySyntax(contentType string) template.Syntax {
	contentType = strings.ToLower(contentType)
	switch {
	case strings.Contains(contentType, "json"), strings.Contains(contentType, "graphql"):
		return template.JSON
	case strings.Contains(contentType, "x-www-form-urlencoded"):
		return template.Form
	case strings.Contains(contentType, "xml"):
		return template.XML
	}
	return template.Plain
}

func (r *route) uses(variable int) bool {
	return r.line.Uses(variable) || r.body.Uses(variable) ||
		slices.ContainsFunc(r.afterPath, func(headers template.Template) bool { return headers.Uses(variable) })
}

// variables names what a route's templates may use. A name hides a later one that is the same.
func (h *HTTP) variables(write bool) []string {
	names := []string{idVariable: "id", tokenVariable: "", clientVariable: "", versionVariable: "", valueJSONVariable: ""}
	if !slices.ContainsFunc(h.inputs.Columns, func(column string) bool { return strings.EqualFold(column, "client") }) {
		names[clientVariable] = "client"
	}
	if write {
		names[valueVariable] = "value"
	} else {
		names[valueVariable], names[versionVariable] = h.unlessColumn("value"), h.unlessColumn("version")
	}
	if h.config.Token != nil {
		names[tokenVariable] = "token"
	}
	return append(names, h.inputs.Columns...)
}

// rendered is a request in the form of HTTP/1.1. Its memory serves one request after another.
type rendered struct {
	variables [][]byte
	// request ends with a copy of body.
	request, body []byte
}

func (r *route) render(into *rendered, request *Request, token []byte) {
	if into.variables == nil {
		into.variables = make([][]byte, firstColumnVariable+len(r.inputs.Columns))
	}
	variables := into.variables
	variables[idVariable], variables[valueVariable], variables[tokenVariable] = request.ID, request.Value, token
	variables[clientVariable], variables[valueJSONVariable] = request.Client, request.ValueJSON
	if r.usesVersion {
		variables[versionVariable] = strconv.AppendInt(variables[versionVariable][:0], request.Version, 10)
	}
	for _, column := range r.columns {
		cell := &variables[firstColumnVariable+column]
		if r.inputs.Columns[column] == r.inputs.IDColumn {
			*cell = append((*cell)[:0], request.ID...)
		} else {
			*cell = r.inputs.AppendColumn((*cell)[:0], request.Rank, column)
		}
	}
	out, logged := into.request[:0], len(request.Path) > 0
	if logged {
		out = append(append(append(out, r.methodOf(request)...), ' '), request.Path...)
	} else {
		out = r.line.Append(out, variables)
	}
	if len(request.Query) > 0 {
		out = appendQuery(out, request.Query)
	}
	out = append(r.afterPath[request.Persona].Append(out, variables), request.condition...)
	if logged {
		out = append(out, "\r\n"...)
		into.request, into.body = out, into.body[:0]
		return
	}
	switch {
	case request.Body != nil:
		into.body = append(into.body[:0], request.Body...)
	case len(request.ValueJSON) > 0:
		into.body = r.typedBody.Append(into.body[:0], variables)
	default:
		into.body = r.body.Append(into.body[:0], variables)
	}
	if r.hasBody {
		out = strconv.AppendInt(append(out, "Content-Length: "...), int64(len(into.body)), 10)
		out = append(out, "\r\n"...)
	}
	into.request = append(append(out, "\r\n"...), into.body...)
}

func (r *route) methodOf(request *Request) string {
	switch {
	case len(request.Path) == 0:
		return r.method
	case request.Head:
		return http.MethodHead
	}
	return http.MethodGet
}

func (r *route) expects(status int, request *Request) bool {
	switch {
	case request.Absent && status == http.StatusNotFound, request.Also != 0 && status == request.Also, request.Deserves(status):
		return true
	case status == http.StatusNotModified && request.condition != "":
		return true
	case len(r.expected) > 0:
		return slices.Contains(r.expected, status)
	}
	return status/100 == 2 || status == http.StatusNotModified
}
