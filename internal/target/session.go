package target

import (
	"maps"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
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

// CapturedBy lists the names that the steps capture.
func CapturedBy(steps []Step) (names []string) {
	for _, step := range steps {
		names = append(names, slices.Sorted(maps.Keys(step.Capture))...)
	}
	return names
}

// Captured lists, once each, the names that any login or before request captures. Their variables follow those of the columns.
func (c *Config) Captured() []string {
	var names []string
	for _, session := range c.Sessions {
		names = append(names, CapturedBy(session.Login)...)
	}
	for _, write := range c.Writes {
		names = append(names, CapturedBy(write.Before)...)
	}
	for _, read := range c.Reads {
		if read.Purge != nil {
			names = append(names, CapturedBy(read.Purge.Before)...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// WithCaptured adds the captured names to a result of Scope. Only those that are known by then can be used.
func (c *Config) WithCaptured(scope template.Scope, known []string) template.Scope {
	scope.Variables = slices.Clone(scope.Variables)
	for _, name := range c.Captured() {
		if !slices.Contains(known, name) {
			name = ""
		}
		scope.Variables = append(scope.Variables, name)
	}
	return scope
}

// CheckSession checks the value of a session key.
func (c *Config) CheckSession(name string) error {
	switch _, known := c.Sessions[name]; {
	case name == "" || known:
		return nil
	case len(c.Sessions) == 0:
		return problem.At("session", "there is no session %q; describe it under target.sessions, as in %[1]s: {login: [{path: /login, form: {user: drill}}]}", name)
	}
	return problem.At("session", "there is no session %q; %s", name, problem.Suggest(name, c.SessionNames()))
}
