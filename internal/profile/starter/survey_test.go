package starter

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const loginForm = `<html><title>Sign in</title><form action="/search"><input name=q></form><form method=post action="/door">
<input type=hidden name=nonce value="n0nce-of-this-visit"><input type=hidden name=next value="/x">
<input name="user[email]" type=email><input name="user[secret]" type=password><button name=go value=yes>Go</button></form></html>`

func site(t *testing.T) string {
	mux := http.NewServeMux()
	answer := func(pattern, body string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, strings.ReplaceAll(body, "ID", r.PathValue("id")))
		})
	}
	redirect := func(pattern, to string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", strings.ReplaceAll(to, "SELF", url.QueryEscape(r.RequestURI)))
			w.WriteHeader(http.StatusFound)
		})
	}
	private := func(pattern string, refuse http.HandlerFunc) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Cookie") != "visit=logged-in" {
				refuse(w, r)
			}
		})
	}
	answer("/all/{id}", `{"price": ID}`)
	answer("/some/12", `{"price": 3}`)
	answer("/same/{id}", `{"price": 3}`)
	answer("/error/{id}", `{"error": {"code": "missing"}}`)
	answer("/boxed/{id}", `<html><title>Sock ID</title><form method=post><input name=user><input type=password name=pw></form><b class=price>$5</b></html>`)
	answer("/headed/{id}", `<html><h1>Sock ID</h1><main><p>Warm</p></main></html>`)
	answer("/branded/{id}", `<html><h1>Socks</h1><main><p>Size ID</p></main></html>`)
	answer("/plain/{id}", `<html><h1>Socks</h1><main><p>Warm</p><b>Size ID</b></main></html>`)
	answer("GET /door", loginForm)
	redirect("/moved/{id}", "/all/12?x=${env:HOME}")
	redirect("/short/{id}", "/all/7")
	redirect("/round/{id}", "/round/1")
	redirect("/sso/{id}", "http://localhost:1/login")
	private("/auth/{id}", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "/door?next="+url.QueryEscape(r.RequestURI), http.StatusFound)
	})
	private("/walled/{id}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, loginForm) })
	mux.HandleFunc("POST /door", func(w http.ResponseWriter, r *http.Request) {
		if r.ParseForm() == nil && r.PostForm.Encode() == "go=yes&nonce=n0nce-of-this-visit&user%5Bemail%5D=anna&user%5Bsecret%5D=a%26b+c" {
			w.Header().Set("Set-Cookie", "visit=logged-in")
			http.Redirect(w, r, "/", http.StatusSeeOther)
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func survey(address string) (*Draft, error) {
	return Survey{Address: address, KeyFile: "keys.txt", Secrets: &secrets.Registry{}, Permit: func(*profile.Profile) error { return nil }}.Draft()
}

func TestASurveyTriesItsGuesses(t *testing.T) {
	origin := site(t)
	for path, want := range map[string]string{
		"/all/12":   "/all/${id} [] []",
		"/boxed/12": "/boxed/${id} [] []",
		"/some/12":  "/some/${id} [keys.txt] []",
		"/same/12":  "/same/${id} [] [Is ${id} at the right place",
		"/moved/12": "/all/${id}?x=$%7Benv:HOME} [] []",
		"/short/12": "/all/${id} [] [Is path right?",
		"/round/12": "only 3 redirects",
		"/error/12": "reports an error",
		"/sso/12":   "log in with a browser",
	} {
		d, err := survey(origin + path)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%s [%s] %v", d.Path, d.KeyFile, d.Questions)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gave %s, want %s", path, got, want)
		}
	}
}

func TestATextOnEveryItemsPageIsNoValue(t *testing.T) {
	origin := site(t)
	for path, want := range map[string]struct{ css, question string }{
		"/headed/12":  {"h1", "Is the heading"},
		"/branded/12": {"main p", "Is the first paragraph"},
		"/plain/12":   {"", "Which element"},
	} {
		d, err := survey(origin + path)
		if err != nil {
			t.Fatal(err)
		}
		css := ""
		if d.Value != nil {
			css = d.Value.CSS
		}
		if css != want.css || len(d.Questions) != 1 || !strings.HasPrefix(d.Questions[0], want.question) {
			t.Errorf("%s gave %q and %q, want %+v", path, css, d.Questions, want)
		}
	}
}

func TestADraftedLoginGetsIn(t *testing.T) {
	t.Setenv(UserVariable, "anna")
	t.Setenv(PasswordVariable, "a&b c")
	t.Chdir(t.TempDir())
	if err := os.WriteFile("keys.txt", []byte("12\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	origin := site(t)
	for _, path := range []string{"/auth/12", "/walled/12"} {
		d, err := survey(origin + path)
		if err != nil {
			t.Fatal(err)
		}
		p := load(t, d, asWritten)
		client, _, err := p.TargetDriver().Open(p.Target, driver.TargetOptions{Inputs: p.TargetInputs()})
		if err != nil {
			t.Fatal(err)
		}
		var reply target.Reply
		raw := client.(target.Inspector).Inspect(&target.Request{ID: []byte("12")}, &reply)
		client.Close()
		if text, _ := d.Profile(); reply.Fate != results.Answered || len(raw.Body) > 0 || strings.Contains(string(text), "n0nce") {
			t.Errorf("%s: %s %s with\n%s", path, reply.Problem(), raw.Body, text)
		}
	}
}
