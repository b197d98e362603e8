package httptarget

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/target"
)

const maxRedirects = 10

// compileDetours needs every route compiled, and valid. A detour has none of the step's own headers, which were meant for its host.
func (h *Client) compileDetours() {
	routes := slices.Clone(h.routes)
	for _, s := range h.steps {
		for _, o := range h.origins {
			if o == s.route.origin {
				continue
			}
			known := routes[slices.IndexFunc(routes, func(r *route) bool { return r.origin == o })].call
			call := target.Call{URL: known.URL, TLS: known.TLS, HTTP2: known.HTTP2, Path: "/", Expect: s.route.expected, OK: s.route.call.OK}
			call.Headers = withoutHeaders(nil, contentType) // a body brings its own
			detour, err := h.newRoute(s.route.key, call, s.role)
			if err == nil {
				s.detours = append(s.detours, detour)
			}
		}
	}
}

// follows reports whether the reply is a redirect that the step goes after.
func (s *step) follows(m *target.Message) bool {
	return locationOf(m) != "" && !slices.Contains(s.route.expected, m.Status)
}

// keepsMethod reports whether a change is to be sent again at a redirect's address (RFC 9110, section 15.4). A browser would also
// repeat a PUT or a DELETE after a 302. But many services answer a success so, and their list of all items would then get the DELETE.
func keepsMethod(status int, method string) bool {
	return status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect || status == http.StatusMovedPermanently && method != http.MethodPost
}

// dropContentHeaders is for a request whose body a redirect has taken away. It reuses the head's memory.
func dropContentHeaders(head []byte) []byte {
	kept := head[:0]
	for line := range bytes.Lines(head) {
		name, _, _ := bytes.Cut(line, []byte(":"))
		if !slices.Contains([]string{"content-type", "content-encoding", "content-language", "content-location"}, strings.ToLower(string(name))) {
			kept = append(kept, line...)
		}
	}
	return kept
}

// locationOf is empty unless the reply is a redirect.
func locationOf(m *target.Message) string {
	all := m.Headers.PeekAll("Location")
	if target.ClassOf(m.Status) != target.Redirected || len(all) == 0 {
		return ""
	}
	return string(all[0])
}

// routeToNext follows a redirect only to an address that the profile names, since those are the ones that were allowed.
func (e *errand) routeToNext(s *step, from *route, redirects int) (*route, error) {
	const stay = "list the redirect's status under expect to stop there"
	switch {
	case e.next == nil || e.next.Scheme != "http" && e.next.Scheme != "https":
		return nil, errors.New("it is redirected to something that is no HTTP address; " + stay)
	case redirects == maxRedirects:
		return nil, fmt.Errorf("it is still redirected after %d times, last to %s; check the path, or %s", maxRedirects, e.shownPath(e.next), stay)
	}
	to := endpointOf(e.next)
	// Behind a proxy that ends TLS, a service names its own Host with https.
	if to == endpointOf(e.at) || strings.EqualFold(withoutDefaultPort(e.next), withoutDefaultPort(e.at)) && endpointOf(e.at) != from.endpoint() && !from.origin.secure {
		return from, nil
	}
	for _, r := range append([]*route{s.route}, s.detours...) {
		if r.endpoint() == to {
			return r, nil
		}
	}
	return nil, fmt.Errorf("it is redirected to %s, which no url in the profile names; give that as the url of a step, or %s", to, stay)
}

func (r *route) endpoint() endpoint {
	e := r.origin.endpoint
	e.host = strings.ToLower(e.host)
	return e
}

func withoutDefaultPort(u *url.URL) string {
	return strings.TrimSuffix(u.Host, ":"+defaultPorts[u.Scheme])
}

func endpointOf(u *url.URL) endpoint {
	port, _ := portOf(u) // no origin has the port 0
	return endpoint{secure: u.Scheme == "https", host: strings.ToLower(u.Hostname()), port: port}
}
