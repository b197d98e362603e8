package httptarget

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/target"
)

const (
	acceptEncoding = "Accept-Encoding"
	askForGzip     = acceptEncoding + ": gzip"
)

// The variants of a route, in the order of Request.Variant.
var (
	encodingVariants = []string{askForGzip, "no " + acceptEncoding}
	profileVariant   = []string{"the profile's headers"}
)

// head is a request from the end of its path to the last header but Content-Length, for one persona.
type head struct {
	asReader template.Template
	// asWriter has one for each User-Agent that the writer may try.
	asWriter []template.Template
	cookie   cookieHeader
	// credentials names the headers that say who the client is, and that neither the route nor the persona has chosen.
	credentials []string
	// agent is the User-Agent of asReader, and ownAgent the one that stands for the writer too, if the profile has one.
	agent, ownAgent string
	// account is nil unless the request keeps cookies.
	account *account
	// choosesEncoding is set if the profile leaves Accept-Encoding to cachedrill.
	choosesEncoding bool
	// conditional is set if the profile's own headers allow for a 304.
	conditional bool
}

// compileHeads lays the headers of the session, the route and each persona over the defaults, in that order.
func (h *Client) compileHeads(r *route, defaults target.Headers, scope template.Scope, as role) error {
	add := func(persona target.Persona) error {
		session := cmp.Or(persona.Session, r.call.Session)
		layOver := func(base target.Headers) target.Headers {
			return base.With("sessions."+session+".headers", h.config.Sessions[session].Headers).With(r.key+".headers", r.call.Headers).With("headers", persona.Headers)
		}
		compiled, err := h.compileHead(layOver(nil), layOver(defaults), h.writerAgentsOf(as), scope, r.origin.http2)
		compiled.credentials = inheritedCredentials(target.Headers{}.With("", r.call.Headers).With("", persona.Headers), layOver(defaults))
		compiled.account = h.accounts[session]
		if compiled.account == nil && as.keepsCookies {
			compiled.account = h.newAccount("", target.Session{})
		}
		r.heads = append(r.heads, compiled)
		return err
	}
	err := add(target.Persona{})
	if !as.logsIn {
		for _, name := range h.inputs.Personas.Names() {
			_ = add(h.inputs.Personas[name]) // each part has been checked
		}
	}
	return err
}

// compileHead takes all of a request's headers, and as own those that are not the whole target's. A User-Agent among those stands as it is.
func (h *Client) compileHead(own, all target.Headers, writerAgents []string, scope template.Scope, http2 bool) (head, error) {
	cookie, others := all.Split("Cookie")
	compile := func(headers target.Headers) (template.Template, error) {
		lines, err := headers.Compile(scope, http2)
		return template.Join(template.Literal(" HTTP/1.1\r\n"), lines), err
	}
	asReader, err := compile(others)
	cookieLine, cookieErr := cookie.Compile(scope, http2)
	compiled := head{asReader: asReader, cookie: h.newCookieHeader(cookieLine, scope), agent: all.Value(userAgent), ownAgent: own.Value(userAgent)}
	if own.Names(userAgent) {
		writerAgents = []string{own.Value(userAgent)}
	}
	for _, agent := range writerAgents {
		// Its mistakes are those of the key that it came from, and are reported there.
		asWriter, _ := compile(others.With("", map[string]string{userAgent: agent}))
		compiled.asWriter = append(compiled.asWriter, asWriter)
	}
	// A part of a compressed body cannot be unpacked, so browsers ask for none with a Range.
	compiled.choosesEncoding = !all.Names(acceptEncoding) && all.Value("Range") == ""
	compiled.conditional = all.Value("If-None-Match") != "" || all.Value("If-Modified-Since") != ""
	return compiled, errors.Join(err, cookieErr)
}

func (h *head) uses(variable int) bool {
	return h.asReader.Uses(variable) || h.asWriter[0].Uses(variable) || h.cookie.line.Uses(variable)
}

// appendHead follows a request line that ends in its path.
func (r *route) appendHead(out []byte, a *attempt, variables [][]byte) []byte {
	request := a.request
	h := &r.heads[request.Persona]
	if hasWritersAgent(request) {
		out = h.asWriter[min(a.agent, len(h.asWriter)-1)].Append(out, variables)
	} else {
		out = h.asReader.Append(out, variables)
	}
	if a.errand != nil {
		out = h.cookie.appendWith(out, variables, a.errand.login.jar.Cookies(r.urlOf(out)))
	} else {
		out = h.cookie.append(out, variables)
	}
	encoding := request.Variant
	if encoding > 0 && len(r.optionalCredentials()) > 0 {
		encoding = request.Variant / 2
		for _, name := range r.optionalCredentials() {
			if request.Variant%2 == 1 && a.errand == nil && slices.Contains(h.credentials, name) {
				out = removeHeader(out, name)
			}
		}
	}
	if h.choosesEncoding && !request.Write && encoding == 0 {
		out = append(out, askForGzip+"\r\n"...)
	}
	return append(out, request.Condition...)
}

// Variants implements target.Varier.
func (h *Client) Variants(route int) []string {
	r, variants := h.reads[route], encodingVariants[:1:1]
	switch {
	case !r.heads[0].choosesEncoding:
		variants = profileVariant
	case r.variesByEncoding.Load(), r.link > 0 && h.reads[r.link].variesByEncoding.Load():
		variants = encodingVariants
	}
	optional := r.optionalCredentials()
	if len(optional) == 0 {
		return variants
	}
	// A variant keeps its number if another encoding turns up later.
	var both []string
	var without string
	for _, name := range optional {
		without += " and no " + http.CanonicalHeaderKey(name)
	}
	for _, variant := range variants {
		both = append(both, variant, variant+without)
	}
	return both
}

// noteVariants remembers for good that the route has a copy for each encoding. Many servers say so only
// on the replies that they compress, and some not even there, so a compressed reply counts without its Vary.
func (r *route) noteVariants(m *target.Message, compressed bool) {
	if !r.variesByEncoding.Load() && (compressed || variesBy(m, acceptEncoding)) {
		r.variesByEncoding.Store(true)
	}
}

func variesBy(m *target.Message, header string) bool {
	for _, line := range m.Headers.PeekAll("Vary") {
		for name := range bytes.SplitSeq(line, []byte(",")) {
			if bytes.EqualFold(bytes.TrimSpace(name), []byte(header)) {
				return true
			}
		}
	}
	return false
}
