package httptarget

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const (
	password = "p&ss w0rd+%$"
	// siteDelay is how long the site takes over each request.
	siteDelay = 10 * time.Millisecond
)

// memberSite is a service with a login form, a price that only members see, and a form to change it.
type memberSite struct {
	*Client
	clock   *clock.Virtual
	config  *target.Config
	inputs  target.Inputs
	secrets secrets.Registry

	// tokens has each session's form token. With rotates, fetching the form replaces it.
	tokens           map[string]string
	rotates          bool
	password         string
	attempts, logins int
	prices           []string
	// turnAway answers someone who is not logged in. first, if it reports true, has answered a request.
	turnAway func(*fasthttp.RequestCtx)
	first    func(*fasthttp.RequestCtx) bool
}

func redirect(ctx *fasthttp.RequestCtx, status int, to string) {
	ctx.SetStatusCode(status)
	ctx.Response.Header.Set("Location", to)
}

func newMemberSite() *memberSite {
	s := &memberSite{clock: clock.NewVirtual(), tokens: map[string]string{}, password: password}
	s.turnAway = func(ctx *fasthttp.RequestCtx) { redirect(ctx, http.StatusFound, "/login?next="+string(ctx.Path())) }
	s.inputs = target.Inputs{Clock: s.clock, Secret: s.secrets.Add}
	field := func(name string) map[string]target.Capture {
		return map[string]target.Capture{name: {Field: target.Field{CSS: "input[name=csrf]", Attr: "value"}}}
	}
	s.config = &target.Config{URL: "http://shop.test", Sessions: map[string]target.Session{"editor": {Login: []target.Step{
		{Path: "/login", Capture: field("csrf")},
		{Path: "/login", Form: map[string]string{"user[name]": "drill", "pw": password, "csrf": "${csrf}"}},
	}}}}
	s.config.SetDefaults()
	s.config.Reads = map[string]target.Read{
		"member": {Call: target.Call{Path: "/p/${id}", Session: "editor"}, Value: &target.Field{JSON: "sid"}},
		"public": {Call: target.Call{Path: "/whoami"}, Value: &target.Field{JSON: "sid"}},
	}
	s.config.Writes = map[string]target.Write{"price": {Call: target.Call{
		Session: "editor", Before: []target.Step{{Path: "/edit/${id}", Capture: field("token")}},
		Path: "/edit/${id}", Form: map[string]string{"price": "${value}", "csrf": "${token}"}, Expect: []int{200, 302},
	}}}
	return s
}

func (s *memberSite) serve(ctx *fasthttp.RequestCtx) {
	s.clock.Sleep(siteDelay)
	sid, path := string(ctx.Request.Header.Cookie("sid")), string(ctx.Path())
	token, loggedIn := s.tokens[sid]
	const form = `<form><input name="csrf" value="%s"><input type="password" name="pw"></form>`
	switch {
	case s.first != nil && s.first(ctx):
	case path == "/login" && ctx.IsPost():
		s.attempts++
		if string(ctx.FormValue("pw")) != s.password || string(ctx.FormValue("csrf")) != "a+b/c=1234" || len(ctx.Request.Header.Cookie("guest")) == 0 {
			fmt.Fprintf(ctx, form, "again")
			return
		}
		s.logins++
		sid = fmt.Sprintf("s3ss10n-number-%04d", s.logins)
		s.tokens[sid] = "t0ken&" + sid
		ctx.Response.Header.Add("Set-Cookie", "sid="+sid+"; Path=/; Secure; HttpOnly")
		redirect(ctx, http.StatusFound, "/home")
	case path == "/login":
		ctx.Response.Header.Add("Set-Cookie", "guest=1")
		fmt.Fprintf(ctx, form, "a+b/c=1234")
	case path == "/whoami", path == "/":
		fmt.Fprintf(ctx, `{"sid": %q}`, sid)
	case !loggedIn:
		s.turnAway(ctx)
	case ctx.IsPost() && string(ctx.FormValue("csrf")) != token:
		ctx.SetStatusCode(http.StatusForbidden)
	case ctx.IsPost():
		s.prices = append(s.prices, string(ctx.FormValue("price")))
		redirect(ctx, http.StatusFound, "/home")
	case strings.HasPrefix(path, "/edit/"):
		if s.rotates {
			s.tokens[sid] += "+"
		}
		fmt.Fprintf(ctx, `<input name="csrf" value="%s">`, strings.ReplaceAll(s.tokens[sid], "&", "&amp;"))
	default:
		fmt.Fprintf(ctx, `{"sid": %q}`, sid)
	}
}

