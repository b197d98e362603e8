package target

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/results"
)

// HTTP is a Target that speaks HTTP/1.1 or HTTP/2. In steady state an HTTP/1.1 request
// allocates nothing: it borrows a connection, appends to a pre-rendered request, and
// lets fasthttp parse the reply. Library clients are slower, and retry silently.
type HTTP struct {
	config        *Config
	inputs        Inputs
	reads, writes []*route
	// purges is indexed as the named reads are, and is nil where a route has none.
	purges  []*route
	origins []*origin
	token   *tokenKeeper
	room    *room
}

// NewHTTP compiles the routes. It makes no lookup or connection, and runs no command.
func NewHTTP(config *Config, inputs Inputs) (*HTTP, error) {
	if inputs.Clock == nil {
		inputs.Clock = clock.NewReal()
	}
	h := &HTTP{config: config, inputs: inputs, room: newRoom()}
	var problems problem.List
	compile := func(key string, read Read, effect Effect) *route {
		r, err := h.newRoute(key, read.Call, effect)
		problems.Add("", err)
		reader, err := newReplyReader(read)
		problems.Add(key, err)
		if r != nil {
			r.reader = reader
			if read.Browser != nil {
				r.browsers, err = h.newBrowsers(key, *read.Browser, r)
				problems.Add(key+".browser", err)
			}
		}
		return r
	}
	for _, name := range config.ReadNames() {
		h.reads = append(h.reads, compile("reads."+name, config.Reads[name], ""))
		var purge *route
		if config.Reads[name].Purge != nil {
			purge = compile("reads."+name+".purge", Read{Call: config.Reads[name].purgeCall()}, "")
		}
		h.purges = append(h.purges, purge)
	}
	for _, name := range config.WriteNames() {
		h.writes = append(h.writes, compile("writes."+name, Read{Call: config.Writes[name].Call}, config.Writes[name].Does()))
	}
	if config.Token != nil {
		problems.Add("token", config.Token.validate(inputs))
		h.token = newTokenKeeper(config.Token, inputs)
	}
	if problems.Err() == nil {
		problems.Add("", h.compileLinks(compile))
	}
	if problems.Err() == nil {
		h.searchWith(newSearcher(inputs.Personas, inputs.Env))
		return h, h.checkNothingIsUnused()
	}
	return h, problems.Err()
}

// checkNothingIsUnused refuses settings that would otherwise be ignored in silence.
func (h *HTTP) checkNothingIsUnused() error {
	var problems problem.List
	if h.token != nil && !slices.ContainsFunc(slices.Concat(h.reads, h.writes, h.purges), func(r *route) bool { return r != nil && r.usesToken }) {
		problems.Addf("token", `no request uses it; add, for example, headers: {Authorization: "Bearer ${token}"}`)
	}
	if h.config.TLS != nil && !slices.ContainsFunc(h.origins, func(o *origin) bool { return o.secure }) {
		problems.Addf("tls", "no url begins with https://; change the url, or remove this block")
	}
	return problems.Err()
}

// Start fetches the first token, if the target has one, and keeps it fresh until Close.
func (h *HTTP) Start() error {
	if h.token == nil {
		return nil
	}
	return problem.Under("token", h.token.start())
}

// Hosts lists the hosts that requests go to.
func (h *HTTP) Hosts() []string { return h.distinct(func(o *origin) string { return o.host }) }

// Origins lists where requests go, as in "https://shop.example:443".
func (h *HTTP) Origins() []string { return h.distinct((*origin).String) }

func (h *HTTP) distinct(describe func(*origin) string) []string {
	var all []string
	for _, o := range h.origins {
		if text := describe(o); !slices.Contains(all, text) {
			all = append(all, text)
		}
	}
	return all
}

// Do implements Target.
func (h *HTTP) Do(request *Request, reply *Reply) {
	if h.follows(request) {
		h.follow(request, reply, h.Do)
		return
	}
	if request.Via != PastBrowsers && !request.Write && !request.Head && h.reads[request.Route].browsers != nil {
		h.reads[request.Route].browsers.do(request, reply)
		return
	}
	h.do(request, reply, nil)
}

