// Package httptarget sends a run's reads and writes to a service, over HTTP/1.1 or HTTP/2.
package httptarget

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// Driver is the driver.Target for http:// and https://.
type Driver struct{}

// Check implements driver.Target.
func (Driver) Check(config *target.Config, inputs target.Inputs) error {
	_, err := New(config, inputs)
	return errors.Join(config.CheckLimits(), config.CheckRoutes(inputs.Columns), err)
}

// Hosts implements driver.Target.
func (Driver) Hosts(config *target.Config, inputs target.Inputs) ([]string, error) {
	h, err := New(config, inputs)
	return h.distinct(func(o *origin) string { return o.host }), err
}

// Open implements driver.Target. Its description lists where requests go, as in "https://shop.example:443".
func (Driver) Open(config *target.Config, options driver.TargetOptions) (target.Target, string, error) {
	h, err := New(config, options.Inputs)
	if err == nil {
		err = h.startToken()
	}
	if err != nil {
		h.Close()
		return nil, "", err
	}
	return h, strings.Join(h.distinct((*origin).describe), ", "), nil
}

// Client is a target.Target that speaks HTTP/1.1 or HTTP/2. In steady state a request
// allocates nothing: it borrows a connection, appends to a pre-rendered request, and
// reads the reply where it lies. Library clients are slower, and retry silently.
type Client struct {
	config        *target.Config
	inputs        target.Inputs
	handler       fasthttp.RequestHandler
	reads, writes []*route
	// purges is indexed as the named reads are, and is nil where a route has none.
	purges  []*route
	origins []*origin
	token   *tokenRenewer
	memory  *memoryBudget

	// accounts has the sessions by name, and captured the names of all values that steps capture.
	accounts map[string]*account
	captured []string
	// routes has every route that was compiled, steps included.
	routes []*route
	steps  []*step
	// typedCookies has the cookies that the profile's headers name, by their text there.
	typedCookies map[string]*typedCookie
	agents       agents
	secrets      secretKeeper
	// pace is nil unless the run has a rate cap.
	pace func()
}

// New compiles the routes. It makes no lookup or connection, and runs no command.
func New(config *target.Config, inputs target.Inputs) (*Client, error) {
	return NewInProcess(config, inputs, nil)
}

// NewInProcess is New for a client whose requests go to handler, in place of the network.
func NewInProcess(config *target.Config, inputs target.Inputs, handler fasthttp.RequestHandler) (*Client, error) {
	if inputs.Clock == nil {
		inputs.Clock = clock.NewReal()
	}
	h := &Client{config: config, inputs: inputs, handler: handler, memory: newMemoryBudget()}
	h.captured, h.typedCookies, h.secrets.tell = config.Captured(), map[string]*typedCookie{}, inputs.Secret
	h.agents.choices = writerAgents(config, inputs)
	var problems problem.List
	problems.Add("", h.compileAccounts())
	compile := func(key string, read target.Read) *route {
		r, err := h.newRead(key, read)
		problems.Add("", err)
		return r
	}
	for _, name := range config.ReadNames() {
		h.reads = append(h.reads, compile("reads."+name, config.Reads[name]))
		var purge *route
		if config.Reads[name].Purge != nil {
			var err error
			purge, err = h.newChange("reads."+name+".purge", purgeCall(config.Reads[name]), role{})
			problems.Add("", err)
		}
		h.purges = append(h.purges, purge)
	}
	for _, name := range config.WriteNames() {
		r, err := h.newWrite("writes."+name, config.Writes[name])
		problems.Add("", err)
		h.writes = append(h.writes, r)
	}
	if config.Token != nil {
		problems.Add("token", (*tokenSource)(config.Token).validate(inputs))
		h.token = newTokenRenewer((*tokenSource)(config.Token), inputs)
	}
	if problems.Err() == nil {
		problems.Add("", h.compileLinks(compile))
	}
	if problems.Err() == nil {
		h.compileReadBacks()
		h.compileDetours()
		h.searchWith(newSearcher(inputs.Personas, inputs.Env))
		return h, h.checkNothingIsUnused()
	}
	return h, problems.Err()
}

// newRead returns nil, beside an error, only if the route has no address.
func (h *Client) newRead(key string, read target.Read) (*route, error) {
	var problems problem.List
	r, err := h.newRoute(key, read.Call, role{})
	problems.Add("", err)
	extractor, err := target.NewExtractor(read)
	problems.Add(key, err)
	if len(read.Before) > 0 {
		problems.Addf(key+".before", "a read is one request; move these to the login of a session, or use follow")
	}
	if r == nil {
		return nil, problems.Err()
	}
	r.extractor, r.readBacks = extractor, map[string]*route{}
	if read.Browser != nil {
		r.browsers, err = h.newBrowsers(key, *read.Browser, r)
		problems.Add(key+".browser", err)
	}
	return r, problems.Err()
}

