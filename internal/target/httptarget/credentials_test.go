package httptarget

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/target"
)

func likenessOf(client *Client) target.Likeness {
	return client.SetApart(&target.Request{ID: []byte("1")}, &target.Request{Write: true})
}

func TestReadersAlsoReadWithoutTheCredentialsThatTheyCanSpare(t *testing.T) {
	for name, c := range map[string]struct {
		// prices is by the names of the headers that are sent. Any other client is refused.
		prices   map[string]string
		headers  []string
		want     target.Likeness
		variants []string
	}{
		"a public page":         {map[string]string{"Cookie": "5", "": "5"}, []string{"Cookie"}, target.Apart, []string{"Cookie", ""}},
		"a public API":          {map[string]string{"Authorization": "5", "": "5"}, []string{"Authorization"}, target.Apart, []string{"Authorization", ""}},
		"a named user":          {map[string]string{"X-User": "5", "": "5"}, []string{"X-User"}, target.Apart, []string{"X-User", ""}},
		"a currency":            {map[string]string{"X-Currency": "5", "": "5"}, []string{"X-Currency"}, target.Apart, []string{"X-Currency"}},
		"a member's price":      {map[string]string{"Authorization": "4", "": "5"}, []string{"Authorization"}, target.SameLogin, []string{"Authorization"}},
		"an empty cart":         {map[string]string{"Cookie": "0", "": "0"}, []string{"Cookie"}, target.SameLogin, []string{"Cookie"}},
		"a cookie that lets in": {map[string]string{"Cookie": "5"}, []string{"Cookie"}, target.SameLogin, []string{"Cookie"}},
		"one key for all":       {map[string]string{"X-Api-Key": "5"}, []string{"X-Api-Key"}, target.SameKey, []string{"X-Api-Key"}},
		"a login behind a gate": {
			map[string]string{"AuthorizationCookie": "5", "Authorization": "5"}, []string{"Authorization", "Cookie"},
			target.SameKey, []string{"AuthorizationCookie", "Authorization"},
		},
	} {
		config := writableConfig("http://shop.test")
		config.Headers = map[string]string{}
		for _, header := range c.headers {
			config.Headers[header] = "a=1"
		}
		config.Reads = map[string]target.Read{"page": {Call: target.Call{Path: "/"}, Value: &target.Field{JSON: "price"}}}
		var asked []string
		client := must(NewInProcess(config, target.Inputs{}, func(ctx *fasthttp.RequestCtx) {
			sent := strings.Join(slices.DeleteFunc(slices.Clone(c.headers), func(name string) bool { return len(ctx.Request.Header.Peek(name)) == 0 }), "")
			asked = append(asked, sent)
			if c.prices[sent] == "" {
				ctx.SetStatusCode(fasthttp.StatusForbidden)
				return
			}
			fmt.Fprintf(ctx, `{"price": %s}`, c.prices[sent])
		}))
		got := likenessOf(client)
		asked = nil
		for variant := range client.Variants(0) {
			send(client, target.Request{Variant: variant})
		}
		if got != c.want || !slices.Equal(asked, c.variants) {
			t.Errorf("%s: likeness %d, and the variants sent %q", name, got, asked)
		}
	}
}

func TestWhatSetsARouteApartBehindAGate(t *testing.T) {
	logsIn, ownCookie := target.Session{Login: []target.Step{{Path: "/login"}}}, map[string]string{"Cookie": "gate=1"}
	for name, c := range map[string]struct {
		read, write target.Call
		want        target.Likeness
	}{
		"nothing":                     {want: target.SameLogin},
		"the route's own cookie":      {read: target.Call{Headers: ownCookie}},
		"a writer that logs in":       {write: target.Call{Session: "editor"}},
		"a writer that keeps cookies": {write: target.Call{Session: "jar"}, want: target.SameLogin},
		"a writer that fetches forms": {write: target.Call{Before: []target.Step{{Path: "/form"}}}, want: target.SameLogin},
		"a reader that keeps cookies": {read: target.Call{Session: "jar"}, want: target.SameLogin},
		"two logins of one user":      {read: target.Call{Session: "editor"}, write: target.Call{Session: "editor"}, want: target.SameKey},
		"the readers' User-Agent":     {read: target.Call{Headers: ownCookie}, write: target.Call{Headers: agent(readerAgent)}, want: target.SameKey},
	} {
		config := writableConfig("http://shop.test")
		config.Headers, config.Sessions = ownCookie, map[string]target.Session{"editor": logsIn, "jar": {}}
		c.read.Path, c.write.Path, c.write.Body = "/", "/", "${value}"
		config.Reads = map[string]target.Read{"page": {Call: c.read, Value: &target.Field{JSON: "price"}}}
		config.Writes = map[string]target.Write{"price": {Call: c.write}}
		client := must(NewInProcess(config, target.Inputs{}, func(ctx *fasthttp.RequestCtx) {
			if len(ctx.Request.Header.Cookie("gate")) > 0 {
				ctx.SetBodyString(`{"price": 5}`)
			}
		}))
		if got := likenessOf(client); got != c.want {
			t.Errorf("%s: likeness %d, want %d", name, got, c.want)
		}
	}
}