// Inspect implements Inspector.
func (h *HTTP) Inspect(request *Request, reply *Reply) Raw {
	var raw Raw
	if h.follows(request) {
		h.follow(request, reply, func(step *Request, reply *Reply) { raw = h.Inspect(step, reply) })
		return raw
	}
	h.do(request, reply, &raw)
	return raw
}

func (h *HTTP) routeOf(request *Request) *route {
	switch {
	case request.Write:
		return h.writes[request.Route]
	case request.Purge:
		return h.purges[request.Route]
	}
	return h.reads[request.Route]
}

// attempt is one request on its way.
type attempt struct {
	request         *Request
	token           []byte
	began, deadline time.Time
	room            *room
}

func (h *HTTP) do(request *Request, reply *Reply, raw *Raw) {
	reply.Reset()
	r := h.routeOf(request)
	now := time.Now()
	a := attempt{request: request, began: now, deadline: now.Add(h.config.Timeout), room: h.room}
	var token *credential
	if r.usesToken {
		token = h.token.current.Load()
		if token.expired(now) {
			reply.Unsent = true
			h.token.blame(reply)
			return
		}
		a.token = token.text
	}
	if r.origin.http2 {
		r.overHTTP2(&a, reply, raw)
	} else {
		r.overHTTP1(&a, reply, raw)
	}
	refused := reply.Status == http.StatusUnauthorized || reply.Status == http.StatusForbidden
	if refused && reply.Fate == results.Unexpected && r.usesToken && token.expired(time.Now()) {
		h.token.blame(reply) // it ran out on the way
	}
}

func (r *route) overHTTP1(a *attempt, reply *Reply, raw *Raw) {
	c, err := r.origin.take(a.began, a.deadline)
	if err != nil {
		reply.Unsent = true
		reply.fail(err, a.deadline)
		return
	}
	r.render(&c.rendered, a.request, a.token)
	c.body.room = a.room
	err = c.exchange(r.methodOf(a.request) == http.MethodHead, a.deadline)
	if err == nil {
		err = c.readBody(r.wantsBody(c.response.StatusCode(), a.request, raw))
	}
	if err != nil {
		c.body.release()
		c.close()
		reply.Unsent = errors.Is(err, errHandshake)
		reply.fail(err, a.deadline)
		return
	}
	m, err := c.message(a.deadline)
	if r.accepts(m.status, a.request, reply) {
		r.extract(m, err, a.request, reply)
	}
	r.search(m, err, &c.rendered, a.request, reply)
	if raw != nil {
		*raw = c.raw()
	}
	r.origin.giveBack(c, a.began)
}

func (r *route) wantsBody(status int, request *Request, raw *Raw) bool {
	return r.searcher != nil || raw != nil && !raw.headersOnly || r.reader.needsBody && r.expects(status, request)
}

// accepts notes the status, and reports whether it is an expected one.
func (r *route) accepts(status int, request *Request, reply *Reply) bool {
	reply.Status = status
	if !r.expects(status, request) {
		reply.Fate, reply.Cause = results.Unexpected, StatusCause(status)
		return false
	}
	return true
}

func (r *route) extract(m *message, decoding error, request *Request, reply *Reply) {
	if decoding != nil && r.reader.needsBody {
		reply.fail(fmt.Errorf("%w: %w", errUndecodable, decoding), time.Time{})
		return
	}
	r.reader.read(m, !request.ShowsKey(), reply)
	// Another page, a redirect or a refusal may well have something where a key's page has its value.
	if len(request.Path) > 0 && len(request.ID) == 0 || m.status == request.Also {
		reply.Value, reply.HasValue, reply.Version = reply.Value[:0], false, results.Version{}
	}
}

var statusCauses = func() (causes [600]string) {
	for status := range causes {
		causes[status] = "status " + strconv.Itoa(status)
	}
	return causes
}()

// StatusCause is the Reply.Cause of an unexpected status.
func StatusCause(status int) string {
	if status < 0 || status >= len(statusCauses) {
		return "status out of range"
	}
	return statusCauses[status]
}

// Close implements Target.
func (h *HTTP) Close() {
	if h.token != nil {
		h.token.stop()
	}
	for _, o := range h.origins {
		o.close()
	}
}
