package target

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/cachedrill/cachedrill/internal/problem"
	"github.com/cachedrill/cachedrill/internal/template"
)

// Inputs is what a target's templates draw on.
type Inputs struct {
	// Env looks up ${env:NAME}.
	Env func(name string) (string, error)
}

// The indexes of a request's template variables.
const (
	idVariable = iota
	valueVariable
	variableCount
)

// route is a Call, rendered as far as it can be before a key is known.
type route struct {
	origin *origin
	method string
	// head runs from the request line to the last header but Content-Length.
	head     template.Template
	body     template.Template
	hasBody  bool
	expected []int
	reader   replyReader
}

// header is one request header, with the profile key that it came from.
type header struct{ key, name, value string }

// newRoute compiles the call at the given key of the target block.
func (h *HTTP) newRoute(key string, call Call, write bool) (*route, error) {
	var problems problem.List
	scope := template.Scope{Variables: []string{idVariable: "id"}, Env: h.inputs.Env}
	r := &route{method: strings.ToUpper(cmp.Or(call.Method, http.MethodGet)), expected: call.Expect}
	if write {
		scope.Variables = append(scope.Variables, "value")
		r.method = strings.ToUpper(cmp.Or(call.Method, http.MethodPut))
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
	r.origin = h.originOf(address)

	compile := func(key, text string, syntax template.Syntax) template.Template {
		compiled, err := template.Compile(text, syntax, scope)
		problems.Add(key, err)
		return compiled
	}
	headers := h.headersOf(key, call, address)
	parts := []template.Template{
		template.Literal(r.method + " " + address.prefix),
		compile(key+".path", call.Path, template.URLPath),
		template.Literal(" HTTP/1.1\r\n"),
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		next := headers[name]
		problems.Add(next.key, next.validate())
		parts = append(parts, template.Literal(next.name+": "), compile(next.key, next.value, template.Header), template.Literal("\r\n"))
	}
	r.head = template.Join(parts...)
	r.body = compile(key+".body", call.Body, bodySyntax(headers["content-type"].value))
	r.hasBody = call.Body != "" || slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, r.method)

	if problems.Err() == nil && write && !r.uses(valueVariable) {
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

func (h header) validate() error {
	switch {
	case !httpguts.ValidHeaderFieldName(h.name):
		return problem.At("", "this is not a header name; use letters, digits and -")
	case !httpguts.ValidHeaderFieldValue(h.value):
		return problem.At("", "the value holds a line break or another control character; write it on one line")
	case h.value == "":
		return problem.At("", "every request needs a Host; give it a value, or remove the key")
	case strings.EqualFold(h.name, "Content-Length"), strings.EqualFold(h.name, "Transfer-Encoding"):
		return problem.At("", "cachedrill sets this header from the body; remove it")
	}
	return nil
}

func bodySyntax(contentType string) template.Syntax {
	switch contentType = strings.ToLower(contentType); {
	case strings.Contains(contentType, "json"), strings.Contains(contentType, "graphql"):
		return template.JSON
	case strings.Contains(contentType, "x-www-form-urlencoded"):
		return template.Form
	case strings.Contains(contentType, "xml"):
		return template.XML
	}
	return template.Plain
}

func (r *route) uses(variable int) bool { return r.head.Uses(variable) || r.body.Uses(variable) }

// render writes the whole request into c.request.
func (r *route) render(c *connection, request *Request) {
	c.variables[idVariable], c.variables[valueVariable] = request.ID, request.Value
	out := r.head.Append(c.request[:0], c.variables[:])
	c.body = r.body.Append(c.body[:0], c.variables[:])
	if r.hasBody {
		out = strconv.AppendInt(append(out, "Content-Length: "...), int64(len(c.body)), 10)
		out = append(out, "\r\n"...)
	}
	out = append(out, "\r\n"...)
	c.request = append(out, c.body...)
}

func (r *route) expects(status int, absent bool) bool {
	switch {
	case absent && status == http.StatusNotFound:
		return true
	case len(r.expected) > 0:
		return slices.Contains(r.expected, status)
	}
	return status/100 == 2 || status == http.StatusNotModified
}
