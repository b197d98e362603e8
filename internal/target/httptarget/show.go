package httptarget

import (
	"bytes"
	"cmp"
	"iter"
	"net/http"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// showsBody reports whether the tap may want the body of a reply with this status.
func (r *route) showsBody(status int, request *target.Request) bool {
	tap := r.inputs.Tap
	return tap != nil && (tap.WantsAll() || !r.expects(status, request) && tap.WantsFailure(r.key, target.StatusCause(status)))
}

// shows reports whether the tap wants the request that got this reply.
func (r *route) shows(reply *target.Reply) bool {
	tap := r.inputs.Tap
	if tap == nil {
		return false
	}
	cause := failureOf(reply)
	return tap.WantsAll() || cause != "" && tap.WantsFailure(r.key, cause)
}

// failureOf is empty unless the target is to blame for the reply.
func failureOf(reply *target.Reply) string {
	switch {
	case reply.Fate == results.Lost:
		return ""
	case reply.Fate == results.Answered && reply.NoValue:
		return "no value"
	}
	return reply.Cause
}

// show copies a request for the tap. m is nil if no whole reply came.
func (r *route) show(sent *rendered, m *target.Message, a *attempt, reply *target.Reply) {
	t := target.Transcript{
		Route: r.key, Key: string(a.request.ID), Origin: r.origin.String(), Cause: failureOf(reply), Problem: reply.Problem(),
		Leaked: reply.OtherKey != "" || reply.Search.Broken.Any(),
	}
	t.Sent.Method, t.Sent.Path, t.Sent.Headers = sent.head()
	t.Sent.Body = startOf(sent.body)
	if m != nil {
		t.Got = target.Raw{Status: m.Status, Header: copyHeaders(m), Body: startOf(m.Plain())}
	}
	// Such a reply may hand out a token that no capture has found, and that so is no known secret.
	if a.step != nil && (a.step.logsIn || t.Cause != "" && len(a.step.captures) > 0) {
		t.Got.Body = []byte(secrets.MaskTokens(string(t.Got.Body)))
	}
	if a.errand != nil {
		a.errand.tellSecrets(r.urlOf(sent.request))
		t.Private = slices.Concat(a.errand.privateValues(), *cmp.Or(a.errand.login.private.Load(), new([]string)))
	}
	if a.tentative && reply.Class() == target.Unauthorised && !r.inputs.Tap.WantsAll() {
		a.held = new(t)
		return
	}
	r.inputs.Tap.Show(t)
}

// showHeld is for a refusal that was not made good.
func (h *Client) showHeld(held *target.Transcript) {
	if held != nil {
		h.inputs.Tap.Show(*held)
	}
}

// showUnanswered renders the request again, since one that found no connection never was.
func (r *route) showUnanswered(a *attempt, reply *target.Reply) {
	var sent rendered
	r.renderAttempt(&sent, a)
	r.show(&sent, nil, a, reply)
}

func startOf(body []byte) []byte { return bytes.Clone(body[:min(len(body), target.MaxTranscriptBody)]) }

// headerLister is the headers of any reply.
type headerLister interface {
	All() iter.Seq2[[]byte, []byte]
}

func copyHeaders(m *target.Message) http.Header {
	copied := http.Header{}
	headers, lists := m.Headers.(headerLister)
	if lists {
		for name, value := range headers.All() {
			copied.Add(string(name), string(value))
		}
	}
	return copied
}
