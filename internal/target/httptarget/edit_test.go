package httptarget

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/target"
)

// editOnce returns what an edit of the given reply sends, or why it sends nothing.
func editOnce(t *testing.T, write target.Write, request target.Request, fetched string, headers ...string) string {
	t.Helper()
	write.Path = "/admin/${id}/edit"
	config := &target.Config{URL: "http://shop.test", Timeout: time.Minute, MaxInFlight: 1, Writes: map[string]target.Write{"price": write}}
	sent := ""
	client, err := NewInProcess(config, target.Inputs{}, func(ctx *fasthttp.RequestCtx) {
		if ctx.IsGet() && !ctx.QueryArgs().Has("price") {
			ctx.SetBodyString(fetched)
			for i := 0; i < len(headers); i += 2 {
				ctx.Response.Header.Set(headers[i], headers[i+1])
			}
			return
		}
		h := &ctx.Request.Header
		sent = fmt.Sprintf("%s %s|%s|%s%s|%s", ctx.Method(), ctx.RequestURI(), h.PeekAll(contentType), h.Peek("If-Match"), h.Referer(), ctx.PostBody())
	})
	if err != nil {
		return err.Error()
	}
	defer client.Close()
	var reply target.Reply
	request.Write, request.ID = true, []byte("k7")
	client.Do(&request, &reply)
	if reply.Unsent != (sent == "") {
		t.Errorf("sent %q, with %+v", sent, reply)
	}
	return sent + reply.Problem()
}

func TestAnEditedFormGoesToItsActionOnTheSameServer(t *testing.T) {
	const rest = "|[application/x-www-form-urlencoded]|http://shop.test/admin/k7/edit|price=5&why=drill+k7"
	write := target.Write{Edit: &target.Edit{Form: "form", Field: "price"}, Call: target.Call{Form: map[string]string{"why": "drill ${id}"}}}
	for attributes, want := range map[string]string{
		`method=post`:                                   "POST /admin/k7/edit" + rest,
		`method=post action="../save?a=b c#top"`:        "POST /admin/save?a=b%20c" + rest,
		`method=post action="https://SHOP.test/save"`:   "POST /save" + rest,
		`action="/save?old"`:                            "GET /save?price=5&why=drill+k7|[]|",
		`method=post action="//elsewhere.test/save"`:    "its action leads away from shop.test",
		`method=post action="http://shop.test:81/save"`: "its action leads away",
		`method=post action="javascript:save()"`:        "its action leads away",
	} {
		got := editOnce(t, write, target.Request{Value: []byte("5")}, "<form "+attributes+"><input name=price value=4></form>")
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", attributes, got, want)
		}
	}
}

func TestAnEditedDocumentKeepsEveryOtherByte(t *testing.T) {
	const document = `{"z": 1.50, "big": 12345678901234567890,  "a": {"text": "<5> costs 12, or 12", "price": "32"}, "n": null}`
	five := target.Request{Value: []byte("5")}
	for _, c := range []struct {
		edit                 target.Edit
		body                 string
		request              target.Request
		tag, was, now, match string
	}{
		{edit: target.Edit{JSON: "a.price"}, request: five, tag: `"v1"`, was: `"32"`, now: `"5"`, match: `"v1"`},
		{edit: target.Edit{JSON: "z"}, request: five, tag: `W/"v1"`, was: `1.50`, now: `5`},
		{edit: target.Edit{JSON: "z", From: "/other"}, request: target.Request{ValueJSON: []byte("null")}, tag: `"v1"`, was: `1.50`, now: `null`},
		{edit: target.Edit{JSON: "a.text", Regex: `costs (\d+)`}, request: five, was: "costs 12", now: "costs 5"},
		{edit: target.Edit{JSON: "n"}, body: `{"why": "${id}"}`, request: five, was: `null}`, now: `5,"why":"k7"}`},
	} {
		got := editOnce(t, target.Write{Edit: &c.edit, Call: target.Call{Body: c.body}}, c.request, document, "ETag", c.tag)
		if want := "PUT /admin/k7/edit|[application/json]|" + c.match + "|" + strings.Replace(document, c.was, c.now, 1); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	lossy := target.Write{Edit: &target.Edit{JSON: "a.text", Regex: `(\d\d)`}}
	if got := editOnce(t, lossy, five, document); !strings.Contains(got, `it would not find "5" again`) {
		t.Errorf("got %s", got)
	}
}

func TestABadEditNamesItsKey(t *testing.T) {
	for want, write := range map[string]target.Write{
		"writes.price.edit: it must say what":   {Edit: &target.Edit{}},
		"writes.price.edit.field: it is miss":   {Edit: &target.Edit{Form: "form"}},
		"writes.price.edit.form: \"#\" is no":   {Edit: &target.Edit{Form: "#", Field: "a"}},
		"writes.price.edit.from: it must begin": {Edit: &target.Edit{JSON: "a", From: "http://other.test/"}},
		"writes.price.edit.from: ":              {Edit: &target.Edit{JSON: "a", From: "/${nothing}"}},
		"writes.price.edit.from: ${b} means":    {Edit: &target.Edit{JSON: "a", From: "/${a}/${b}"}, Call: target.Call{Before: []target.Step{{Path: "/", Capture: map[string]target.Capture{"a": {Cookie: "a"}}}}}},
		"writes.price.edit: only an update":     {Edit: &target.Edit{JSON: "a"}, Effect: target.Create},
		"writes.price.body: the form makes":     {Edit: &target.Edit{Form: "form", Field: "a"}, Call: target.Call{Body: "a=b"}},
	} {
		if got := editOnce(t, write, target.Request{}, ""); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnEditSaysThatItWasRedirected(t *testing.T) {
	pages := map[string]string{
		"/login": "<form id=login><input name=user></form>",
		"/moved": "<form id=item method=post><input name=price value=4></form>",
	}
	for from, want := range map[string]string{
		"/away?to=/login": "That page is /login, after a redirect; if it is a login, give the write a session",
		"/login":          "the nearest that the page has are #login)|",
		"/away?to=/moved": "sent|",
	} {
		write := target.Write{Call: target.Call{Path: from}, Edit: &target.Edit{Form: "#item", Field: "price"}}
		config := &target.Config{URL: "http://shop.test", Timeout: time.Minute, MaxInFlight: 1, Writes: map[string]target.Write{"price": write}}
		got := ""
		client, err := NewInProcess(config, target.Inputs{}, func(ctx *fasthttp.RequestCtx) {
			if to := ctx.QueryArgs().Peek("to"); to != nil {
				ctx.Response.Header.SetBytesV("Location", to)
				ctx.SetStatusCode(fasthttp.StatusFound)
			}
			if ctx.IsPost() {
				got = "sent"
			}
			ctx.SetBodyString(pages[string(ctx.Path())])
		})
		if err != nil {
			t.Fatal(err)
		}
		var reply target.Reply
		client.Do(&target.Request{Write: true, ID: []byte("k7"), Value: []byte("5")}, &reply)
		client.Close()
		got += reply.Problem() + "|"
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", from, got, want)
		}
	}
}
