package engine

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/target/httptarget"
	"github.com/cachedrill/cachedrill/results"
)

const personalProfile = `
duration: 2s
target: {url: "http://127.0.0.1", reads: {page: {path: "/p/${id}", hit: {header: X-Cache, equals: HIT}}}}
keys: {count: 1000}
personas:
  abe: {headers: {Accept-Language: de}, must_see: [{json: language, equals: de}], never_sees: [elsewhere.example]}
  anna: {headers: {Cookie: anna}, private: [cart-of-anna]}
  mal: {headers: {X-Forwarded-Host: elsewhere.example}}
workloads: [{name: visitors, type: hot-key, key: "7", rate: 20/s, personas: [abe, anna, mal]}]
assertions: [{metric: leaks, max: 0}]
`

// personalSite is an origin behind a cache that never forgets, and ignores the query.
type personalSite struct {
	keyedOn []string
	// onlyKey, if set, is the one key that has a page.
	onlyKey string
	pages   map[string]string
}

func (s *personalSite) serve(ctx *fasthttp.RequestCtx) {
	sent := func(name string) string { return string(ctx.Request.Header.Peek(name)) }
	key := string(ctx.Path())
	if sent("Cookie") == "banned" || s.onlyKey != "" && (key != "/p/"+s.onlyKey || ctx.QueryArgs().Len() > 0) {
		ctx.SetStatusCode(fasthttp.StatusForbidden)
		return
	}
	if key == "/p/en" { // where a followed link leads
		return
	}
	for _, name := range s.keyedOn {
		key += "|" + sent(name)
	}
	ctx.Response.Header.Set("X-Cache", "HIT")
	if s.pages[key] == "" {
		ctx.Response.Header.Set("X-Cache", "MISS")
		s.pages[key] = fmt.Sprintf(`{"cart": "cart-of-%s", "language": %q, "host": %q}`, sent("Cookie"), cmp.Or(sent("Accept-Language"), "en"), sent("X-Forwarded-Host"))
	}
	ctx.SetBodyString(s.pages[key])
}

// outcome runs the profile, and returns the verdict with all its words, or else the error.
func (s personalSite) outcome(t *testing.T, set []string) string {
	p, err := profile.Parse("profile.yaml", []byte(personalProfile), profile.Options{Set: set})
	if err != nil {
		return "refused: " + err.Error()
	}
	virtual, inputs := clock.NewVirtual(), p.TargetInputs()
	s.pages = map[string]string{}
	inputs.Clock = virtual
	client, err := httptarget.NewInProcess(p.Target, inputs, func(ctx *fasthttp.RequestCtx) { virtual.Sleep(time.Millisecond); s.serve(ctx) })
	if err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	if deadlock := virtual.Run(func() {
		_, err = prepareAndRun(p, testEnv(p, virtual, client), &file, run.NewStop(virtual), Options{})
	}); deadlock != nil || err != nil {
		return fmt.Sprint("preflight: ", deadlock, err)
	}
	saved, _ := p.Resolved()
	if bytes.Contains(file.Bytes(), []byte("cart-of-anna")) || bytes.Contains(saved, []byte("cart-of-anna")) {
		t.Error("the private text was saved")
	}
	rec, err := results.Read(&file)
	if err != nil {
		t.Fatal(err)
	}
	judgement := assertions.Judge(rec, p.Assertions)
	result, cause := judgement.Results[0], cmp.Or(diagnose.Explain(rec, judgement)[0], &diagnose.Cause{Kind: "none"})
	return fmt.Sprint(result.Verdict, ": ", result.Reason, result.Evidence, judgement.Notes, " cause ", cause.Kind)
}

func TestALeakInALinkSaysWhetherItWasAHit(t *testing.T) {
	got := personalSite{}.outcome(t, []string{"personas.abe={}", "target.reads.page.follow={json: language}",
		`workloads=[{name: a, type: hot-key, key: "7", rate: 9/s, personas: [anna]}, {name: b, type: hot-key, key: "7", rate: 9/s, at: 1s}]`})
	if !strings.HasPrefix(got, "fail") || !strings.Contains(got, "from the cache") {
		t.Error(got)
	}
}

