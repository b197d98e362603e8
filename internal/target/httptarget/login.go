package httptarget

import (
	"bytes"
	"maps"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/target"
)

// login is what one run of an account's steps gave. Only its jar and its atomic fields change afterwards.
type login struct {
	account  *account
	jar      *cookiejar.Jar
	captured [][]byte
	// pages are the addresses at which the service may ask for the password.
	pages []loginPage
	made  time.Duration
	// confirmed is set once it is known to have lapsed, and renewing while another is being fetched.
	confirmed, renewing atomic.Bool
	// private has the values that its latest prepared request took from pages. Any later reply may repeat them.
	private atomic.Pointer[[]string]
}

// loginPage is an address that a login visited before it was logged in.
type loginPage struct {
	*url.URL
	// hasForm is set if the password was asked for there, or sent there.
	hasForm bool
	// shownBy is the step that was asked for the password there, if its route can fetch the page again.
	shownBy *step
}

func (p loginPage) isNamedSo() bool { return loginWord.MatchString(p.RequestURI()) }

func (a *account) newLogin() *login {
	return &login{account: a, jar: newJar(), captured: make([][]byte, len(a.client.captured))}
}

// loginFailure is empty if the login succeeded.
type loginFailure struct {
	err error
	// refused is set if the service turned down a password, or may have.
	refused    bool
	retryAfter time.Duration
}

// logIn takes the steps with an empty jar.
func (v *visitor) logIn() (*login, loginFailure) {
	if masked := slices.IndexFunc(v.steps, (*step).isMasked); masked >= 0 {
		return nil, loginFailure{refused: true, err: problem.At(v.steps[masked].route.key, "a credential that was typed into the profile was not saved; give it again with --set")}
	}
	l := v.newLogin()
	e := v.newErrand(l)
	// The steps after the last that sends something fetch pages for those who are logged in.
	submit := len(v.steps) - 1
	for i, s := range v.steps {
		if !isSafe(s.route.method) {
			submit = i
		}
	}
	passwordSent := false
	for i, s := range v.steps {
		var reply target.Reply
		request := target.Request{AsWriter: v.isWriter}
		asked := e.urlOf(s.route, &request)
		raw, ok := e.take(s, request, &reply)
		passwordSent = passwordSent || !isSafe(s.route.method) || i == submit
		if !ok {
			failed, class := loginFailure{err: e.mistake, retryAfter: raw.RetryAfter()}, reply.Class()
			failed.refused = passwordSent && class != target.NoReply && class != target.ServerError && class != target.Throttled
			if class == target.Throttled {
				failed.retryAfter = max(failed.retryAfter, firstRefusalPause)
			}
			return nil, failed
		}
		switch {
		case i < submit:
			reached := loginPage{URL: e.at, hasForm: passwordInput.Match(raw.Body)}
			if reached.hasForm && isSafe(s.route.method) && e.at.Host == asked.Host {
				reached.shownBy = s
			}
			l.pages = append(l.pages, loginPage{URL: asked}, reached)
		case i == submit:
			l.pages = append(l.pages, loginPage{URL: asked, hasForm: true})
			if err := e.checkSubmitted(s, asked, raw); err != nil {
				return nil, loginFailure{err: err, refused: true}
			}
		}
	}
	if !e.gotCookie && !slices.ContainsFunc(v.steps, func(s *step) bool { return len(s.captures) > 0 }) {
		return nil, loginFailure{refused: true, err: problem.At(v.key+".login",
			"it set no cookie and captured nothing, so later requests would not be logged in; check the user and the password, or capture the reply's token")}
	}
	l.captured, l.made = e.captured, v.client.inputs.Clock.Now()
	return l, loginFailure{}
}

// isMasked reports whether the step comes from a saved profile, and would send the mask as a password.
func (s *step) isMasked() bool {
	call := s.route.call
	texts := slices.Concat([]string{call.Path, call.Body}, slices.Collect(maps.Values(call.Form)), slices.Collect(maps.Values(call.Headers)))
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, secrets.Mask) })
}

func (e *errand) urlOf(r *route, request *target.Request) *url.URL {
	var sent rendered
	r.renderAttempt(&sent, &attempt{request: request, errand: e})
	return r.urlOf(sent.request)
}

var (
	loginWord     = regexp.MustCompile(`(?i)log[_-]?[io]n|sign[_-]?[io]n`)
	passwordInput = regexp.MustCompile(`(?i)<input\b[^>]*\btype\s*=\s*["']?password\b[^>]*>`)
)

// checkSubmitted finds a wrong password under a status of success, as most login forms answer it. A step with ok is its own judge.
func (e *errand) checkSubmitted(s *step, asked *url.URL, raw target.Raw) error {
	l, landing := e.login, e.next
	if landing == nil && *e.at != *asked {
		landing = e.at
	}
	isLanding := func(page loginPage) bool { return landing != nil && isSamePage(page.URL, landing) }
	sentBack := slices.ContainsFunc(l.pages, func(page loginPage) bool { return isLanding(page) && page.isNamedSo() })
	// A site may have its login form on its home page, where a write that succeeds may lead too.
	l.pages = slices.DeleteFunc(l.pages, func(page loginPage) bool { return isLanding(page) && !page.isNamedSo() })

	asksAgain := s.isAskedFor(raw.Body)
	if s.route.ok != nil || isSafe(s.route.method) || !sentBack && !asksAgain && !l.account.saysLapsed(raw.Message()) {
		return nil
	}
	return problem.At(s.route.key, "the login was not accepted, since the reply asks for it again; check the user and the password, or say with ok how to tell a success")
}

// isAskedFor reports whether a page has a password field that the step fills in.
func (s *step) isAskedFor(page []byte) bool {
	return slices.ContainsFunc(passwordInput.FindAll(page, -1), func(input []byte) bool {
		for name := range s.route.call.Form {
			if bytes.Contains(input, []byte(`"`+name+`"`)) || bytes.Contains(input, []byte(`'`+name+`'`)) || bytes.Contains(input, []byte("name="+name)) {
				return true
			}
		}
		return false
	})
}

// isAskedFor reports whether a page has the login's form. Ask only of one that lacks what was wanted: a page that edits a user has such a field too.
func (a *account) isAskedFor(page []byte) bool {
	return slices.ContainsFunc(a.steps, func(s *step) bool { return s.isAskedFor(page) })
}

// isSamePage allows for the parameters that say where to return to. Where one script serves every page, others say which it is.
func isSamePage(page, other *url.URL) bool {
	if strings.TrimSuffix(page.Path, "/") != strings.TrimSuffix(other.Path, "/") {
		return false
	}
	if loginWord.MatchString(page.Path) {
		return true
	}
	named := loginWord.MatchString(page.RawQuery)
	for name, values := range page.Query() {
		matters := !named || loginWord.MatchString(name+"="+values[0])
		if matters && !strings.HasPrefix(values[0], "/") && (!other.Query().Has(name) || other.Query().Get(name) != values[0]) {
			return false
		}
	}
	return true
}