func (h *Client) newWrite(key string, write target.Write) (*route, error) {
	var problems problem.List
	call, as := editCall(write), role{effect: write.Does(), edits: write.Edit != nil}
	r, err := h.newChange(key, call, as)
	problems.Add("", err)
	if r == nil {
		return nil, problems.Err()
	}
	r.editor, err = h.newEditor(key, write, func(key string, fetch target.Call) *route {
		as.captured = target.CapturedBy(call.Before)
		r.fetch, err = h.newStep(key, fetch, nil, as)
		if problems.Err() == nil { // or it would repeat the mistakes in the write's path and headers
			problems.Add("", err)
		}
		return r.fetch.route
	})
	problems.Add("", err)
	return r, problems.Err()
}

// newChange compiles a write or a purge, with the requests that go before it.
func (h *Client) newChange(key string, call target.Call, as role) (*route, error) {
	var problems problem.List
	before, err := h.newSteps(key+".before", call.Before, &call, as)
	problems.Add("", err)
	as.captured, as.keepsCookies = target.CapturedBy(call.Before), as.edits || len(before) > 0
	r, err := h.newRoute(key, call, as)
	problems.Add("", err)
	extractor, err := target.NewExtractor(target.Read{Call: call})
	problems.Add(key, err)
	if r != nil {
		r.extractor, r.before = extractor, before
	}
	return r, problems.Err()
}

// checkNothingIsUnused refuses settings that would otherwise be ignored in silence.
func (h *Client) checkNothingIsUnused() error {
	var problems problem.List
	if h.token != nil && !slices.ContainsFunc(h.routes, func(r *route) bool { return r.usesToken }) {
		problems.Addf("token", `no request uses it; add, for example, headers: {Authorization: "Bearer ${token}"}`)
	}
	if h.config.TLS != nil && !slices.ContainsFunc(h.origins, func(o *origin) bool { return o.secure }) {
		problems.Addf("tls", "no url begins with https://; change the url, or remove this block")
	}
	return problems.Err()
}

// startToken fetches the first token, if the target has one, and keeps it fresh until Close.
func (h *Client) startToken() error {
	if h.token == nil {
		return nil
	}
	return problem.Under("token", h.token.start())
}

func (h *Client) distinct(describe func(*origin) string) []string {
	var all []string
	for _, o := range h.origins {
		if text := describe(o); !slices.Contains(all, text) {
			all = append(all, text)
		}
	}
	return all
}

// Do implements target.Target.
func (h *Client) Do(request *target.Request, reply *target.Reply) {
	if h.follows(request) {
		h.follow(request, reply, h.Do)
		return
	}
	if request.Via != target.PastBrowsers && !request.Write && !request.Head && h.reads[request.Route].browsers != nil {
		h.reads[request.Route].browsers.do(request, reply)
		return
	}
	h.do(request, reply, nil)
}

// Inspect implements target.Inspector.
func (h *Client) Inspect(request *target.Request, reply *target.Reply) target.Raw {
	var raw capture
	if h.follows(request) {
		h.follow(request, reply, func(step *target.Request, reply *target.Reply) { raw.Raw = h.Inspect(step, reply) })
	} else {
		h.do(request, reply, &raw)
	}
	return raw.Raw
}

func (h *Client) routeOf(request *target.Request) *route {
	switch {
	case request.Write:
		return h.writes[request.Route]
	case request.Purge:
		return h.purges[request.Route]
	case request.ReadsBack > 0:
		r := h.reads[request.Route]
		return cmp.Or(r.readBacks[h.writes[request.ReadsBack-1].call.Session], r)
	}
	return h.reads[request.Route]
}

// capture asks for a copy of the reply.
type capture struct {
	target.Raw
	headersOnly bool
}

// attempt is one request on its way.
type attempt struct {
	request         *target.Request
	token           []byte
	began, deadline time.Time
	memory          *memoryBudget
	// agent indexes the writer's User-Agents.
	agent int
	// errand is nil outside a session, and step unless the request prepares another.
	errand *errand
	step   *step
	// tentative is set if a refusal may yet be made good. The tap is then not shown it, and held has its transcript.
	tentative bool
	held      *target.Transcript
}

// repeatable reports whether the request changes nothing, and so may be sent twice.
func (a *attempt) repeatable() bool {
	if a.step != nil {
		return isSafe(a.step.route.methodOf(a.request))
	}
	return !a.request.Write && !a.request.Purge
}

