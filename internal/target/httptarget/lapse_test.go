package httptarget

import (
	"net/http"
	"slices"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// newAdminSite has its login form at a page that shows a dashboard once the visitor is logged in. Its write fetches no form.
func newAdminSite(door, afterWrite string, onWrite func(*memberSite)) *memberSite {
	s := newMemberSite()
	s.changeSession(func(c *target.Session) { c.Login[0].Path = door })
	s.changeWrite(func(w *target.Write) { w.Before, w.Form = nil, map[string]string{"price": "${value}"} })
	s.turnAway = func(ctx *fasthttp.RequestCtx) { redirect(ctx, http.StatusFound, door) }
	s.first = func(ctx *fasthttp.RequestCtx) bool {
		_, loggedIn := s.tokens[string(ctx.Request.Header.Cookie("sid"))]
		switch path := string(ctx.Path()); {
		case path == door && !ctx.IsPost() && loggedIn:
			ctx.SetBodyString("<h1>Dashboard</h1>")
		case path == door && !ctx.IsPost():
			ctx.Response.Header.Add("Set-Cookie", "guest=1")
			ctx.SetBodyString(`<input name="csrf" value="a+b/c=1234"><input type="password" name="pw">`)
		case path == "/edit/1" && loggedIn:
			s.prices = append(s.prices, string(ctx.FormValue("price")))
			onWrite(s)
			redirect(ctx, http.StatusFound, afterWrite)
		default:
			return false
		}
		return true
	}
	return s
}

func TestASuccessThatLeadsToTheLoginsPageIsSentOnce(t *testing.T) {
	for _, door := range []string{"/admin", "/login"} {
		s := newAdminSite(door, door, func(*memberSite) {})
		s.run(func() {
			first, second := s.write("1"), s.write("2")
			if !slices.Equal(s.prices, []string{"1", "2"}) || s.logins != 1 || first.Fate != results.Answered || second.Parsing != siteDelay {
				t.Errorf("%s: stored %q after %d logins; %+v, %+v", door, s.prices, s.logins, first, second)
			}
		})
	}
}

func TestAWriteThatEndsItsOwnLoginIsSentOnce(t *testing.T) {
	for _, door := range []string{"/admin", "/login"} {
		s := newAdminSite(door, door, func(s *memberSite) { clear(s.tokens) })
		s.run(func() {
			first := s.write("1")
			s.write("2")
			if !slices.Equal(s.prices, []string{"1", "2"}) || first.Fate == results.Answered || first.Class().IsRefusal() || first.Unsent {
				t.Errorf("%s: stored %q; %+v", door, s.prices, first)
			}
		})
	}
}

func TestAWriteThatIsLedToTheLoginIsSentAgainOnlyIfSuccessesGoElsewhere(t *testing.T) {
	for door, want := range map[string][]string{"/login": {"1", "2", "3"}, "/admin": {"1", "3"}} {
		s := newAdminSite(door, "/home", func(*memberSite) {})
		s.run(func() {
			s.write("1")
			clear(s.tokens)
			second := s.write("2")
			s.write("3")
			if !slices.Equal(s.prices, want) || s.logins != 2 || (second.Fate == results.Answered) != slices.Contains(want, "2") {
				t.Errorf("%s: stored %q after %d logins; %+v", door, s.prices, s.logins, second)
			}
		})
	}
}
