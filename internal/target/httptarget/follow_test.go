package httptarget

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// following returns a client whose one route links to href, and whose values are the URIs that were asked for.
func following(method, href string) (*Client, error) {
	config := &target.Config{URL: "http://127.0.0.1/shop", Timeout: time.Minute, MaxInFlight: 1, Reads: map[string]target.Read{"photo": {
		Call: target.Call{Method: method, Path: "/p/${id}/link"}, Follow: &target.Field{JSON: "href"}, Value: &target.Field{JSON: "uri"},
	}}}
	return NewInProcess(config, target.Inputs{}, func(ctx *fasthttp.RequestCtx) {
		if strings.HasSuffix(string(ctx.Path()), "/link") {
			fmt.Fprintf(ctx, `{"href": %q}`, href)
		} else {
			fmt.Fprintf(ctx, `{"uri": %q}`, ctx.RequestURI())
		}
	})
}

func TestFollowReadsOnlyRelativeLinks(t *testing.T) {
	for href, want := range map[string]string{
		"v3": "/shop/p/k7/v3", "/files/k7.jpg?v=3#top": "/files/k7.jpg?v=3", "a b": "/shop/p/k7/a%20b", "v3?a é": "/shop/p/k7/v3?a%20%C3%A9",
		"": "", "http://127.0.0.1/v3": "", "//127.0.0.1/v3": "", `\\127.0.0.1\v3`: "", "v3\r\nX: y": "",
	} {
		client, err := following("", href)
		if err != nil {
			t.Fatal(err)
		}
		var reply target.Reply
		client.Do(&target.Request{ID: []byte("k7"), Query: []byte("sub=1")}, &reply)
		if string(reply.Value) != want || (reply.Fate == results.Answered) != (want != "") {
			t.Errorf("the link %q led to %q (%s), want %q", href, reply.Value, reply.Cause, want)
		}
	}
	if _, err := following("POST", "v3"); err == nil || !strings.Contains(err.Error(), "reads.photo.follow") {
		t.Errorf("following a POST: %v", err)
	}
}