func (s *memberSite) run(script func()) {
	s.Client = must(NewInProcess(s.config, s.inputs, s.serve))
	must(0, s.clock.Run(script))
}

func (s *memberSite) ask(request target.Request) *target.Reply {
	var reply target.Reply
	s.Do(&request, &reply)
	return &reply
}

func (s *memberSite) read(id string) *target.Reply { return s.ask(target.Request{ID: []byte(id)}) }

func (s *memberSite) write(value string) *target.Reply {
	return s.ask(target.Request{Write: true, ID: []byte("1"), Value: []byte(value)})
}

// together returns how many of the requests failed.
func (s *memberSite) together(count int, send func(i int) *target.Reply) (failed int) {
	group := clock.NewGroup(s.clock)
	for i := range count {
		group.Go(func() {
			if send(i).Fate != results.Answered {
				failed++
			}
		})
	}
	group.Wait()
	return failed
}

func (s *memberSite) changeSession(change func(*target.Session)) {
	session := s.config.Sessions["editor"]
	change(&session)
	s.config.Sessions["editor"] = session
}

func (s *memberSite) changeWrite(change func(*target.Write)) {
	write := s.config.Writes["price"]
	change(&write)
	s.config.Writes["price"] = write
}

func TestAWriteLogsInAndFetchesItsTokenOutsideItsLatency(t *testing.T) {
	s := newMemberSite()
	s.run(func() {
		first, second := s.write("1 & 2"), s.write("3")
		if !slices.Equal(s.prices, []string{"1 & 2", "3"}) || s.logins != 1 || first.Setup != 4*siteDelay || second.Setup != siteDelay {
			t.Errorf("prices %q after %d logins; %+v, %+v", s.prices, s.logins, first, second)
		}
	})
	if got := s.secrets.Redact("s3ss10n-number-0001 a+b/c=1234 t0ken&s3ss10n-number-0001"); got != "[secret] [secret] [secret]" {
		t.Errorf("not all secret: %s", got)
	}
}

func TestALapsedLoginIsRenewedOnceForAllWhoShareIt(t *testing.T) {
	for name, turnAway := range map[string]func(*fasthttp.RequestCtx){
		"401":      func(ctx *fasthttp.RequestCtx) { ctx.SetStatusCode(http.StatusUnauthorized) },
		"403":      func(ctx *fasthttp.RequestCtx) { ctx.SetStatusCode(http.StatusForbidden) },
		"redirect": newMemberSite().turnAway,
		"lapsed":   func(ctx *fasthttp.RequestCtx) { fmt.Fprint(ctx, `{"error": "badtoken"}`) },
	} {
		s := newMemberSite()
		s.turnAway = turnAway
		s.changeSession(func(c *target.Session) { c.Lapsed = &target.Test{Field: target.Field{JSON: "error"}, Matches: "token"} })
		s.run(func() {
			for round := 1; round <= 8; round++ {
				failed := s.together(50, func(i int) *target.Reply { return s.read(fmt.Sprint(i)) })
				failed += s.together(10, func(i int) *target.Reply { return s.write(fmt.Sprint(i)) })
				if failed > 0 || s.attempts != 2*round || len(s.prices) != 10*round {
					t.Errorf("%s, round %d: %d failed, %d logins, %d stored", name, round, failed, s.attempts, len(s.prices))
				}
				clear(s.tokens)
			}
		})
	}
}