func isSafe(method string) bool { return method == http.MethodGet || method == http.MethodHead }

func (h *Client) do(request *target.Request, reply *target.Reply, raw *capture) {
	r := h.routeOf(request)
	if v := h.visitorOf(r, request); v != nil {
		v.do(r, request, reply, raw)
		return
	}
	h.send(r, &attempt{request: request}, reply, raw)
}

// Pace implements target.Pacer.
func (h *Client) Pace(wait func()) { h.pace = wait }

// send has the whole timeout for this one request.
func (h *Client) send(r *route, a *attempt, reply *target.Reply, raw *capture) {
	if h.pace != nil && !a.request.Admitted {
		h.pace()
	}
	reply.Reset()
	now := time.Now()
	a.began, a.deadline, a.memory = now, now.Add(h.config.Timeout), h.memory
	var token *credential
	if r.usesToken {
		token = h.token.current.Load()
		if token.expired(now) {
			reply.Unsent = true
			h.token.markExpired(reply)
			return
		}
		a.token = token.text
	}
	if hasWritersAgent(a.request) && len(r.heads[a.request.Persona].asWriter) > 1 {
		h.sendAsWriter(r, a, reply, raw)
	} else {
		r.exchange(a, reply, raw)
	}
	if r.usesToken && reply.Fate == results.Unexpected && reply.Class() == target.Unauthorised && token.expired(time.Now()) {
		h.token.markExpired(reply) // it ran out on the way
	}
}

func (r *route) exchange(a *attempt, reply *target.Reply, raw *capture) {
	if r.origin.http2 {
		r.overHTTP2(a, reply, raw)
	} else {
		r.overHTTP1(a, reply, raw)
	}
	if reply.Status == 0 && r.shows(reply) {
		r.showUnanswered(a, reply)
	}
}

// Close implements target.Target.
func (h *Client) Close() {
	if h.token != nil {
		h.token.stop()
	}
	for _, o := range h.origins {
		o.close()
	}
}

// Preview implements target.Previewer.
func (h *Client) Preview(request *target.Request) target.Preview {
	r, token := h.routeOf(request), []byte(secrets.Mask)
	if h.token != nil && h.token.current.Load() != nil {
		token = h.token.current.Load().text
	}
	var out rendered
	r.render(&out, request, token)
	_, path, headers := out.head()
	return target.Preview{Method: r.method, Path: path, Headers: headers, Body: out.body, Syntax: r.syntax}
}

// Columns implements target.Previewer.
func (h *Client) Columns(request *target.Request) []int {
	r := h.routeOf(request)
	columns := slices.Clone(r.columns)
	for _, s := range r.before {
		columns = append(columns, s.route.columns...)
	}
	if r.fetch != nil {
		columns = append(columns, r.fetch.route.columns...)
	}
	slices.Sort(columns)
	return slices.Compact(columns)
}

// purgeCall goes to the route's own server unless it names another.
func purgeCall(r target.Read) target.Call {
	call := *r.Purge
	if len(call.Form) == 0 {
		call.Method = cmp.Or(call.Method, "PURGE")
	}
	if call.URL == "" {
		call.URL, call.TLS, call.HTTP2 = r.URL, cmp.Or(call.TLS, r.TLS), cmp.Or(call.HTTP2, r.HTTP2)
	}
	return call
}

// Preconnect implements target.Preconnector. A load that had to open the connections
// itself would fall behind while connecting, and so need more.
func (h *Client) Preconnect(route, connections int) {
	o := h.reads[route].origin
	if h.handler != nil || o.http2 {
		return
	}
	reserveFiles(h.config.MaxInFlight)
	now := time.Now()
	a := attempt{request: &target.Request{}, began: now, deadline: now.Add(min(h.config.Timeout, time.Second))}
	opened := make([]*connection, connections)
	var opening sync.WaitGroup
	for i := range opened {
		opening.Go(func() { opened[i], _ = o.take(&a, false) })
	}
	opening.Wait()
	for _, c := range opened {
		if c != nil {
			o.release(c, time.Now())
		}
	}
}

// ranOutOfFiles is of the whole process, as the limit is.
var ranOutOfFiles atomic.Bool

// FreeFiles implements target.FileFreer.
func (h *Client) FreeFiles() {
	if !ranOutOfFiles.Load() {
		return
	}
	for _, o := range h.origins {
		o.mu.Lock()
		for _, s := range o.servers {
			closeAll(s.removeIdle(anyConnection))
		}
		o.mu.Unlock()
	}
}
