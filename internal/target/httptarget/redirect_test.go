package httptarget

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/target"
)

// afterRedirect describes the request with which a step follows a redirect.
func afterRedirect(step target.Step, status int, to string) (received string) {
	s := newMemberSite()
	s.config.Headers = map[string]string{contentType: "text/plain"}
	s.config.Reads["sso"] = target.Read{Call: target.Call{URL: "http://sso.test", Path: "/"}}
	s.config.Writes = nil
	step.Path = "/a/start"
	s.changeSession(func(c *target.Session) { c.Login = []target.Step{step} })
	s.first = func(ctx *fasthttp.RequestCtx) bool {
		ctx.Response.Header.Add("Set-Cookie", "sid=1")
		if string(ctx.Path()) == step.Path {
			redirect(ctx, status, to)
		} else {
			types := strings.Count(string(ctx.Request.Header.RawHeaders()), contentType)
			received = fmt.Sprintf("%s %s %d %s", ctx.Method(), ctx.RequestURI(), types, ctx.PostBody())
		}
		return true
	}
	s.run(func() { _, _ = s.TryPreparing(&target.Request{}) })
	return strings.TrimSpace(received)
}

func TestARedirectKeepsOrDropsTheMethodAndTheBody(t *testing.T) {
	const get = "GET /b 0"
	for method, want := range map[string]map[int]string{
		"POST":   {301: get, 302: get, 303: get, 307: "POST /b 1 x", 308: "POST /b 1 x"},
		"PUT":    {301: "PUT /b 1 x", 302: get, 303: get, 307: "PUT /b 1 x"},
		"DELETE": {301: "DELETE /b 1 x", 302: get},
		"HEAD":   {303: "HEAD /b 0", 307: "HEAD /b 0"},
	} {
		for status, want := range want {
			for _, to := range []string{"/b", "http://sso.test/b"} {
				got := afterRedirect(target.Step{Method: method, Body: "x"}, status, to)
				if got != want {
					t.Errorf("%s, then %d to %s: got %q, want %q", method, status, to, got, want)
				}
			}
		}
	}
}

func TestALocationIsReadAsABrowserReadsIt(t *testing.T) {
	for to, want := range map[string]string{
		"b?c=d#50%":            "/a/b?c=d",
		"../../b/./c":          "/b/c",
		`\b\c?d=\`:             `/b/c?d=\`,
		"/a%2Fb é?q=é <%zz>":   "/a%2Fb%20%C3%A9?q=%C3%A9%20%3C%zz%3E",
		"/100%":                "/100%25",
		"HTTP://u:p@SHOP.test": "/",
	} {
		got := afterRedirect(target.Step{Body: "x"}, 303, to)
		if got != "GET "+want+" 0" {
			t.Errorf("%s: got %q, want %s", to, got, want)
		}
	}
}

func FuzzLocation(f *testing.F) {
	for _, seed := range []string{"b?c=d#e", "//sso.test:81/a%2Fb", "../é?é", `\\a\b`, "?", "http://[::1]/%"} {
		f.Add(seed)
	}
	base := must(url.Parse("http://shop.test/a/b?c"))
	f.Fuzz(func(t *testing.T, text string) {
		got, err := resolveLink(base, text)
		if err != nil || got.Opaque != "" {
			return
		}
		path := got.RequestURI()
		if path[0] != '/' || strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' || r > '~' || r == '#' }) {
			t.Errorf("it leads to %q", path)
		}
		want, err := base.Parse(text)
		if err == nil && escapeStrays(text, "\\\"<>^`{|}#") == text && (got.Host != want.Host || path != want.RequestURI()) {
			t.Errorf("it leads to %s, and for package url to %s", got, want)
		}
	})
}
