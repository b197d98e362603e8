package httptarget

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/target"
)

func TestATypedLoginCookieFollowsItsRenewals(t *testing.T) {
	for name, c := range map[string]struct {
		set, age string
		status   int
		want     string
	}{
		"renewed":        {set: "sid=second; Path=/", want: "sid=second; currency=EUR"},
		"a choice":       {set: "currency=USD"},
		"another cookie": {set: "session=new"},
		"deleted":        {set: "sid=deleted; Max-Age=0"},
		"from a cache":   {set: "sid=second", age: "5"},
		"in a refusal":   {set: "sid=guest", status: http.StatusUnauthorized},
	} {
		const typed = "sid=first; currency=EUR"
		config := writableConfig("http://shop.test")
		config.Headers = map[string]string{"Cookie": typed}
		var got string
		client := must(NewInProcess(config, target.Inputs{}, func(ctx *fasthttp.RequestCtx) {
			got = string(ctx.Request.Header.Peek("Cookie"))
			ctx.Response.Header.Add("Set-Cookie", c.set)
			ctx.Response.Header.Set("Age", c.age)
			ctx.SetStatusCode(cmp.Or(c.status, http.StatusOK))
		}))
		send(client, target.Request{})
		send(client, target.Request{Write: true})
		if got != cmp.Or(c.want, typed) {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestReadersWhoShareTheWritersCookieAlsoReadWithoutIt(t *testing.T) {
	for name, c := range map[string]struct {
		member, anonymous string
		apart             bool
	}{
		"a public page":    {"5", "5", true},
		"a member's price": {"4", "5", false},
		"a gate":           {"5", "", false},
		"an empty cart":    {"0", "0", false},
	} {
		config := writableConfig("http://shop.test")
		config.Headers = map[string]string{"Cookie": "sid=1"}
		config.Reads = map[string]target.Read{"page": {Call: target.Call{Path: "/"}, Value: &target.Field{JSON: "price"}}}
		var cookies []string
		client := must(NewInProcess(config, target.Inputs{}, func(ctx *fasthttp.RequestCtx) {
			cookie := string(ctx.Request.Header.Peek("Cookie"))
			cookies = append(cookies, cookie)
			fmt.Fprintf(ctx, `{"price": %s}`, map[string]string{"sid=1": c.member, "": c.anonymous}[cookie])
		}))
		apart, want := client.KeepCookiesApart(&target.Request{ID: []byte("1")}, 0), []string{"sid=1"}
		if c.apart {
			want = append(want, "")
		}
		cookies = nil
		for variant := range client.Variants(0) {
			send(client, target.Request{Variant: variant})
		}
		if apart != c.apart || !slices.Equal(cookies, want) {
			t.Errorf("%s: apart %t, with the cookies %q", name, apart, cookies)
		}
	}
}

func TestABodyTypedAsAFormIsSentAsOne(t *testing.T) {
	for body, want := range map[string]string{"price=${value}&a=b": formType + " price=1%262&a=b", "${value}": " 1&2", "x = ${value}": " x = 1&2"} {
		config := writableConfig("http://shop.test")
		config.Writes["price"] = target.Write{Call: target.Call{Path: "/", Body: body}}
		preview := must(New(config, target.Inputs{})).Preview(&target.Request{Write: true, Value: []byte("1&2")})
		if got := sentHeader(preview.Headers, contentType) + " " + string(preview.Body); got != want {
			t.Errorf("%s: %q", body, got)
		}
	}
}

func TestOnlyALoginOrACookieOfItsOwnSetsARouteApartBehindAGate(t *testing.T) {
	logsIn := target.Session{Login: []target.Step{{Path: "/login"}}}
	for name, c := range map[string]struct {
		read, write target.Call
		apart       bool
	}{
		"nothing":                     {},
		"the route's own cookie":      {read: target.Call{Headers: map[string]string{"Cookie": "gate=1"}}, apart: true},
		"a writer that logs in":       {write: target.Call{Session: "editor"}, apart: true},
		"a writer that keeps cookies": {write: target.Call{Session: "jar"}},
		"a writer that fetches forms": {write: target.Call{Before: []target.Step{{Path: "/form"}}}},
		"a reader that keeps cookies": {read: target.Call{Session: "jar"}},
	} {
		config := writableConfig("http://shop.test")
		config.Headers, config.Sessions = map[string]string{"Cookie": "gate=1"}, map[string]target.Session{"editor": logsIn, "jar": {}}
		c.read.Path, c.write.Path, c.write.Body = "/", "/", "${value}"
		config.Reads = map[string]target.Read{"page": {Call: c.read, Value: &target.Field{JSON: "price"}}}
		config.Writes = map[string]target.Write{"price": {Call: c.write}}
		client := must(NewInProcess(config, target.Inputs{}, func(ctx *fasthttp.RequestCtx) {
			if len(ctx.Request.Header.Cookie("gate")) > 0 {
				ctx.SetBodyString(`{"price": 5}`)
			}
		}))
		if client.KeepCookiesApart(&target.Request{ID: []byte("1")}, 0) != c.apart {
			t.Errorf("%s: want apart %t", name, c.apart)
		}
	}
}
