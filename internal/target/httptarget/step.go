package httptarget

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const maxSteps = 20

// step is a request that prepares others.
type step struct {
	role
	route    *route
	captures []captureRule
	// detours has a route to each of the target's other origins, for a redirect.
	detours []*route
}

// newSteps compiles a login's steps, or those before the given call.
func (h *Client) newSteps(key string, configs []target.Step, prepared *target.Call, as role) ([]*step, error) {
	if len(configs) > maxSteps {
		return nil, problem.At(key, "%d requests are over the limit; use at most %d", len(configs), maxSteps)
	}
	var problems problem.List
	var steps []*step
	for i, config := range configs {
		key := fmt.Sprintf("%s.%d", key, i)
		as.captured = target.CapturedBy(configs[:i])
		s, err := h.newStep(key, config.Call(), prepared, as)
		problems.Add("", err)
		s.captures, err = h.compileCaptures(config.Capture)
		problems.Add(key+".capture", err)
		steps = append(steps, s)
	}
	return steps, problems.Err()
}

// newStep sends a step before a call to that call's server and as its client, unless the step names a url.
func (h *Client) newStep(key string, call target.Call, prepared *target.Call, as role) (*step, error) {
	if prepared != nil {
		call.Session = prepared.Session
	}
	if prepared != nil && call.URL == "" {
		call.URL, call.TLS, call.HTTP2 = prepared.URL, cmp.Or(call.TLS, prepared.TLS), cmp.Or(call.HTTP2, prepared.HTTP2)
		own, inherited := target.Headers{}.With("", call.Headers), target.Headers{}.With("", prepared.Headers)
		call.Headers = maps.Collect(maps.All(call.Headers))
		for _, name := range []string{"Host", "Authorization", "Cookie", userAgent} {
			usesCapture := func(captured string) bool { return strings.Contains(inherited.Value(name), "${"+captured+"}") }
			if inherited.Names(name) && !own.Names(name) && !slices.ContainsFunc(target.CapturedBy(prepared.Before), usesCapture) {
				call.Headers[name] = inherited.Value(name)
			}
		}
	}
	as.prepares, as.edits = true, false
	r, err := h.newRoute(key, call, as)
	s := &step{role: as, route: r}
	h.steps = append(h.steps, s)
	return s, err
}

// errand is one try at a request in a session, with the steps that it takes.
type errand struct {
	client *Client
	login  *login
	// captured has the login's values and then those of the steps, by their names' indexes.
	captured [][]byte
	// data has the indexes of those that are the key's own data, and no secrets.
	data []int
	// tentative is set if a lapse may yet be made good.
	tentative bool
	// hidden has the hidden values of the form that is being edited.
	hidden []string

	// The rest is about the latest reply. lapsed says that it was one to a client that is not logged in.
	lapsed, gotCookie bool
	// sign is what it said by itself, and mayHaveActed that its request may have been carried out although the login has lapsed.
	sign         lapseSign
	mayHaveActed bool
	// redirected is set if a step's reply is not from the step's own address.
	redirected bool
	// at is what was asked for, and next where a redirect leads.
	at, next *url.URL
	sentBody []byte
	sentType string
	held     *target.Transcript
	// mistake says what is wrong with a step, by its key.
	mistake error
}

// send is Client.send in the errand's session. s is nil unless the request is a step.
func (e *errand) send(r *route, s *step, request *target.Request, reply *target.Reply, raw *capture) {
	e.lapsed, e.sign, e.next, e.held = false, noLapse, nil, nil
	if missing := slices.IndexFunc(r.captured, func(i int) bool { return e.captured[i] == nil }); missing >= 0 {
		e.mistake = r.uncaptured(missing, reply)
		return
	}
	a := attempt{request: request, errand: e, step: s, tentative: e.tentative}
	e.client.send(r, &a, reply, raw)
	if e.sign == ledToLogin {
		e.settleRedirect(r, s, request, reply)
	}
	switch {
	case !e.tentative:
	case e.lapsed:
		e.held = a.held
	default:
		e.client.showHeld(a.held)
	}
}

// uncaptured is for a request that uses a value of a persona's session, and is sent outside that session.
func (r *route) uncaptured(which int, reply *target.Reply) error {
	err := problem.At(r.key, "${%s} is captured by a session that this request is not sent in; give the route a session that captures it", r.client.captured[r.captured[which]])
	reply.Reset()
	reply.Fate, reply.Cause, reply.Err, reply.Unsent = results.Lost, causeNoCapture, err, true
	return err
}

// judge adds to route.judge what only a session or a step can find.
func (e *errand) judge(r *route, m *target.Message, sent *rendered, a *attempt, reply *target.Reply) {
	e.at, e.next = r.urlOf(sent.request), nil
	e.keepCookies(m, e.at, reply)
	if location := locationOf(m); location != "" {
		e.next, _ = resolveLink(e.at, location) // an address that cannot be read leads nowhere
	}
	if a.step == nil || !a.step.logsIn {
		e.sign = e.login.signOfLapse(r, m, e.next, !a.repeatable(), reply)
	}
	e.lapsed = e.sign == turnedAway
	if e.sign == noLapse && reply.Fate == results.Answered && !a.repeatable() {
		r.succeededOtherwise.Store(true)
	}
	switch {
	case e.lapsed && reply.Class() != target.Unauthorised && reply.Class() != target.ServerError:
		refuse(reply, target.Unauthorised, causeLapsed)
	case a.step == nil || reply.Fate != results.Answered:
	case a.step.follows(m):
		_, _, headers := sent.head()
		e.sentBody, e.sentType = slices.Clone(sent.body), sentHeader(headers, contentType)
	default:
		e.capture(a.step, a.request, m, reply)
		if reply.Cause == causeNoCapture && !a.step.logsIn {
			e.suspectLapse()
		}
	}
}