func TestLeaksAreFoundAndTheirAbsencePassesOnlyWithEvidence(t *testing.T) {
	sound, careless := personalSite{keyedOn: []string{"Cookie", "Accept-Language", "X-Forwarded-Host"}}, personalSite{}
	// then has the first persona read before the second does, and keeps only the given rules.
	then := func(first, second string, set ...string) []string {
		return append(set, fmt.Sprintf(`workloads=[{name: a, type: hot-key, key: "7", rate: 9/s, for: 1s, personas: [%s]}, {name: b, type: hot-key, key: "7", rate: 9/s, at: 1s, personas: [%s]}]`, first, second))
	}
	const noAbe, noAnna, noLanguage, noHost = "personas.abe={}", "personas.anna={}", "personas.abe.must_see=[]", "personas.abe.never_sees=[]"
	for name, c := range map[string]struct {
		site personalSite
		set  []string
		want []string
	}{
		"a sound cache": {sound, []string{"workloads.visitors.rate=50/s"}, []string{"pass: 0 of"}},
		"a cart": {careless, then("anna", "", noAbe),
			[]string{"fail", "a visitor without a persona saw anna's private text on the route page: personas.anna.private.0", `first for "7"`, "cause wrong-persona"}},
		"a language": {careless, then("anna", "abe", noHost, "personas.anna={must_see: [{json: language, equals: en}]}"),
			[]string{"fail", "abe saw anna's value at json: language", "cause wrong-persona"}},
		"a reflected header": {careless, then("mal", "abe", noAnna, noLanguage), []string{"fail", "abe saw a forbidden text that mal sends", "cause wrong-persona"}},
		"a wrong value from the origin blames no cache": {sound, []string{"personas.abe.headers={Accept-Language: fr}"},
			[]string{"fail", "abe saw a wrong value", "cause none"}},
		"preflight cannot avoid the key, and hides nothing": {personalSite{onlyKey: "7"}, then("abe", "anna", noAbe),
			[]string{"fail", "abe saw anna's private text", "preflight's own read"}},
		"without a bound": {careless, then("anna", "abe", noAbe, "assertions=[{metric: error_ratio, max: 1%}]"), []string{"pass", "no assertion bounds that"}},

		"a mistyped text":          {sound, []string{"personas.anna.private=cart-of-ana"}, []string{"inconclusive", "anna never saw its own text"}},
		"a harmless page is first": {careless, then("abe", "anna", noAbe), []string{"inconclusive", "anna never saw its own text"}},
		"the owner comes last":     {sound, then("abe", "anna", noAbe), []string{"inconclusive", "personas.anna.private.0 was never put to the test"}},
		"a mistyped field":         {sound, []string{"personas.abe.must_see=[{json: lang, equals: de}]"}, []string{"inconclusive", "anything at json: lang"}},
		"nobody has another value": {sound, then("mal", "abe", noAnna, noHost, "target.headers={Accept-Language: de}"), []string{"inconclusive", "must_see.0 was never put"}},
		"the header only ever hit": {careless, then("abe", "mal, abe", noAnna, noLanguage), []string{"inconclusive", "never_sees.0 was never put"}},
		"it may only have hit":     {careless, then("abe", "mal, abe", noAnna, noLanguage, `target.reads.page={path: "/p/${id}"}`), []string{"inconclusive", "a hit test"}},
		"no address is shared":     {sound, []string{`workloads.visitors.query={r: "${random}"}`}, []string{"inconclusive", "never put to the test"}},
		"an interval tests none":   {sound, then("anna", "abe", noAbe, "assertions.0.every=1s"), []string{"inconclusive", "no reply from 0s to 1s"}},

		"a refused login":    {sound, []string{"personas.anna.headers.Cookie=banned"}, []string{"preflight", "as anna, reading", "status 403"}},
		"one reader":         {sound, then("anna", "anna", noAbe), []string{"refused", "only anna reads anything"}},
		"an idle persona":    {sound, then("abe", "mal"), []string{"refused", "no workload is sent as anna"}},
		"no rule":            {sound, []string{noAbe, noAnna}, []string{"refused", "nothing says what a leak is"}},
		"an unknown persona": {sound, then("Anna", "abe"), []string{"refused", `did you mean "anna"`}},
		"a text within one":  {sound, []string{"personas.mal.private=cart-of-ann"}, []string{"refused", "personas.anna.private.0 has this text in it"}},
		"a short text":       {sound, []string{"personas.mal.private=m"}, []string{"refused", "at least 4 characters"}},
		"a forbidden own":    {sound, []string{"personas.anna.never_sees=cart"}, []string{"refused", "is the persona's own"}},
		"a header twice":     {sound, []string{"personas.anna.headers.cookie=more"}, []string{"refused", "is the same header"}},
		"a written value":    {sound, []string{`personas.anna.headers.X="${value}"`}, []string{"refused", "means nothing here"}},
		"an empty query":     {sound, []string{"workloads.visitors.query={a: []}"}, []string{"refused", "has no value"}},
	} {
		got := c.site.outcome(t, c.set)
		for _, want := range c.want {
			if !strings.HasPrefix(got, c.want[0]) || !strings.Contains(got, want) {
				t.Errorf("%s: want %q in\n%s", name, want, got)
				break
			}
		}
	}
}
