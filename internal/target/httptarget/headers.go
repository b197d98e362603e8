package httptarget

import (
	"bytes"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/target"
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
	// choosesEncoding is set if the profile leaves Accept-Encoding to cachedrill.
	choosesEncoding bool
}

// compileHead takes the headers that the route and the persona add to the target's, and those of them all together.
func compileHead(own, all target.Headers, writer string, scope template.Scope, http2 bool) (head, error) {
	compile := func(headers target.Headers) (template.Template, error) {
		lines, err := headers.Compile(scope, http2)
		return template.Join(template.Literal(" HTTP/1.1\r\n"), lines), err
	}
	asReader, err := compile(all)
	compiled := head{asReader: asReader, asWriter: asReader}
	if !own.Names(userAgent) {
		// Its mistakes are those of the key that it came from, and are reported there.
		compiled.asWriter, _ = compile(all.With("", map[string]string{userAgent: writer}))
	}
	// A part of a compressed body cannot be unpacked, so browsers ask for none with a Range.
	compiled.choosesEncoding = !all.Names(acceptEncoding) && all.Value("Range") == ""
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

// appendTo leaves a purge the readers' headers, since a cache may purge only the copy that they select.
func (h *head) appendTo(out []byte, request *target.Request, variables [][]byte) []byte {
	if request.Write || request.AsWriter && !request.Purge {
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