// suspectLapse is for a page that lacks its form or its token. Many sites answer a visitor who is no longer logged in
// with such a page and status 200, and only a new login can tell whether that is the reason.
func (e *errand) suspectLapse() { e.lapsed = len(e.login.account.steps) > 0 }

// take sends a step and follows its redirects. If it fails, reply says how and e.mistake why.
func (e *errand) take(s *step, request target.Request, reply *target.Reply) (_ target.Raw, ok bool) {
	r := s.route
	for redirects := 0; ; redirects++ {
		var raw capture
		e.redirected = redirects > 0
		e.send(r, s, &request, reply, &raw)
		if reply.Fate != results.Answered {
			e.mistake = cmp.Or(e.mistake, s.failure(reply))
			return raw.Raw, false
		}
		if !s.follows(raw.Message()) {
			return raw.Raw, true
		}
		method := r.methodOf(&request)
		var err error
		r, err = e.routeToNext(s, r, redirects)
		if err != nil {
			e.mistake = problem.Under(s.route.key, err)
			refuse(reply, target.Refused, "redirect not followed")
			return raw.Raw, false
		}
		request.Path, request.Query, request.Head = []byte(e.next.RequestURI()), nil, method == http.MethodHead
		request.Method, request.Body, request.Condition = "", nil, ""
		if !isSafe(method) && keepsMethod(raw.Status, method) {
			request.Method, request.Body = method, append([]byte{}, e.sentBody...)
			if r != s.route && e.sentType != "" {
				request.Condition = contentType + ": " + e.sentType + "\r\n"
			}
		}
	}
}

func (s *step) failure(reply *target.Reply) error {
	remedy := "check the request, or list the status under expect"
	switch class := reply.Class(); {
	case class == target.NoReply:
		remedy = "check the url and tls, and that the service is up"
	case class == target.ServerError, class == target.Throttled:
		remedy = "check that the service is well, and try again"
	case s.logsIn && !isSafe(s.route.method) && class != target.Absent && class != target.Redirected:
		remedy = "check the user and the password, and that the request has the token and fields that the service wants"
	case class == target.Unauthorised:
		remedy = "check that the session's login works, and that its user may do this"
	}
	key := s.route.key
	if reply.Cause == causeNotOK {
		key += ".ok"
	}
	return problem.At(key, "the request failed: %s; %s", reply.Problem(), remedy)
}

// stepRequest is what a step sends for the request that it prepares.
func stepRequest(request *target.Request) target.Request {
	return target.Request{
		ID: request.ID, Rank: request.Rank, Client: request.Client, Persona: request.Persona,
		Value: request.Value, ValueJSON: request.ValueJSON, Version: request.Version, AsWriter: request.Write,
	}
}

// prepare takes the steps before a request, and returns what is then to be sent. If that is nil, reply says why.
func (e *errand) prepare(r *route, request *target.Request, reply *target.Reply) *target.Request {
	for _, s := range r.before {
		if _, ok := e.take(s, stepRequest(request), reply); !ok {
			e.leaveUnsent("before: ", reply)
			return nil
		}
	}
	if r.editor == nil {
		return request
	}
	fetched, ok := e.take(r.fetch, stepRequest(request), reply)
	if !ok {
		e.leaveUnsent("edit: ", reply)
		return nil
	}
	if r.editor.Form != "" {
		e.hidden = secrets.HiddenValues(string(fetched.Body))
	}
	edited := *request
	if len(r.call.Form) > 0 || r.call.Body != "" || request.Body != nil {
		var own rendered
		r.renderAttempt(&own, &attempt{request: request, errand: e})
		edited.Body = own.body
	}
	reply.Reset()
	prepared := r.editor.apply(&edited, e.at.RequestURI(), fetched, reply)
	if prepared == nil {
		e.suspectLapse()
		reply.Err = e.noteRedirect(reply.Err)
	}
	return prepared
}

// noteRedirect adds to what a page lacks that it is not the page which was asked for.
func (e *errand) noteRedirect(lack error) error {
	if !e.redirected {
		return lack
	}
	p := problem.All(lack)[0]
	return problem.At(p.Key, "%s. That page is %s, after a redirect; if it is a login, give the write a session whose user may edit", p.Message, e.shownPath(e.at))
}

// prepareWrite does all that goes before a write, and returns what would then be sent. If that is nil, reply says why.
func (h *Client) prepareWrite(request *target.Request, reply *target.Reply) (prepared *target.Request) {
	r := h.routeOf(request)
	v := h.visitorOf(r, request)
	if v == nil {
		return request
	}
	v.try(r, request, reply, func(_ *errand, ready *target.Request) { prepared = ready })
	return prepared
}

// leaveUnsent makes a step's failure that of the request which it was to prepare.
func (e *errand) leaveUnsent(prefix string, reply *target.Reply) {
	class := reply.Class()
	*reply = target.Reply{Fate: reply.Fate, Cause: prefix + reply.Cause, Err: e.mistake, Status: reply.Status, Unsent: true, Value: reply.Value[:0]}
	// That a step's page is not found says nothing about the key.
	if class == target.Absent {
		class = target.Refused
	}
	reply.SetClass(class)
}
