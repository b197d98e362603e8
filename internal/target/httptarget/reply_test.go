package httptarget

import (
	"bytes"
	"compress/flate"
	"fmt"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

func packedReply(encoding string, body []byte) string {
	return fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Encoding: %s\r\nContent-Length: %d\r\n\r\n%s", encoding, len(body), body)
}

func gzipped(text string) []byte { return fasthttp.AppendGzipBytes(nil, []byte(text)) }

func TestRepliesAreReadAsBrowsersReadThem(t *testing.T) {
	var raw bytes.Buffer
	w := must(flate.NewWriter(&raw, flate.BestSpeed))
	must(w.Write([]byte(productJSON)))
	_ = w.Close()
	lengths := func(lines string) string { return "HTTP/1.1 200 OK\r\n" + lines + "\r\n\r\n" + productJSON }
	for text, readable := range map[string]bool{
		packedReply("x-gzip", gzipped(productJSON)):                                        true,
		packedReply("GZIP", append(gzipped(productJSON), "\n\n"...)):                       true,
		packedReply("gzip", append(gzipped(productJSON[:9]), gzipped(productJSON[9:])...)): true,
		packedReply("gzip", gzipped(productJSON+strings.Repeat(" ", 2*maxQuickBody))):      true,
		packedReply("deflate", raw.Bytes()):                                                true,
		packedReply("deflate", raw.Bytes()[:20]):                                           false,
		lengths("Content-Length: 53\r\nA: b\r\ncontent-length:53"):                         true,
		lengths("Content-Length: 53, 53"):                                                  true,
		lengths("Content-Length: 53\r\nContent-Length: 52"):                                false,
		lengths("Content-Length: 53, 5"):                                                   false,
	} {
		client := hearing(strings.NewReader(text))
		if reply := get(client, "k1"); (string(reply.Value) == "39.50") != readable || (reply.Fate == results.Answered) != readable {
			t.Errorf("%.120q: %+v", text, reply)
		}
	}
}

func TestABodyThatNothingNeedsIsNotUnpacked(t *testing.T) {
	client := hearing(strings.NewReader(packedReply("gzip", gzipped(productJSON))))
	client.reads[0].extractor = must(target.NewExtractor(target.Read{}))
	c := client.origins[0].inProcess.pool(loadPool).idle[0]
	if c.readHeaders(false) != nil || c.readBody(client.reads[0].wantsBody(200, &attempt{request: &target.Request{}}, nil)) != nil || len(c.body.text) > 0 {
		t.Errorf("%d bytes are kept", len(c.body.text))
	}
}

func TestA304IsRightOnlyForAConditionalRequest(t *testing.T) {
	for name, c := range map[string]struct {
		headers map[string]string
		request target.Request
		want    string
	}{
		"a plain read":        {want: "status 304 without a condition"},
		"a browser's":         {request: target.Request{Condition: "If-None-Match: \"7\"\r\n"}},
		"the profile's":       {headers: map[string]string{"if-modified-since": "Thu, 01 Jan 2026 00:00:00 GMT"}},
		"an unchanging write": {request: target.Request{Write: true}},
	} {
		config := writableConfig("http://shop.test")
		config.Headers = c.headers
		reply := send(must(NewInProcess(config, target.Inputs{}, func(ctx *fasthttp.RequestCtx) {
			ctx.SetStatusCode(fasthttp.StatusNotModified)
			ctx.Response.Header.Set("X-Cache", "HIT")
		})), c.request)
		if reply.Cause != c.want || c.want != "" && reply.Hit {
			t.Errorf("%s: %+v", name, reply)
		}
	}
}

func TestAnEmptyPageLacksItsContentWhereOthersHadSome(t *testing.T) {
	config := productConfig("http://shop.test")
	config.Reads["product"] = target.Read{Call: target.Call{Path: "/${id}"}}
	client := must(NewInProcess(config, target.Inputs{}, func(ctx *fasthttp.RequestCtx) {
		if string(ctx.Path()) == "/full" {
			ctx.SetBodyString("a page")
		}
	}))
	for i, id := range []string{"empty", "empty", "full", "empty", "full"} {
		if reply := get(client, id); reply.NoValue != (i == 3) {
			t.Errorf("read %d: %+v", i, reply)
		}
	}
}

func TestAReplySaysWhichKeyItIsFor(t *testing.T) {
	for _, c := range []struct{ asked, said, other string }{
		{"k1", `"k1"`, ""}, {"k1", `"k2"`, "k2"}, {"10", "1", "1"}, {"007", "7", ""}, {"Main_page", `"Main Page"`, ""}, {"a b", `"a%20b"`, ""}, {"k1", "null", ""},
	} {
		config := productConfig("http://shop.test")
		config.Reads["product"] = target.Read{Call: target.Call{Path: "/${id}"}, ID: &target.Field{JSON: "sku"}}
		client := must(NewInProcess(config, target.Inputs{}, func(ctx *fasthttp.RequestCtx) { fmt.Fprintf(ctx, `{"sku":%s}`, c.said) }))
		probe := config.Probe(client, &target.Request{ID: []byte(c.asked)}, c.asked)
		has := c.said != "null"
		if probe.Reply.OtherKey != c.other || probe.Reply.HasID != has || (probe.Mistake == nil) != has || (probe.Warning != "") != (c.other != "") {
			t.Errorf("%+v: %+v", c, probe)
		}
	}
}

func TestOnlyAPageTakesTimeToParse(t *testing.T) {
	const page = "<html><b>7</b></html>"
	for place, parses := range map[*target.Field]bool{{CSS: "b"}: true, {Regex: `(\d)`}: false} {
		client := hearing(strings.NewReader("HTTP/1.1 200 OK\r\nContent-Length: 21\r\n\r\n" + page))
		client.reads[0].extractor = must(target.NewExtractor(target.Read{Value: place}))
		if reply := get(client, "k1"); string(reply.Value) != "7" || (reply.Parsing > 0) != parses {
			t.Errorf("%s: %+v", place, reply)
		}
	}
}
