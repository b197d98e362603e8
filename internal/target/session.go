package target

import (
	"maps"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
)

// Session is a client that has its own cookies and captured values.
type Session struct {
	Login   []Step            `yaml:"login" doc:"The requests that log in, in order. They are sent again when the login has lapsed. Without them, the session only keeps cookies."`
	Headers map[string]string `yaml:"headers" doc:"Added to every request in the session once it is logged in, such as Authorization: Bearer ${access}."`
	Lapsed  *Test             `yaml:"lapsed" doc:"How to tell a reply to someone who is no longer logged in, besides a 401, a 403 and a redirect to the login."`
}

// Step is a request that prepares others: one of a login, or one before a write.
type Step struct {
	URL     string             `yaml:"url" doc:"Replaces the target's url, or before a write that route's."`
	TLS     *tlsconfig.Config  `yaml:"tls" doc:"Replaces the target's tls block for this request."`
	HTTP2   *bool              `yaml:"http2" doc:"Replaces the target's http2 for this request."`
	Method  string             `yaml:"method" doc:"Default GET, or POST with a form or a body."`
	Path    string             `yaml:"path" required:"true" doc:"Path and query, such as /login."`
	Headers map[string]string  `yaml:"headers" doc:"Added to the target's headers. An empty value removes one."`
	Body    string             `yaml:"body" doc:"The request body."`
	Form    map[string]string  `yaml:"form" doc:"The fields of a form, which are sent as the body."`
	Expect  []int              `yaml:"expect" doc:"The statuses that are no error. Default 2xx. A redirect is followed unless it is listed."`
	OK      *Test              `yaml:"ok" doc:"What the reply must have, besides its status."`
	Capture map[string]Capture `yaml:"capture" doc:"Values to take from the reply. Later requests use each as ${NAME}."`
}

// Call is the step's request.
func (s Step) Call() Call {
	return Call{URL: s.URL, TLS: s.TLS, HTTP2: s.HTTP2, Method: s.Method, Path: s.Path, Headers: s.Headers, Body: s.Body, Form: s.Form, Expect: s.Expect, OK: s.OK}
}

// Capture says where a value for later requests is: at a place in the reply, or in a cookie.
type Capture struct {
	Field  `yaml:",inline"`
	Cookie string `yaml:"cookie" doc:"A cookie that the session holds after the reply."`
}

// SessionNames lists the sessions in order.
func (c *Config) SessionNames() []string { return slices.Sorted(maps.Keys(c.Sessions)) }