func TestAWriteIsSentAgainOnlyIfItWasNotActedOn(t *testing.T) {
	for name, c := range map[string]struct {
		status   int
		location string
		body     string
		sent     int
		class    target.Class
	}{
		"sent to the login":        {status: 302, location: "http://shop.test/login/?next=/edit/1", sent: 2, class: target.Redirected},
		"sent elsewhere":           {status: 302, location: "/home", sent: 1, class: target.Redirected},
		"sent to the home page":    {status: 302, location: "/", sent: 1, class: target.Redirected},
		"sent to where it began":   {status: 302, location: "/admin", sent: 1, class: target.Redirected},
		"sent to a token's page":   {status: 302, location: "/whoami", sent: 1, class: target.Redirected},
		"sent to a password form":  {status: 302, location: "/door", sent: 1, class: target.Redirected},
		"forbidden":                {status: 403, sent: 2, class: target.Redirected},
		"lapsed":                   {status: 200, body: "log in first", sent: 2, class: target.Redirected},
		"lapsed in a server error": {status: 500, body: "log in first", sent: 1, class: target.ServerError},
	} {
		s, sent := newMemberSite(), 0
		s.changeSession(func(c *target.Session) {
			c.Login = append([]target.Step{{Path: "/"}, {Path: "/admin"}, {Path: "/whoami"}, {Path: "/door"}}, c.Login...)
		})
		s.changeSession(func(c *target.Session) {
			c.Lapsed = &target.Test{Field: target.Field{Regex: "(log in first)"}, Matches: "."}
		})
		s.first = func(ctx *fasthttp.RequestCtx) bool {
			if string(ctx.Path()) == "/door" {
				ctx.SetBodyString(`<input type="password">`)
				return true
			}
			if !ctx.IsPost() || string(ctx.Path()) == "/login" {
				return false
			}
			sent++
			if sent == 1 {
				redirect(ctx, c.status, c.location)
				ctx.SetBodyString(c.body)
			}
			return sent == 1
		}
		s.run(func() {
			if reply := s.write("5"); sent != c.sent || reply.Class() != c.class {
				t.Errorf("%s: sent %d times; %+v", name, sent, reply)
			}
		})
	}
}

func TestAPageWithoutItsFormRenewsTheLogin(t *testing.T) {
	inPlace := func(w *target.Write) {
		w.Before, w.Form, w.Edit = nil, nil, &target.Edit{Form: "form", Field: "price"}
	}
	for name, change := range map[string]func(*target.Write){"capture": func(*target.Write) {}, "edit": inPlace} {
		s := newMemberSite()
		s.changeWrite(change)
		readOnly := false
		s.turnAway = func(ctx *fasthttp.RequestCtx) { ctx.SetBodyString("<p>You may view this page, but not edit it.") }
		s.first = func(ctx *fasthttp.RequestCtx) bool {
			token, loggedIn := s.tokens[string(ctx.Request.Header.Cookie("sid"))]
			switch {
			case !loggedIn || string(ctx.Path()) != "/edit/1" || ctx.IsPost():
				return false
			case readOnly:
				s.turnAway(ctx)
			default:
				fmt.Fprintf(ctx, `<form method="post"><input name="csrf" value="%s"><input name="price" value="1"></form>`, html.EscapeString(token))
			}
			return true
		}
		s.run(func() {
			s.write("2")
			clear(s.tokens)
			s.write("3")
			if !slices.Equal(s.prices, []string{"2", "3"}) || s.logins != 2 {
				t.Errorf("%s: after a lapse the site has the prices %v from %d logins, want 2 and 3 from 2", name, s.prices, s.logins)
			}
			readOnly = true
			for range 10 {
				if reply := s.write("4"); !reply.Unsent || !strings.Contains(reply.Cause, "nothing to "+name) {
					t.Errorf("%s: a page that never has the form gave %q", name, reply.Cause)
				}
			}
			if s.logins != 3 {
				t.Errorf("%s: a page that never has the form led to %d logins in all, want 3", name, s.logins)
			}
		})
	}
}

