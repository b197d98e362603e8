package target

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/template"
)

// Preview is a request as it would be sent. Any part may hold secrets.
type Preview struct {
	Method, Path string
	// Headers has a line for each.
	Headers string
	Body    []byte
	Syntax  template.Syntax
}

// Preview implements Previewer.
func (h *HTTP) Preview(request *Request) Preview {
	r, token := h.routeOf(request), []byte(secrets.Mask)
	if h.token != nil && h.token.current.Load() != nil {
		token = h.token.current.Load().text
	}
	var out rendered
	r.render(&out, request, token)
	line, headers, _ := strings.Cut(string(out.request[:len(out.request)-len(out.body)]), "\r\n")
	return Preview{Method: r.method, Path: strings.Fields(line)[1], Headers: headers, Body: out.body, Syntax: r.syntax}
}

// Columns implements Previewer.
func (h *HTTP) Columns(request *Request) []int { return h.routeOf(request).columns }

// purgeCall goes to the route's own server unless it names another.
func (r Read) purgeCall() Call {
	call := *r.Purge
	call.Method = cmp.Or(call.Method, "PURGE")
	if call.URL == "" {
		call.URL, call.TLS, call.HTTP2 = r.URL, cmp.Or(call.TLS, r.TLS), cmp.Or(call.HTTP2, r.HTTP2)
	}
	return call
}

// CacheHeader returns a standard header by which the reply shows that it came from a cache, or nothing.
func (r Raw) CacheHeader() string {
	// Varnish also sends an Age of 0 with what it has just fetched.
	if age, _ := strconv.Atoi(r.Header.Get("Age")); age > 0 {
		return "Age: " + strconv.Itoa(age)
	}
	for _, name := range presetNames() {
		for _, value := range r.Header.Values(presets[name].header) {
			// Squid and others follow the word with their own name.
			word, _, _ := strings.Cut(value, " ")
			if hit, _ := presets[name].judge(value); hit || isOneOf(word, "HIT", "TCP_HIT", "TCP_MEM_HIT") {
				return presets[name].header + ": " + value
			}
		}
	}
	return ""
}

// Class is what the status means.
func (r Raw) Class() Class { return ClassOf(r.Status) }

// StatusText is, for example, "status 404".
func (r Raw) StatusText() string { return StatusCause(r.Status) }

// Location returns the address that the reply points to, if any.
func (r Raw) Location() string { return r.Header.Get("Location") }

// RetryAfter returns how long the reply asks the client to wait, or 0.
func (r Raw) RetryAfter() time.Duration {
	asked := r.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(asked, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(asked)
	if err != nil {
		return 0
	}
	// The server's own date, since its clock need not agree with ours.
	now, err := http.ParseTime(r.Header.Get("Date"))
	if err != nil {
		return max(time.Until(until), 0)
	}
	return max(until.Sub(now), 0)
}

// JSONAt returns the field as JSON text, and so with its type. It is empty unless the field is a JSON path.
func (r Raw) JSONAt(f *Field) string {
	if f == nil || f.JSON == "" {
		return ""
	}
	if found := gjson.GetBytes(r.Body, JSONPath(f.JSON)); gjson.Valid(found.Raw) {
		return found.Raw
	}
	return ""
}
