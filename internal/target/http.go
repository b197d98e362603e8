package target

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/cachedrill/cachedrill/internal/problem"
	"github.com/cachedrill/cachedrill/results"
)

// HTTP is a Target that speaks HTTP/1.1. In steady state a request allocates
// nothing: it borrows a connection, appends to a pre-rendered request, and lets
// fasthttp parse the reply. Library clients are slower, and retry silently.
type HTTP struct {
	config        *Config
	inputs        Inputs
	reads, writes []*route
	origins       []*origin
}

// NewHTTP compiles the routes. It makes no lookup or connection.
func NewHTTP(config *Config, inputs Inputs) (*HTTP, error) {
	h := &HTTP{config: config, inputs: inputs}
	var problems problem.List
	compile := func(key string, read Read, write bool) *route {
		r, err := h.newRoute(key, read.Call, write)
		problems.Add("", err)
		reader, err := newReplyReader(read)
		problems.Add(key, err)
		if r != nil {
			r.reader = reader
		}
		return r
	}
	for _, name := range config.ReadNames() {
		h.reads = append(h.reads, compile("reads."+name, config.Reads[name], false))
	}
	for _, name := range config.WriteNames() {
		h.writes = append(h.writes, compile("writes."+name, Read{Call: config.Writes[name].Call}, true))
	}
	return h, problems.Err()
}

func (h *HTTP) originOf(a address) *origin {
	at := slices.IndexFunc(h.origins, func(o *origin) bool { return o.endpoint == a.endpoint })
	if at < 0 {
		at, h.origins = len(h.origins), append(h.origins, newOrigin(a.endpoint))
	}
	return h.origins[at]
}

// Hosts lists the hosts that requests go to.
func (h *HTTP) Hosts() []string {
	var hosts []string
	for _, o := range h.origins {
		hosts = append(hosts, o.host)
	}
	return hosts
}

// Origins lists where requests go, as in "https://shop.example:443".
func (h *HTTP) Origins() []string {
	var origins []string
	for _, o := range h.origins {
		origins = append(origins, o.String())
	}
	return origins
}

// Do implements Target.
func (h *HTTP) Do(request *Request, reply *Reply) {
	reply.Reset()
	routes := h.reads
	if request.Write {
		routes = h.writes
	}
	r := routes[request.Route]
	now := time.Now()
	deadline := now.Add(h.config.Timeout)
	c, err := r.origin.take(now, deadline)
	if err != nil {
		reply.Unsent = true
		reply.fail(err, deadline)
		return
	}
	r.render(c, request)
	if err := c.exchange(r.method == http.MethodHead, deadline); err != nil {
		c.close()
		reply.fail(err, deadline)
		return
	}
	r.judge(c, request, reply)
	r.origin.giveBack(c, now)
}

func (r *route) judge(c *connection, request *Request, reply *Reply) {
	reply.Status = c.response.StatusCode()
	if !r.expects(reply.Status, request.Absent) {
		reply.Fate, reply.Cause = results.Unexpected, StatusCause(reply.Status)
		return
	}
	m, err := c.message(r.reader.needsBody)
	if err != nil {
		reply.fail(errors.Join(errUndecodable, err), time.Time{})
		return
	}
	r.reader.read(m, request.Absent, reply)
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
	for _, o := range h.origins {
		o.close()
	}
}
