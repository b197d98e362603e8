package httptarget

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// lapseSign is what one reply says of the login.
type lapseSign uint8

const (
	noLapse lapseSign = iota
	turnedAway
	// ledToLogin is a redirect to one of the login's pages after a request that changes something. A site that asks
	// for the password at /admin leads there after a write that it has carried out, too.
	ledToLogin
)

var errMayHaveActed = errors.New("it led to a page of the login, and may have been carried out, so it was not sent again; " +
	"if a success leads there, say with ok how to tell one")

// signOfLapse judges a reply. next is where it redirects to, if anywhere, and changes says that its request may not be repeated.
func (l *login) signOfLapse(r *route, m *target.Message, next *url.URL, changes bool, reply *target.Reply) lapseSign {
	switch {
	case len(l.account.steps) == 0, r.showsPrivateText(reply):
		return noLapse
	case r.ok != nil && reply.Fate == results.Answered && okHolds(r, m):
		return noLapse // the route's own test says that it was carried out
	case target.ClassOf(m.Status) == target.Unauthorised && reply.Fate != results.Answered:
		return turnedAway
	case reply.NoValue && !changes && isSafe(r.method) && l.account.isAskedFor(m.Plain()):
		return turnedAway
	case l.account.saysLapsed(m):
		return turnedAway
	case next == nil || len(l.pagesAt(next, changes)) == 0:
		return noLapse
	case next.RequestURI() == "/" && slices.Contains(r.expected, m.Status):
		return noLapse // a login may take its token from the home page, where a write that expects a redirect may well end
	case changes:
		return ledToLogin
	}
	return turnedAway
}

func (a *account) saysLapsed(m *target.Message) bool {
	if a.lapsed == nil {
		return false
	}
	lapsed, _ := a.lapsed(m)
	return lapsed
}

// pagesAt lists the login's pages that have the address. After a change it leaves out those that the login only passed through.
func (l *login) pagesAt(address *url.URL, afterChange bool) []loginPage {
	return slices.DeleteFunc(slices.Clone(l.pages), func(page loginPage) bool {
		return !isSamePage(page.URL, address) || afterChange && !page.hasForm && !page.isNamedSo()
	})
}

// settleRedirect finds out what a reply that was ledToLogin meant. It stands if the login holds.
func (e *errand) settleRedirect(r *route, s *step, request *target.Request, reply *target.Reply) {
	now, pages := e.client.inputs.Clock.Now, e.login.pagesAt(e.next, true)
	began := now()
	// A refusal is sure only at a page that is there for logging in, and only if a success would not lead there.
	comesBack := e.asksToComeBack() && slices.ContainsFunc(pages, loginPage.isNamedSo)
	isUnusual := r.succeededOtherwise.Load() || s == nil && !slices.Contains(r.expected, reply.Status)
	switch {
	case !comesBack && e.isLoggedIn(pages, request):
	case comesBack, isUnusual && slices.ContainsFunc(pages, func(page loginPage) bool { return page.hasForm && page.isNamedSo() }):
		e.lapsed = true
		refuse(reply, target.Unauthorised, causeLapsed)
	default:
		// The write itself may have ended the login, as when it empties a cache that holds the sessions.
		e.lapsed, e.mayHaveActed = true, true
		refuse(reply, target.Redirected, causeLapsed)
		reply.Err = errMayHaveActed
	}
	reply.Parsing += now() - began
}

// isLoggedIn fetches the login's form once more, and reports whether the service no longer shows it.
func (e *errand) isLoggedIn(pages []loginPage, request *target.Request) bool {
	at := slices.IndexFunc(pages, func(page loginPage) bool { return page.shownBy != nil })
	if at < 0 || e.login.confirmed.Load() {
		return false
	}
	fetch := *pages[at].shownBy
	fetch.captures = nil
	probe := &errand{client: e.client, login: e.login, captured: e.captured}
	raw, _ := probe.take(&fetch, target.Request{Path: []byte(pages[at].RequestURI()), AsWriter: hasWritersAgent(request)}, &target.Reply{})
	return target.ClassOf(raw.Status) == target.OK && !passwordInput.Match(raw.Body)
}

// asksToComeBack reports whether the redirect names the path that was asked for, as /login?next=/edit/7 does.
func (e *errand) asksToComeBack() bool {
	query, _ := url.QueryUnescape(e.next.RawQuery) // one that cannot be read names no path
	return len(e.at.Path) > 1 && strings.Contains(query, e.at.Path)
}

func okHolds(r *route, m *target.Message) bool {
	holds, _ := r.ok(m)
	return holds
}

// showsPrivateText reports whether the reply leaks a text, which a second try must not make unseen.
func (r *route) showsPrivateText(reply *target.Reply) bool {
	if r.searcher == nil {
		return false
	}
	for i, rule := range r.searcher.rules {
		if rule.Test == nil && reply.Search.Broken.Has(i) {
			return true
		}
	}
	return false
}