func TestAWrongPasswordIsSentOnce(t *testing.T) {
	s := newMemberSite()
	s.password = "another"
	s.run(func() {
		_, err := s.TryPreparing(&target.Request{})
		if err == nil || !strings.Contains(err.Error(), "sessions.editor.login.1: ") || !strings.Contains(err.Error(), "check the user and the password") {
			t.Errorf("got %v", err)
		}
		s.clock.Sleep(time.Hour)
		s.together(20, func(int) *target.Reply { return s.read("1") })
		if reply := s.ask(target.Request{Write: true, Restores: true}); s.attempts != 1 || !reply.Unsent || reply.Cause != causeLogin {
			t.Errorf("%d attempts; %+v", s.attempts, reply)
		}
	})
}

func TestAPasswordThatChangesDoesNotLockTheAccountAndARestoreHasOneMoreTry(t *testing.T) {
	s := newMemberSite()
	s.run(func() {
		s.write("1")
		s.password = "another"
		clear(s.tokens)
		for s.clock.Now() < time.Minute {
			if reply := s.write("2"); reply.Fate != results.Lost || !reply.Unsent {
				t.Fatalf("%+v", reply)
			}
			s.clock.Sleep(100 * time.Millisecond)
		}
		if failed := s.attempts - s.logins; failed != 3 {
			t.Errorf("%d failed logins in a minute", failed)
		}
		s.password = password
		if reply := s.ask(target.Request{Write: true, ID: []byte("1"), Value: []byte("0"), Restores: true}); reply.Fate != results.Answered {
			t.Errorf("the restore: %+v", reply)
		}
	})
}

func TestALoginIsRenewedSoonAfterAnOutage(t *testing.T) {
	s := newMemberSite()
	s.run(func() {
		s.read("1")
		clear(s.tokens)
		s.first = func(ctx *fasthttp.RequestCtx) bool {
			down := string(ctx.Path()) == "/login" && s.clock.Now() < time.Minute
			if down {
				ctx.SetStatusCode(http.StatusServiceUnavailable)
			}
			return down
		}
		for s.read("1").Fate == results.Failed {
			s.clock.Sleep(100 * time.Millisecond)
		}
		if now := s.clock.Now(); now < time.Minute || now > time.Minute+time.Second || s.logins != 2 {
			t.Errorf("%d logins at %s", s.logins, now)
		}
	})
}

func TestAGenuineRefusalIsAnErrorAndCausesFewLogins(t *testing.T) {
	for name, c := range map[string]struct {
		forbids   func(path string, count int) bool
		maxLogins int
	}{
		"one key":      {func(path string, _ int) bool { return path == "/p/7" }, 4},
		"now and then": {func(_ string, count int) bool { return count%50 == 0 }, 1},
	} {
		s, count := newMemberSite(), 0
		s.first = func(ctx *fasthttp.RequestCtx) bool {
			count++
			forbidden := c.forbids(string(ctx.Path()), count)
			if forbidden {
				ctx.SetStatusCode(http.StatusForbidden)
			}
			return forbidden
		}
		s.run(func() {
			refused := 0
			for i := 0; s.clock.Now() < 30*time.Second; i++ {
				if s.read(fmt.Sprint(i%10)).Cause == "status 403" {
					refused++
				}
			}
			if refused < 50 || s.logins > c.maxLogins {
				t.Errorf("%s: %d refused, %d logins", name, refused, s.logins)
			}
			clear(s.tokens)
			s.first = nil
			if reply := s.read("1"); reply.Fate != results.Answered {
				t.Errorf("%s: a true lapse afterwards: %+v", name, reply)
			}
		})
	}
}

func TestWritesTakeTurnsOnlyIfEachFormSpoilsTheLast(t *testing.T) {
	for _, rotates := range []bool{false, true} {
		s := newMemberSite()
		s.rotates = rotates
		s.run(func() {
			s.write("first")
			began := s.clock.Now()
			failed := s.together(8, func(i int) *target.Reply { return s.write(fmt.Sprint(i)) })
			if sideBySide := s.clock.Now()-began == 2*siteDelay; failed > 0 || len(s.prices) != 9 || s.logins != 1 || sideBySide == rotates {
				t.Errorf("rotates %t: %d failed, stored %q, %d logins, in %s", rotates, failed, s.prices, s.logins, s.clock.Now()-began)
			}
		})
	}
}

