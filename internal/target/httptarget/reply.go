package httptarget

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/net/http2"

	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

var (
	errUndecodable = errors.New("the body cannot be decompressed")
	errTooLarge    = fmt.Errorf("a body may have %d MiB, and headers %d KiB in %d lines", maxBody>>20, maxHeaderBytes>>10, maxHeaders)
)

func (r *route) wantsBody(status int, a *attempt, raw *capture) bool {
	return r.searcher != nil || raw != nil && !raw.headersOnly || a.errand != nil ||
		(r.extractor.NeedsBody || r.ok != nil) && r.expects(status, a.request) || r.showsBody(status, a.request)
}

// conclude fills in the reply from a message whose body is still in content, as it came. If raw is set, m.Body is then the plain body.
func (r *route) conclude(m *target.Message, content *body, encoding []byte, sent *rendered, a *attempt, reply *target.Reply, raw *capture) {
	if !isCompressed(encoding) {
		encoding = nil
	}
	// Whoever asks for a copy of the reply, or captures from it, needs the body itself.
	isKnown := raw == nil && a.step == nil && r.extractor.Recall(a.memory.bodies, m, content.text, encoding, &content.memo)
	var decoding error
	if isKnown && encoding != nil {
		content.encoding, m.Packed = encoding, content
	} else {
		m.Body, decoding = content.uncompressed(encoding, a.deadline)
	}
	r.noteVariants(m, encoding != nil)
	r.judge(m, decoding, sent, a, reply)
	if decoding == nil {
		m.Remember()
	}
	r.noteEmptiness(content.size, a.request, reply)
}

// judge fills in the reply from a whole message. decoding is the error from uncompressing its body.
func (r *route) judge(m *target.Message, decoding error, sent *rendered, a *attempt, reply *target.Reply) {
	request := a.request
	reply.Status, m.Clock = m.Status, r.inputs.Clock
	switch {
	case a.step != nil && a.step.follows(m):
	case r.expects(m.Status, request):
		r.extract(m, decoding, request, reply)
		r.checkOK(m, decoding, request, reply)
	case m.Status == http.StatusNotModified && !r.mayGet304(request):
		reply.Fate, reply.Cause = results.Unexpected, "status 304 without a condition"
	default:
		reply.Fate, reply.Cause = results.Unexpected, reply.StatusText()
	}
	r.search(m, decoding, sent, request, reply)
	r.heads[request.Persona].cookie.renew(r, m, sent, reply)
	if a.errand != nil {
		a.errand.judge(r, m, sent, a, reply)
	}
	reply.Parsing = m.Parsing
	if r.shows(reply) {
		r.show(sent, m, a, reply)
	}
}

// causeNotOK is that of a reply which fails its ok test.
const causeNotOK = "reply not ok"

// checkOK finds a refusal under a status of success. A status that only this request allows, such as 404, is not put to the test.
func (r *route) checkOK(m *target.Message, decoding error, request *target.Request, reply *target.Reply) {
	class := target.ClassOf(m.Status)
	if r.ok == nil || reply.Fate != results.Answered || m.Status == request.Also || class != target.OK && class != target.Redirected {
		return
	}
	switch holds, _ := r.ok(m); {
	case holds:
	case decoding != nil:
		fail(reply, fmt.Errorf("%w: %w", errUndecodable, decoding), time.Time{})
	default:
		refuse(reply, target.Refused, causeNotOK)
		reply.Err = r.notOK
	}
}

// refuse makes a refusal of a reply whose status does not say so. Nothing that was read from it counts.
func refuse(reply *target.Reply, class target.Class, cause string) {
	*reply = target.Reply{Fate: results.Unexpected, Cause: cause, Status: reply.Status, Resent: reply.Resent, Search: reply.Search, Value: reply.Value[:0]}
	reply.SetClass(class)
}

func (r *route) extract(m *target.Message, decoding error, request *target.Request, reply *target.Reply) {
	if decoding != nil && r.extractor.NeedsBody {
		fail(reply, fmt.Errorf("%w: %w", errUndecodable, decoding), time.Time{})
		return
	}
	r.extractor.Extract(m, request, reply)
	// Another page, a redirect or a refusal may well have something where a key's page has its value.
	if len(request.Path) > 0 && len(request.ID) == 0 || m.Status == request.Also {
		reply.Value, reply.HasValue, reply.Version = reply.Value[:0], false, results.Version{}
	}
}

func (r *route) expects(status int, request *target.Request) bool {
	switch {
	case request.Absent && status == http.StatusNotFound, request.Also != 0 && status == request.Also, request.Deserves(status):
		return true
	case status == http.StatusNotModified && (request.Condition != "" || !r.mayGet304(request)):
		return request.Condition != ""
	case len(r.expected) > 0:
		return slices.Contains(r.expected, status)
	}
	return status/100 == 2 || status == http.StatusNotModified
}

// mayGet304 is false for a read that holds no copy, which a 304 leaves with nothing to show.
func (r *route) mayGet304(request *target.Request) bool {
	return request.Write || request.Purge || request.Condition != "" || r.heads[request.Persona].conditional
}

// noteEmptiness finds replies without their content on a route that has no value to miss: an empty page where others had a body.
func (r *route) noteEmptiness(size int, request *target.Request, reply *target.Reply) {
	switch {
	case r.extractor.HasValue(), reply.Fate != results.Answered, reply.Status != http.StatusOK, reply.Degraded:
	case !request.ShowsKey(), request.Write, request.Purge, r.methodOf(request) == http.MethodHead:
	case size == 0:
		reply.NoValue = r.hadContent.Load()
	case !r.hadContent.Load():
		r.hadContent.Store(true)
	}
}

// fail fills in the reply from a transport error. deadline is zero if it cannot be the reason.
func fail(reply *target.Reply, err error, deadline time.Time) {
	if errors.Is(err, errNoMemory) {
		reply.Err, reply.Fate, reply.Cause = errNoMemory, results.Lost, "generator out of memory for replies"
		return
	}
	timedOut := !deadline.IsZero() && !time.Now().Before(deadline) || errors.Is(err, errTooSlow)
	reply.Fail(err, timedOut, causeOf(err))
	if reply.Cause == tooLarge {
		reply.Err = errTooLarge
	}
	if target.OutOfFiles(err) {
		ranOutOfFiles.Store(true)
	}
}

const tooLarge = "reply too large"

// causeOf names the errors that only HTTP has, and is empty for any other.
func causeOf(err error) string {
	var reset http2.StreamError
	switch {
	case errors.Is(err, errClientCertificate):
		return "TLS handshake failed: client certificate"
	case errors.Is(err, errNoHTTP2):
		return "server does not speak HTTP/2"
	case errors.Is(err, errNotProcessed):
		return "stream refused"
	case errors.As(err, &reset):
		return "stream reset"
	case errors.Is(err, target.ErrHandshake):
		return "TLS handshake failed"
	case errors.Is(err, fasthttp.ErrBodyTooLarge), isSmallBuffer(err):
		return tooLarge
	case errors.Is(err, errUndecodable):
		return "undecodable body"
	case errors.Is(err, errSessionEnded):
		return "connection closed"
	}
	return ""
}
