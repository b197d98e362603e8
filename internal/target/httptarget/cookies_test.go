package httptarget

import (
	"cmp"
	"net/http"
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
