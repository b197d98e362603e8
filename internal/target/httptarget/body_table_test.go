package httptarget

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/target"
)

// sentBody is a body as it goes over the wire.
type sentBody struct {
	text     []byte
	encoding string
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func withOneByteChanged(random *rand.Rand, text []byte) []byte {
	text = bytes.Clone(text)
	text[random.IntN(min(len(text), oneOf(random, 150, len(text))))] ^= byte(1 + random.IntN(15))
	return text
}

// relatedBodies returns a document or a page in several encodings, and some that differ from those in one byte.
func relatedBodies(random *rand.Rand) []sentBody {
	price, sku, state := oneOf(random, "1250", "7", "null", `"é"`), oneOf(random, "k1", "k2"), oneOf(random, "fine", "fine", "degraded", "refused", "lapsed")
	rest := oneOf(random, "", "cart-of-anna", "elsewhere.example", "<input type=password name=password>") + strings.Repeat(" lorem", 180)
	text := fmt.Appendf(nil, oneOf(random,
		`{"price":%s,"sku":%q,"state":%q,"version":%d,"currency":%q,"rest":%q}`,
		`<html><b>%s</b><i data-sku=%q>%s</i>Version %d<u>%s</u>%s</html>`), price, sku, state, random.IntN(3), oneOf(random, "EUR", "USD"), rest)
	changed, packed := withOneByteChanged(random, text), fasthttp.AppendGzipBytes(nil, text)
	return []sentBody{
		{text, ""}, {changed, ""}, {text, "identity"}, {text, "gzip"},
		{packed, "gzip"}, {fasthttp.AppendGzipBytes(nil, changed), "gzip"}, {withOneByteChanged(random, packed), "gzip"}, {packed, ""},
		{fasthttp.AppendDeflateBytes(nil, text), "deflate"},
	}
}

// lastFailure is a tap that wants every failure.
type lastFailure struct{ body string }

func (*lastFailure) WantsAll() bool                { return false }
func (*lastFailure) WantsFailure(_, _ string) bool { return true }
func (l *lastFailure) Show(t target.Transcript)    { l.body = string(t.Got.Body) }

// creepingClock shows whether a page was parsed, and never gets to the end of a pause between logins.
type creepingClock struct {
	clock.Clock
	now time.Duration
}

func (c *creepingClock) Now() time.Duration {
	c.now++
	return c.now
}

// clientOfEveryQuestion has a route for JSON and one for pages, each in and out of a session.
func clientOfEveryQuestion(tap target.Tap, answer fasthttp.RequestHandler) *Client {
	is := func(f target.Field, pattern string) *target.Test { return &target.Test{Field: f, Matches: pattern} }
	state, italic := target.Field{JSON: "state"}, target.Field{CSS: "i"}
	document := target.Read{
		Call:  target.Call{Path: "/${id}", Version: &target.Field{JSON: "version"}, OK: is(state, "fine|degraded")},
		Value: &target.Field{JSON: "price"}, ID: &target.Field{JSON: "sku"}, Degraded: is(state, "degraded"), Hit: &target.Hit{Preset: "nginx"},
	}
	page := target.Read{
		Call:  target.Call{Path: "/${id}", Version: &target.Field{Regex: `(?i)VERSION (\d+)`}},
		Value: &target.Field{CSS: "b"}, ID: &target.Field{CSS: "i", Attr: "data-sku"}, Degraded: is(italic, "degraded"),
		Hit: &target.Hit{Preset: "nginx"}, ValueHit: is(italic, "fine"),
	}
	config := &target.Config{URL: "http://shop.test", Reads: map[string]target.Read{"a": document, "b": page}}
	document.Session, page.Session = "member", "member"
	config.Reads["c"], config.Reads["d"] = document, page
	config.Sessions = map[string]target.Session{"member": {
		Login: []target.Step{{Path: "/login", Form: map[string]string{"password": "open sesame"}}}, Lapsed: is(target.Field{Regex: "(lapsed)"}, "."),
	}}
	config.SetDefaults()
	config.Timeout = time.Minute
	env := func(string) (string, error) { return "cart-of-anna", nil }
	return must(NewInProcess(config, target.Inputs{Personas: testPersonas, Env: env, Tap: tap, Clock: &creepingClock{Clock: clock.NewReal()}}, func(ctx *fasthttp.RequestCtx) {
		if string(ctx.Path()) == "/login" {
			ctx.Response.Header.Set("Set-Cookie", "sid=first-and-only")
		} else {
			answer(ctx)
		}
	}))
}

func TestSweepKnownBodiesAgainstReadingEachAfresh(t *testing.T) {
	t.Parallel()
	spared, causes := 0, map[string]bool{}
	for seed := range uint64(9) {
		random := rand.New(rand.NewPCG(seed, 0))
		var body sentBody
		var status int
		var contentType, cacheStatus string
		answer := func(ctx *fasthttp.RequestCtx) {
			ctx.SetStatusCode(status)
			ctx.SetContentType(contentType)
			ctx.Response.Header.Set("X-Cache-Status", cacheStatus)
			ctx.Response.Header.SetContentEncoding(body.encoding)
			ctx.SetBody(body.text)
		}
		var gotShown, wantShown lastFailure
		fast, plain := clientOfEveryQuestion(&gotShown, answer), clientOfEveryQuestion(&wantShown, answer)
		// The first is short of ways, the second of bytes, and the third of neither.
		fast.memory.bodies = []*target.BodyTable{target.NewBodyTable(8, 1<<20), target.NewBodyTable(512, 800), target.NewBodyTable(512, 1<<20)}[seed%3]
		plain.memory.bodies = nil
		var bodies []sentBody
		var route int
		for step := range 1200 {
			if step%100 == 0 {
				bodies, route = relatedBodies(random), random.IntN(4)
			}
			if step%100 == 50 && random.IntN(3) == 0 {
				fast.AcceptNull(route)
				plain.AcceptNull(route)
			}
			body, status = oneOf(random, bodies...), oneOf(random, 200, 200, 200, 404, 500)
			contentType, cacheStatus = oneOf(random, "text/html", "text/html; charset=koi8-r"), oneOf(random, "HIT", "MISS", "cart-of-anna")
			request := target.Request{Route: route, ID: []byte(oneOf(random, "k1", "k2")), Persona: random.IntN(3), Absent: random.IntN(4) == 0}
			got, want := send(fast, request), send(plain, request)
			if got.Parsing == 0 && want.Parsing > 0 {
				spared++
			}
			causes[want.Cause] = true
			got.Parsing, got.Setup = want.Parsing, want.Setup
			if !reflect.DeepEqual(got, want) || gotShown != wantShown {
				t.Fatalf("seed %d, step %d: %.150q\n got %+v, showing %.50q\nwant %+v, showing %.50q", seed, step, body.text, got, gotShown.body, want, wantShown.body)
			}
		}
	}
	if spared < 300 || !causes[causeNotOK] || !causes[causeLapsed] || !causes["undecodable body"] {
		t.Errorf("the table spared %d pages their parsing, and the causes were %v", spared, causes)
	}
}

func TestAKnownBodyIsUnpackedOnlyForANewQuestion(t *testing.T) {
	packed := gzipped(string(paddedProduct(maxQuickBody)))
	config := productConfig("http://shop.test")
	client := must(NewInProcess(config, target.Inputs{}, func(ctx *fasthttp.RequestCtx) {
		ctx.Response.Header.SetContentEncoding("gzip")
		ctx.SetBody(packed)
	}))
	get(client, "k1")
	get(client, "k1")
	slots := client.memory.unpacking
	client.memory.unpacking, config.Timeout = make(chan struct{}), 0 // no turn ever comes
	if reply := get(client, "k1"); string(reply.Value) != "39.50" {
		t.Errorf("a known body: %+v", reply)
	}
	client.memory.unpacking = slots
	client.reads[0].ok = must(target.Test{Field: target.Field{JSON: "price"}, Equals: new("39.50")}.Tester())
	if reply := get(client, "k1"); reply.Cause != "" || len(slots) > 0 {
		t.Errorf("a new question: %+v, and %d turns are held", reply, len(slots))
	}
}

func TestABodyMayComeInPieces(t *testing.T) {
	for _, size := range []int{0, 700, ownBytes - 100, 5 * ownBytes} {
		text := paddedProduct(size)
		for _, length := range []int64{-1, int64(len(text))} {
			for _, free := range []int64{sharedBytes, 0} {
				b := body{budget: &memoryBudget{}}
				b.budget.free.Store(free)
				for piece := range slices.Chunk(text, 500) {
					if err := b.write(piece, length, true); err != nil {
						t.Fatal(err)
					}
				}
				dropped := free == 0 && size > ownBytes
				if b.dropped != dropped || b.size != len(text) || bytes.Equal(b.text, text) == dropped {
					t.Errorf("%d bytes of length %d with %d free: %d came, and %d are kept", len(text), length, free, b.size, len(b.text))
				}
				b.release()
				if left := b.budget.free.Load(); left != free {
					t.Errorf("%d bytes left %d of %d free", len(text), left, free)
				}
			}
		}
	}
}
