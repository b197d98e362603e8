package httptarget

import (
	"slices"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/target"
)

func agent(text string) map[string]string { return map[string]string{"user-agent": text} }

func TestReadersAndTheWriterHaveDifferentUserAgents(t *testing.T) {
	for name, c := range map[string]struct {
		target, write, persona map[string]string
		reader, writer         string
	}{
		"by default":      {reader: "cachedrill", writer: "cachedrill-writer"},
		"for the target":  {target: agent("Drill/1"), reader: "Drill/1", writer: "Drill/1 cachedrill-writer"},
		"for the write":   {target: agent("Drill/1"), write: agent("Admin/2"), reader: "Drill/1", writer: "Admin/2"},
		"for the persona": {persona: agent("Phone/3"), reader: "Phone/3", writer: "Phone/3"},
	} {
		config := writableConfig("http://shop.test")
		write := config.Writes["price"]
		config.Headers, write.Headers = c.target, c.write
		config.Writes["price"] = write
		var got []string
		inputs := target.Inputs{Personas: target.Personas{"anna": {Headers: c.persona}}}
		client := must(NewInProcess(config, inputs, func(ctx *fasthttp.RequestCtx) { got = append(got, string(ctx.UserAgent())) }))
		for _, request := range []target.Request{{}, {Connection: 3}, {Write: true}, {AsWriter: true}} {
			request.Persona = 1
			send(client, request)
		}
		if !slices.Equal(got, []string{c.reader, c.reader, c.writer, c.writer}) {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestAWriterWhomAFirewallRefusesStillDiffersFromTheReaders(t *testing.T) {
	for name, c := range map[string]struct {
		letsIn func(agent string) bool
		apart  bool
		// stored has the User-Agents of two writes and a restore, as far as they were let in.
		stored   string
		warnings int
	}{
		"anyone":          {func(string) bool { return true }, true, strings.Repeat("Drill/1 cachedrill-writer;", 3), 0},
		"no cachedrill":   {func(a string) bool { return !strings.Contains(a, "cachedrill") }, true, strings.Repeat("Drill/1 (2);", 3), 0},
		"in any case":     {func(a string) bool { return strings.EqualFold(a, "Drill/1") }, true, strings.Repeat("DRILL/1;", 3), 0},
		"the very text":   {func(a string) bool { return a == "Drill/1" }, true, "Drill/1;", 1},
		"no stale bounds": {func(a string) bool { return a == "Drill/1" }, false, strings.Repeat("Drill/1;", 3), 0},
		"nobody":          {func(string) bool { return false }, true, "", 1},
	} {
		config := writableConfig("http://shop.test")
		config.Headers = agent("Drill/1")
		stored, warnings := "", 0
		client := must(NewInProcess(config, target.Inputs{Warn: func(string) { warnings++ }}, func(ctx *fasthttp.RequestCtx) {
			switch {
			case ctx.IsGet():
			case c.letsIn(string(ctx.UserAgent())):
				stored += string(ctx.UserAgent()) + ";"
			default:
				ctx.SetStatusCode(fasthttp.StatusForbidden)
			}
		}))
		if c.apart {
			client.KeepAgentsApart()
		}
		send(client, target.Request{AsWriter: true}) // a firewall may let in any read
		for i := range 3 {
			send(client, target.Request{Write: true, Restores: i == 2})
		}
		if stored != c.stored || warnings != c.warnings {
			t.Errorf("%s: stored %q, with %d warnings", name, stored, warnings)
		}
	}
}

func TestVariantsAreThoseThatAnyReplyCalledFor(t *testing.T) {
	for name, c := range map[string]struct {
		profile       map[string]string
		header, value string
		want          []string
	}{
		"no Vary":            {want: []string{"gzip"}},
		"another header":     {header: "Vary", value: "Cookie, X-Accept-Encoding", want: []string{"gzip"}},
		"Vary":               {header: "Vary", value: "Origin, accept-encoding", want: []string{"gzip", ""}},
		"compressed":         {header: "Content-Encoding", value: "gzip", want: []string{"gzip", ""}},
		"the profile's own":  {profile: map[string]string{"accept-encoding": "br"}, header: "Vary", value: "Accept-Encoding", want: []string{"br"}},
		"turned off":         {profile: map[string]string{"Accept-Encoding": ""}, header: "Vary", value: "Accept-Encoding", want: []string{""}},
		"a part of the body": {profile: map[string]string{"Range": "bytes=0-99"}, want: []string{""}},
	} {
		config := productConfig("http://shop.test")
		config.Headers = c.profile
		var asked []string
		client := must(NewInProcess(config, target.Inputs{}, func(ctx *fasthttp.RequestCtx) {
			asked = append(asked, string(ctx.Request.Header.Peek("Accept-Encoding")))
			if len(asked) == 2 && c.header != "" {
				ctx.Response.Header.Set(c.header, c.value)
			}
		}))
		for range 3 {
			get(client, "k1")
		}
		for variant := range client.Variants(0) {
			send(client, target.Request{Variant: variant})
		}
		if !slices.Equal(asked[3:], c.want) || asked[0] != c.want[0] {
			t.Errorf("%s: %q", name, asked)
		}
	}
}
