package httptarget

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/target"
)

// route is a Call, rendered as far as it can be before a key is known.
type route struct {
	// key is where the target block describes it.
	key    string
	call   target.Call
	client *Client
	origin *origin
	method string
	// line is the method and the path.
	line template.Template
	// heads is indexed by Request.Persona.
	heads []head
	body  template.Template
	// typedBody is body for a request that has ValueJSON.
	typedBody template.Template
	syntax    template.Syntax
	hasBody   bool
	expected  []int
	// ok is nil unless the route has that test. notOK is what a reply that fails it is told.
	ok        target.Tester
	notOK     error
	extractor target.Extractor
	inputs    *target.Inputs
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

	// before prepares a write or a purge.
	before []*step
	// editor and fetch are nil unless the route edits in place.
	editor *editor
	fetch  *step
	// captured indexes those of the client's captured names that the templates use.
	captured []int
	// readBacks has a read route as it is sent in each session that writes.
	readBacks map[string]*route
	// isTruth is set for a read route that gives originals, or shows whether a write was stored.
	isTruth bool

	variesByEncoding, hadContent atomic.Bool
	// optional is set in preflight, and read through optionalCredentials.
	optional atomic.Pointer[[]string]
	// succeededOtherwise is set once a request that changes something was answered without leading to a page of the login.
	succeededOtherwise atomic.Bool
}

// role is what a request is for.
type role struct {
	// effect is that of the write which the request is, or prepares. A read has none.
	effect target.Effect
	// prepares is set for a step, and logsIn for one of a login.
	prepares, logsIn bool
	// edits is set for a write that sends back what it has fetched.
	edits bool
	// keepsCookies is set if the request needs the cookies of its steps even without a session.
	keepsCookies bool
	// captured names the values that earlier steps have captured.
	captured []string
}

// scopeOf names what a request's templates may use.
func (h *Client) scopeOf(call target.Call, as role) template.Scope {
	scope, known := h.config.Scope(h.inputs, as.effect != ""), as.captured
	if as.logsIn {
		for i := range scope.Variables {
			if i != target.TokenVariable {
				scope.Variables[i] = "" // a login is for no key
			}
		}
		return h.config.WithCaptured(scope, known)
	}
	known = slices.Concat(known, target.CapturedBy(h.config.Sessions[call.Session].Login))
	for _, persona := range h.inputs.Personas {
		known = append(known, target.CapturedBy(h.config.Sessions[persona.Session].Login)...)
	}
	return h.config.WithCaptured(scope, known)
}

// newRoute compiles the call at the given key of the target block.
func (h *Client) newRoute(key string, call target.Call, as role) (*route, error) {
	var problems problem.List
	scope := h.scopeOf(call, as)
	r := &route{key: key, call: call, client: h, method: strings.ToUpper(cmp.Or(call.Method, defaultMethod(call, as))), expected: call.Expect, inputs: &h.inputs}
	problems.Add(key, validateCall(call, r.method))
	problems.Add(key, h.config.CheckSession(call.Session))
	if call.OK != nil {
		var err error
		r.ok, err = call.OK.Tester()
		r.notOK = errors.New("it lacks what ok asks for at " + call.OK.String())
		problems.Add(key+".ok", err)
	}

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
	r.line = template.Join(template.Literal(r.method+" "+address.prefix), compile(key+".path", call.Path, template.URLPath))
	defaults := defaultHeaders(call, address, as).With("headers", h.config.Headers)
	problems.Add("", h.compileHeads(r, defaults, scope, as))
	r.syntax = bodySyntax(defaults.With("", call.Headers).Value("Content-Type"))
	r.body = compile(key+".body", call.Body, r.syntax)
	if len(call.Form) > 0 {
		r.syntax = template.Form
		r.body, err = compileForm(call.Form, scope)
		problems.Add(key+".form", err)
	}
	r.typedBody = r.body.Typed(target.ValueVariable, target.ValueJSONVariable)
	r.hasBody = call.Body != "" || slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch}, r.method)
	r.usesToken = r.uses(target.TokenVariable)
	r.usesVersion = r.uses(target.VersionVariable)
	for column := range h.inputs.Columns {
		if r.uses(target.FirstColumnVariable + column) {
			r.columns = append(r.columns, column)
		}
	}

	for i := range h.captured {
		if r.usesOutsideHeads(h.firstCaptured()+i) || r.heads[0].uses(h.firstCaptured()+i) {
			r.captured = append(r.captured, i)
		}
	}
	h.routes = append(h.routes, r)

	switch sendsValue := r.uses(target.ValueVariable); {
	case problems.Err() != nil, as.prepares, as.edits:
	case as.effect == target.Delete && sendsValue:
		problems.Addf(key, "a delete has no ${value} to send; remove it, or the effect")
	case as.effect != "" && as.effect != target.Delete && !sendsValue:
		problems.Addf(key, `the write sends no ${value}, so nothing could show when it arrives; put it in the body, as in '{"price": ${value}}'`)
	}
	return r, problems.Err()
}

