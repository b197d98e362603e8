package main

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() { scriptCommands["members"] = cmdMembers }

// memberShop has a login form, and a form with a token that sets a price. It turns a price down under status 200.
type memberShop struct {
	mu             sync.Mutex
	sessions       map[string]bool
	logins, failed int
	prices         map[string]string
}

// members starts a memberShop at $URL. /forget ends every session, and /failed counts the wrong passwords.
func cmdMembers(ts *testscript.TestScript, _ bool, _ []string) {
	server := httptest.NewServer(&memberShop{sessions: map[string]bool{}, prices: map[string]string{}})
	ts.Defer(server.Close)
	ts.Setenv("URL", server.URL)
}

func (s *memberShop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	page, id, _ := strings.Cut(r.URL.Path[1:], "/")
	sid := strings.TrimPrefix(r.Header.Get("Cookie"), "sid=")
	switch {
	case page == "forget":
		clear(s.sessions)
	case page == "failed":
		fmt.Fprint(w, s.failed)
	case page == "truth":
		fmt.Fprint(w, cmp.Or(s.prices[id], "49"))
	case page == "login" && r.FormValue("password") == "s3cr3t & pass":
		s.logins++
		sid = fmt.Sprintf("s3cr3t-cookie-%06d", s.logins)
		s.sessions[sid] = true
		http.SetCookie(w, &http.Cookie{Name: "sid", Value: sid})
	case page == "login":
		s.failed++
		fmt.Fprint(w, `<input type="password" name="password">`)
	case !s.sessions[sid]:
		http.Redirect(w, r, "/login", http.StatusFound)
	case r.Method == http.MethodGet:
		fmt.Fprintf(w, `<b>%s</b><input name="csrf" value="s3cr3tT0ken%s">`, cmp.Or(s.prices[id], "49"), sid[len(sid)-6:])
	case r.FormValue("csrf") != "s3cr3tT0ken"+sid[len(sid)-6:]:
		fmt.Fprintf(w, `{"result": "bad token for %s"}`, sid)
	default:
		s.prices[id] = r.FormValue("price")
		fmt.Fprint(w, `{"result": "saved"}`)
	}
}