func TestReadersHaveOtherCookiesThanTheWriterAndAReadBackHasItsOwn(t *testing.T) {
	for _, ownData := range []bool{false, true} {
		s := newMemberSite()
		s.inputs.Personas = target.Personas{"anna": {Session: "editor"}}
		s.changeWrite(func(w *target.Write) { w.PerPersona = &ownData })
		s.run(func() {
			s.write("1")
			const writer, public = "s3ss10n-number-0001", 1
			who := func(request target.Request) string { return string(s.ask(request).Value) }
			readBack, visitor := who(target.Request{Route: public, AsWriter: true, ReadsBack: 1}), who(target.Request{Route: public})
			member, anna := who(target.Request{ID: []byte("1")}), who(target.Request{Route: public, Persona: 1})
			if readBack != writer || visitor != "" || member == "" || anna != member || (member == writer) != ownData {
				t.Errorf("own data %t: read-back %q, visitor %q, member %q, anna %q", ownData, readBack, visitor, member, anna)
			}
		})
	}
}

func TestASessionsHeadersCarryACapturedToken(t *testing.T) {
	s := newMemberSite()
	s.config.Sessions["editor"] = target.Session{
		Login:   []target.Step{{Path: "/auth", Body: `{"user": "drill"}`, Capture: map[string]target.Capture{"access": {Field: target.Field{JSON: "token"}}, "xsrf": {Cookie: "XSRF"}}}},
		Headers: map[string]string{"Authorization": "Bearer ${access}", "X-Xsrf": "${xsrf}"},
	}
	s.first = func(ctx *fasthttp.RequestCtx) bool {
		ctx.Response.Header.Add("Set-Cookie", "XSRF=a%3D")
		fmt.Fprintf(ctx, `{"token": "%s", "sid": "%s %s"}`, ctx.Method(), ctx.Request.Header.Peek("Authorization"), ctx.Request.Header.Peek("X-Xsrf"))
		return true
	}
	s.run(func() {
		for _, request := range []target.Request{{}, {Route: 1, AsWriter: true, ReadsBack: 1}} {
			if got := string(s.ask(request).Value); got != "Bearer POST a=" {
				t.Errorf("%+v: %q", request, got)
			}
		}
	})
}

func TestAWriteThatFailsItsOKIsRefused(t *testing.T) {
	for result, want := range map[string]target.Class{"saved": target.OK, "invalid": target.Refused} {
		config := writableConfig("http://shop.test")
		write := config.Writes["price"]
		write.OK = &target.Test{Field: target.Field{JSON: "result"}, Equals: new("saved")}
		config.Writes["price"] = write
		client := must(NewInProcess(config, target.Inputs{}, func(ctx *fasthttp.RequestCtx) { fmt.Fprintf(ctx, `{"result": %q}`, result) }))
		if reply := send(client, target.Request{Write: true}); reply.Class() != want || (reply.Fate == results.Answered) != (want == target.OK) {
			t.Errorf("%s: %+v", result, reply)
		}
	}
}