func validateCall(c target.Call, method string) error {
	var problems problem.List
	if !httpguts.ValidHeaderFieldName(method) || method == http.MethodConnect {
		problems.Addf("method", "%q cannot be sent; write a method such as GET, POST or PUT", method)
	}
	if !template.IsPath(c.Path) {
		problems.Addf("path", "it must begin with /, or be ${id} alone if the keys are paths or URLs; put the scheme and host in url")
	}
	problems.Add("form", validateForm(c, method))
	for _, status := range c.Expect {
		if status < 200 || status > 599 {
			problems.Addf("expect", "%d is no final HTTP status; write numbers from 200 to 599", status)
		}
	}
	return problems.Err()
}

func defaultHeaders(call target.Call, address address, as role) target.Headers {
	defaults := map[string]string{"Host": address.authority, userAgent: readerAgent, "Authorization": address.basicAuth}
	switch body := strings.TrimSpace(call.Body); {
	case strings.HasPrefix(body, "{"), strings.HasPrefix(body, "["):
		defaults["Content-Type"] = "application/json"
	case as.edits:
	case len(call.Form) > 0, formBody.MatchString(body):
		defaults["Content-Type"] = formType
		if address.secure {
			defaults["Referer"] = "https://" + address.authority + "/" // Django takes no form over HTTPS without one
		}
	}
	return target.Headers{}.With("url", defaults)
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
	return r.usesOutsideHeads(variable) || slices.ContainsFunc(r.heads, func(h head) bool { return h.uses(variable) })
}

func (r *route) usesOutsideHeads(variable int) bool {
	return r.line.Uses(variable) || r.body.Uses(variable)
}

// firstCaptured is the variable of the first captured name.
func (h *Client) firstCaptured() int { return target.FirstColumnVariable + len(h.inputs.Columns) }

// rendered is a request in the form of HTTP/1.1. Its memory serves one request after another.
type rendered struct {
	variables [][]byte
	// request ends with a copy of body.
	request, body []byte
}

// head takes the request apart again. No part can hold a line break, nor the path a space.
func (r *rendered) head() (method, path, headers string) {
	line, headers, _ := strings.Cut(string(r.request[:len(r.request)-len(r.body)]), "\r\n")
	method, path, _ = strings.Cut(strings.TrimSuffix(line, " HTTP/1.1"), " ")
	return method, path, headers
}

// render is for a request that is only looked at. It has no cookies of a session, and stand-ins for captured values.
func (r *route) render(into *rendered, request *target.Request, token []byte) {
	r.renderAttempt(into, &attempt{request: request, token: token})
}

