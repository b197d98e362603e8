package httptarget

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/target"
)

// cookiesAfter returns what a session sends once its login has got these Set-Cookie lines.
func cookiesAfter(lines ...string) (sent string, err error) {
	s := newMemberSite()
	s.changeSession(func(c *target.Session) { c.Login = []target.Step{{Path: "/caf%C3%A9/in"}, {Path: "/caf%C3%A9/next"}} })
	s.first = func(ctx *fasthttp.RequestCtx) bool {
		if !strings.HasSuffix(string(ctx.Path()), "/in") {
			sent = sentHeader(string(ctx.Request.Header.RawHeaders()), "Cookie")
			return true
		}
		for _, line := range lines {
			ctx.Response.Header.Add("Set-Cookie", line)
		}
		return true
	}
	s.run(func() { _, err = s.TryPreparing(&target.Request{}) })
	return sent, err
}

func TestASessionSendsTheCookiesThatABrowserWould(t *testing.T) {
	for line, want := range map[string]string{
		`user[id]=7`:                    "a=1; user[id]=7",
		`b="x\054y"`:                    `a=1; b="x\054y"`,
		`b={"é":1}`:                     `a=1; b={"é":1}`,
		`b = 2 3 ; Path = /`:            "a=1; b=2 3",
		`nameless`:                      "a=1; nameless",
		`b=2; Path = /other`:            "a=1",
		`b=2; Path=/caf%C3%A9`:          "a=1; b=2",
		`b=2; Domain=.SHOP.test`:        "a=1; b=2",
		`b=2; Domain=other.test`:        "a=1",
		`b=2; Max-Age=9999999999`:       "a=1; b=2",
		`a=; Max-Age=00`:                "",
		`a=2; Max-Age=0s`:               "a=2",
		`a=; Expires=1 Jan 70 00:00:01`: "",
		`a=; Expires=Thursday, 01-Jan-70 00:00:01 GMT`:            "",
		`a=; Expires=Thu Jan  1 00:00:01 1970`:                    "",
		`a=2; Expires=Thu, 31 Feb 1970 00:00:01 GMT`:              "a=2",
		`a=2; Max-Age=060; Expires=Thu, 01 Jan 1970 00:00:01 GMT`: "a=2",
	} {
		sent, err := cookiesAfter("a=1", line)
		if sent != want || err != nil {
			t.Errorf("after %s: sent %q, want %q; %v", line, sent, want, err)
		}
	}
}

func TestALoginNeedsACookieThatItKeeps(t *testing.T) {
	for line, logsIn := range map[string]bool{"sid=1": true, "sid=1; Path=/admin": true, "sid=1; Domain=other.test": false, "sid=gone; Max-Age=0": false} {
		_, err := cookiesAfter(line)
		if (err == nil) != logsIn {
			t.Errorf("after %s: %v", line, err)
		}
	}
}

func FuzzSetCookie(f *testing.F) {
	for _, seed := range []string{`sid="a b"; Path=/; Secure`, "a[b]=é; max-age=5", "a=; Expires=Thu, 01-Jan-1970 00:00:01 GMT", "=b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		got := parseSetCookie(line)
		if got == nil {
			return
		}
		if strings.ContainsAny(pairOf(got), ";\r\n\x00") {
			t.Errorf("it would be sent as %q", pairOf(got))
		}
		// Package http trims no blanks after the =.
		want, err := http.ParseSetCookie(line)
		if err == nil && !strings.Contains(line, "= ") && pairOf(got) != pairOf(want) {
			t.Errorf("it reads as %q, and for package http as %q", pairOf(got), pairOf(want))
		}
	})
}

func FuzzCookieDate(f *testing.F) {
	f.Add(uint32(0), uint8(0))
	f.Add(uint32(1_800_000_000), uint8(1))
	layouts := []string{http.TimeFormat, time.RFC850, time.ANSIC, time.RFC1123Z, "Mon, 02-Jan-2006 15:04:05 MST", "15:04:05 2 January 2006"}
	f.Fuzz(func(t *testing.T, seconds uint32, layout uint8) {
		want := time.Unix(int64(seconds%(99*365*86400)), 0).UTC() // two digits stand for 1970 to 2069
		text := want.Format(layouts[int(layout)%len(layouts)])
		got, valid := parseCookieDate(text)
		if !valid || !got.Equal(want) {
			t.Errorf("%s reads as %s", text, got)
		}
	})
}
