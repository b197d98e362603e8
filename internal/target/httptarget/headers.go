package httptarget

import (
	"bytes"
	"net/http"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// A service may know a client by its User-Agent, and show it its own writes while all others see an old copy. MediaWiki does.
const (
	userAgent   = "User-Agent"
	readerAgent = "cachedrill"
	writerAgent = "cachedrill-writer"

	acceptEncoding = "Accept-Encoding"
	askForGzip     = acceptEncoding + ": gzip"
)

var (
	encodingVariants = []string{askForGzip, "no " + acceptEncoding}
	profileVariant   = []string{"the profile's headers"}
)

// head is a request from the end of its path to the last header but Content-Length, for one persona.
type head struct {
	asReader, asWriter template.Template
	// marksWriter is set if the two differ.
	marksWriter bool
	// choosesEncoding is set if the profile leaves Accept-Encoding to cachedrill.
	choosesEncoding bool
	// conditional is set if the profile's own headers allow for a 304.
	conditional bool
}

// compileHead takes all of a request's headers, and as own those of the route and the persona. A User-Agent among those stands as it is.
func compileHead(own, all target.Headers, writer string, scope template.Scope, http2 bool) (head, error) {
	compile := func(headers target.Headers) (template.Template, error) {
		lines, err := headers.Compile(scope, http2)
		return template.Join(template.Literal(" HTTP/1.1\r\n"), lines), err
	}
	asReader, err := compile(all)
	compiled := head{asReader: asReader, asWriter: asReader, marksWriter: !own.Names(userAgent)}
	if compiled.marksWriter {
		// Its mistakes are those of the key that it came from, and are reported there.
		compiled.asWriter, _ = compile(all.With("", map[string]string{userAgent: writer}))
	}
	// A part of a compressed body cannot be unpacked, so browsers ask for none with a Range.
	compiled.choosesEncoding = !all.Names(acceptEncoding) && all.Value("Range") == ""
	compiled.conditional = all.Value("If-None-Match") != "" || all.Value("If-Modified-Since") != ""
	return compiled, err
}

// writerAgentOf is the writer's User-Agent on a route that sets none. One for the whole target
// is kept in front, since a site may ask for a contact there or let a drill in by it.
func (h *Client) writerAgentOf(write bool) string {
	shared := target.Headers{}.With("", h.config.Headers).Value(userAgent)
	agent := strings.TrimSpace(shared + " " + writerAgent)
	if write {
		return agent
	}
	// The writer's reads must look like its writes.
	for _, name := range h.config.WriteNames() {
		headers := target.Headers{}.With("", h.config.Writes[name].Headers)
		if headers.Names(userAgent) && !strings.Contains(headers.Value(userAgent), "${value}") {
			return headers.Value(userAgent)
		}
	}
	return agent
}

// hasWritersAgent leaves a purge the readers' headers, since a cache may purge only the copy that they select.
func hasWritersAgent(request *target.Request) bool {
	return request.Write || request.AsWriter && !request.Purge
}

// sendAsWriter is for a target with a User-Agent of its own, which may let in only that very text. If the writer's gets 403
// before it has ever been let in, later requests have the profile's. A read is sent again so, but a write never is.
func (h *Client) sendAsWriter(r *route, a *attempt, reply *target.Reply, raw *capture) {
	accepted := &h.markAcceptedInReads
	if !a.repeatable() {
		accepted = &h.markAcceptedInWrites // a firewall may check only these
	}
	a.unmarked = h.markRefused.Load()
	r.exchange(a, reply, raw)
	if !a.unmarked && reply.Status == http.StatusForbidden && !accepted.Load() {
		if !a.repeatable() {
			h.markRefused.Store(true)
			return
		}
		a.unmarked = true
		reply.Reset()
		r.exchange(a, reply, raw)
	}
	switch {
	case reply.Fate != results.Answered || reply.Status == http.StatusForbidden:
	case !a.unmarked:
		accepted.Store(true)
	default:
		h.markRefused.Store(true)
		if !h.warnedOfMark.Swap(true) && h.inputs.Warn != nil {
			h.inputs.Warn("the target refuses " + writerAgent + " in the User-Agent, so the writer has that of the readers; " +
				"if the service shows a client its own writes, that hides staleness, so give the write routes a User-Agent that it lets in")
		}
	}
}

func (h *head) appendTo(out []byte, request *target.Request, variables [][]byte, unmarked bool) []byte {
	if hasWritersAgent(request) && !unmarked {
		out = h.asWriter.Append(out, variables)
	} else {
		out = h.asReader.Append(out, variables)
	}
	if h.choosesEncoding && !request.Write && request.Variant == 0 {
		out = append(out, askForGzip+"\r\n"...)
	}
	return append(out, request.Condition...)
}

// Variants implements target.Varier.
func (h *Client) Variants(route int) []string {
	r := h.reads[route]
	switch {
	case !r.heads[0].choosesEncoding:
		return profileVariant
	case r.variesByEncoding.Load(), r.link > 0 && h.reads[r.link].variesByEncoding.Load():
		return encodingVariants
	}
	return encodingVariants[:1:1]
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