func (r *route) renderAttempt(into *rendered, a *attempt) {
	if into.variables == nil {
		into.variables = make([][]byte, r.client.firstCaptured()+len(r.client.captured))
	}
	variables, request := into.variables, a.request
	if a.errand != nil {
		copy(variables[r.client.firstCaptured():], a.errand.captured)
	} else {
		for _, i := range r.captured {
			variables[r.client.firstCaptured()+i] = standIn(r.client.captured[i])
		}
	}
	variables[target.IDVariable], variables[target.ValueVariable], variables[target.TokenVariable] = request.ID, request.Value, a.token
	variables[target.ClientVariable], variables[target.ValueJSONVariable] = request.Client, request.ValueJSON
	if r.usesVersion {
		variables[target.VersionVariable] = strconv.AppendInt(variables[target.VersionVariable][:0], request.Version, 10)
	}
	for _, column := range r.columns {
		cell := &variables[target.FirstColumnVariable+column]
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
	out = r.appendHead(out, a, variables)
	if logged && request.Method == "" {
		if a.step != nil && a.step.route.hasBody {
			out = dropContentHeaders(out)
		}
		out = append(out, "\r\n"...)
		into.request, into.body = out, into.body[:0]
		return
	}
	switch {
	case request.Body != nil:
		into.body = append(into.body[:0], r.fillStandIns(request.Body, variables)...)
	case len(request.ValueJSON) > 0:
		into.body = r.typedBody.Append(into.body[:0], variables)
	default:
		into.body = r.body.Append(into.body[:0], variables)
	}
	if r.hasBody || logged {
		out = strconv.AppendInt(append(out, "Content-Length: "...), int64(len(into.body)), 10)
		out = append(out, "\r\n"...)
	}
	into.request = append(append(out, "\r\n"...), into.body...)
}

func (r *route) methodOf(request *target.Request) string {
	switch {
	case len(request.Path) == 0:
		return r.method
	case request.Method != "":
		return request.Method
	case request.Head:
		return http.MethodHead
	}
	return http.MethodGet
}

func defaultMethod(call target.Call, as role) string {
	switch {
	case len(call.Form) > 0, as.prepares && call.Body != "":
		return http.MethodPost
	case as.prepares, as.effect == "":
		return http.MethodGet
	case as.effect == target.Create:
		return http.MethodPost
	case as.effect == target.Delete:
		return http.MethodDelete
	}
	return http.MethodPut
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

// address is a parsed target url.
type address struct {
	endpoint
	// authority is the host as the Host header has it.
	authority string
	prefix    string
	basicAuth string
}

// endpoint is where connections go.
type endpoint struct {
	secure bool
	host   string
	port   uint16
}

func (e endpoint) String() string {
	scheme := "http://"
	if e.secure {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(e.host, strconv.Itoa(int(e.port)))
}

func portOf(u *url.URL) (port uint16, valid bool) {
	number, err := strconv.ParseUint(cmp.Or(u.Port(), defaultPorts[u.Scheme]), 10, 16)
	if err != nil {
		return 0, false
	}
	return uint16(number), number != 0
}

// parseAddress never quotes the url in an error: it may hold a secret.
func parseAddress(text string, env func(string) (string, error)) (address, error) {
	if text == "" {
		return address{}, errors.New("it is missing; add, for example, url: https://staging.shop.example")
	}
	expanded, err := template.Expand(text, env)
	if err != nil {
		return address{}, err
	}
	u, err := url.Parse(strings.TrimSpace(expanded))
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return address{}, errors.New("this is not an HTTP address; write http://HOST:PORT or https://HOST")
	case u.RawQuery != "" || u.Fragment != "":
		return address{}, errors.New("it has a query or a fragment; move that to the route's path")
	}
	port, valid := portOf(u)
	if !valid {
		return address{}, errors.New("its port is out of range; write one from 1 to 65535")
	}
	parsed := address{
		endpoint:  endpoint{secure: u.Scheme == "https", host: u.Hostname(), port: port},
		authority: u.Host,
		prefix:    strings.TrimSuffix(u.EscapedPath(), "/"),
	}
	if u.User != nil {
		password, _ := u.User.Password()
		parsed.basicAuth = "Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))
	}
	return parsed, nil
}