func TestRedirectsStayWithinTheProfilesHosts(t *testing.T) {
	for to, c := range map[string]struct {
		status   int
		problem  string
		received string
	}{
		"/next":                  {302, "", "GET shop.test  step"},
		"//shop.test:80/next":    {307, "", "POST shop.test pw=x step"},
		"http://sso.test/next":   {308, "", "POST sso.test pw=x "},
		"http://other.test/next": {307, "http://other.test:80, which no url in the profile names", ""},
		"http://sso.test:1/next": {302, "no url in the profile names", ""},
		"/start":                 {302, "still redirected after 10 times", ""},
		"ftp://shop.test/next":   {302, "no HTTP address", ""},
	} {
		s, received := newMemberSite(), ""
		s.config.Reads["sso"] = target.Read{Call: target.Call{URL: "http://sso.test", Path: "/"}}
		s.changeSession(func(c *target.Session) {
			c.Login = []target.Step{{Path: "/start", Form: map[string]string{"pw": "x"}, Headers: map[string]string{"X-Key": "step"}}}
		})
		s.first = func(ctx *fasthttp.RequestCtx) bool {
			ctx.Response.Header.Add("Set-Cookie", "sid=1")
			if string(ctx.Path()) == "/start" {
				redirect(ctx, c.status, to)
			} else {
				received = fmt.Sprintf("%s %s %s %s", ctx.Method(), ctx.Host(), ctx.PostBody(), ctx.Request.Header.Peek("X-Key"))
			}
			return true
		}
		s.run(func() {
			_, err := s.TryPreparing(&target.Request{})
			if received != c.received || (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
				t.Errorf("to %s: received %q; %v", to, received, err)
			}
		})
	}
}

func TestALoginPageIsToldFromOthersOfTheSameScript(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/admin/login/?next=/admin/", "/admin/login?next=/admin/7/"}:                                  true,
		{"/index.php?title=Special:UserLogin&uselang=en", "/index.php?title=Special:UserLogin&r=Kiel"}: true,
		{"/index.php?title=Special:UserLogin", "/index.php?title=Kiel"}:                                false,
		{"/?page=enter", "/?page=enter&from=7"}:                                                        true,
		{"/?page=enter", "/"}:                                                                          false,
		{"/login", "/login/done"}:                                                                      false,
	} {
		if isSamePage(must(url.Parse(pair[0])), must(url.Parse(pair[1]))) != want {
			t.Errorf("%q: want %t", pair, want)
		}
	}
}

func TestMistakesInSessionsNameTheirKey(t *testing.T) {
	step := func(s *memberSite, i int) *target.Step { return &s.config.Sessions["editor"].Login[i] }
	for want, spoil := range map[string]func(*memberSite){
		`writes.price.session: there is no session "edtor"`: func(s *memberSite) { s.changeWrite(func(w *target.Write) { w.Session = "edtor" }) },
		"login.0.path: ${csrf} means nothing":               func(s *memberSite) { step(s, 0).Path = "/${csrf}" },
		"login.0.path: ${id} means nothing":                 func(s *memberSite) { step(s, 0).Path = "/${id}" },
		"login.1.form: a form is the body":                  func(s *memberSite) { step(s, 1).Body = "x" },
		"login.1.form: a GET has no body":                   func(s *memberSite) { step(s, 1).Method = "get" },
		"login.1.form.pw: a ${ is never closed":             func(s *memberSite) { step(s, 1).Form["pw"] = "a${b" },
		"login.0.capture.ID: ${ID} already means":           func(s *memberSite) { step(s, 0).Capture["ID"] = target.Capture{Cookie: "id"} },
		"login.0.capture.csrf: it must say where":           func(s *memberSite) { step(s, 0).Capture["csrf"] = target.Capture{} },
		"login: 21 requests are over":                       func(s *memberSite) { s.changeSession(func(c *target.Session) { c.Login = make([]target.Step, 21) }) },
		"login.0.capture.csrf: the reply from /login has nothing": func(s *memberSite) {
			step(s, 0).Capture["csrf"] = target.Capture{Field: target.Field{CSS: "#none"}}
		},
		"before.0.capture.token: the session has no cookie": func(s *memberSite) {
			s.config.Writes["price"].Before[0].Capture["token"] = target.Capture{Cookie: "none"}
		},
		"login.1: a credential that was typed": func(s *memberSite) { step(s, 1).Form["pw"] = secrets.Mask },
	} {
		s := newMemberSite()
		spoil(s)
		client, err := NewInProcess(s.config, s.inputs, s.serve)
		if err == nil {
			must(0, s.clock.Run(func() { _, err = client.TryPreparing(&target.Request{Write: true, ID: []byte("1")}) }))
		}
		if !strings.Contains(fmt.Sprint(err), want) || len(s.prices) > 0 {
			t.Errorf("want %s; got %v", want, err)
		}
	}
}

func TestARepairMadeFromAPreviewHasAFreshToken(t *testing.T) {
	s := newMemberSite()
	s.run(func() {
		request := target.Request{Write: true, ID: []byte("1"), Value: []byte("5")}
		request.Body = slices.Concat(s.Preview(&request).Body, []byte("0"))
		if reply := s.ask(request); !slices.Equal(s.prices, []string{"50"}) || string(request.Body) != "csrf=~token~&price=50" {
			t.Errorf("%s stored %q: %+v", request.Body, s.prices, reply)
		}
	})
}

func TestSessionsKeepCookiesOverBothProtocols(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.SetCookie(w, &http.Cookie{Name: "a", Value: "1", Expires: time.Now().Add(time.Hour)})
		http.SetCookie(w, &http.Cookie{Name: "b", Value: "x y"})
		fmt.Fprintf(w, `{"sid": %q}`, r.Header.Get("Cookie"))
	}))
	server.Config.Protocols = &http.Protocols{}
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	defer server.Close()
	for _, http2 := range []bool{false, true} {
		s := newMemberSite()
		s.config.URL, s.config.HTTP2, s.config.Headers = server.URL, http2, map[string]string{"Cookie": "gate=open; a=0"}
		s.changeSession(func(c *target.Session) { c.Login = []target.Step{{Path: "/login"}} })
		s.Client = must(New(s.config, target.Inputs{}))
		if got := s.read("1"); string(got.Value) != `gate=open; a=1; b="x y"` {
			t.Errorf("HTTP/2 %t: %q, %+v", http2, got.Value, got)
		}
		s.Close()
	}
}

func TestACapturedFieldOfTheKeyIsNoSecret(t *testing.T) {
	const id = "B07XJ8C8F5"
	for _, c := range []struct {
		name, field, value string
		secret             bool
	}{
		{"sku", "sku", id, false},
		{"state", "state", "available", false},
		{"slug", "slug", "blue-kettle-2", false},
		{"t", "t", "a81Kd02mQx", true},
		{"t", "t", "kQzPfwLmAx", true},
		{"t", "_wpnonce", "abcdefabcd", true},
		{"secret", "t", "available", true},
	} {
		s := newMemberSite()
		s.config.Writes["price"].Before[0].Capture[c.name] = target.Capture{Field: target.Field{CSS: "[name=" + c.field + "]"}}
		s.first = func(ctx *fasthttp.RequestCtx) bool {
			fmt.Fprintf(ctx, `<input name="%s" value="%s">`, c.field, c.value)
			return false
		}
		s.run(func() {
			reply := s.ask(target.Request{Write: true, ID: []byte(id), Value: []byte("5")})
			if masked := s.secrets.Redact(c.value) != c.value; masked != c.secret || reply.Fate != results.Answered {
				t.Errorf("%+v: masked %t; %+v", c, masked, reply)
			}
		})
	}
}

func TestALoginFormInPlaceOfAValueIsALapse(t *testing.T) {
	const loginForm = `<form><input type="password" name="pw"></form>`
	for page, logins := range map[string]int{loginForm: 2, "<p>Sold out</p>": 1, "<b>5</b>" + loginForm: 1} {
		s := newMemberSite()
		s.config.Reads["member"] = target.Read{Call: target.Call{Path: "/p/${id}", Session: "editor"}, Value: &target.Field{Regex: `(s3ss10n|<b>5)`}}
		s.turnAway = func(ctx *fasthttp.RequestCtx) { ctx.SetBodyString(page) }
		s.run(func() {
			s.read("1")
			clear(s.tokens)
			if reply := s.read("1"); s.logins != logins || reply.HasValue == strings.Contains(page, "Sold out") {
				t.Errorf("%s: %d logins; %+v", page, s.logins, reply)
			}
		})
	}
}
