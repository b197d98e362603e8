package engine

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/target/httptarget"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

const siteRoutes = `
duration: 6s
target:
  url: http://site.test
  reads:
    page: {path: "/page/${id}", value: {json: price}}
    stored: {path: "/stored/${id}", value: {json: price}}
  writes:
    price: {path: "/stored/${id}", body: '{"price": ${value}}', seen_by: [page], restore_from: stored}
keys: {count: 1000, format: "k${n}"}
`

type siteRow struct {
	id             string
	price, version int
}

// site is a sound HTTP service without a cache, on which every key costs 4900. Its hooks make it otherwise.
type site struct {
	// page returns the row that a page shows, and format spells its price.
	page   func(s *site, own siteRow) siteRow
	format func(price int) string
	// accept may change a price or answer the write itself, and says whether it is stored.
	accept func(ctx *fasthttp.RequestCtx, id string, price *int) bool
	// each sees every request.
	each    func(s *site, ctx *fasthttp.RequestCtx)
	workers int

	rows map[string]siteRow
}

func (s *site) row(id string) siteRow {
	if row, written := s.rows[id]; written {
		return row
	}
	return siteRow{id, 4900, 1}
}

func (s *site) handle(ctx *fasthttp.RequestCtx) {
	route, id, _ := strings.Cut(string(ctx.Path()[1:]), "/")
	if s.each != nil {
		s.each(s, ctx)
	}
	row, format := s.row(id), strconv.Itoa
	switch {
	case !ctx.IsGet():
		row.price, row.version = int(gjson.GetBytes(ctx.PostBody(), "price").Int()), row.version+1
		if row.price != 4900 && s.accept != nil && !s.accept(ctx, id, &row.price) {
			return
		}
		s.rows[id] = row
	case route == "page" && s.page != nil:
		row = s.page(s, row)
	}
	if route == "page" && s.format != nil {
		format = s.format
	}
	ctx.SetBodyString(fmt.Sprintf(`{"id": %q, "price": %s, "version": %d}`, row.id, format(row.price), row.version))
}

func (s *site) run(t *testing.T, source string, set ...string) (o outcome) {
	t.Helper()
	m := &memoryWorkers{t: t, virtual: clock.NewVirtual()}
	s.rows = map[string]siteRow{}
	join := func(index int) (*profile.Profile, *run.Environment) {
		p, err := profile.Parse("p.yaml", []byte(siteRoutes+source), profile.Options{Set: set, Seed: new(uint64(1))})
		if err != nil {
			t.Fatal(err)
		}
		env := &run.Environment{Clock: clock.From(m.virtual, originOf(index)), Share: workloads.Share{Index: index, Of: s.workers}, TargetConfig: p.Target, Simulated: true}
		inputs := p.TargetInputs()
		inputs.Clock = env.Clock
		env.Target, err = httptarget.NewInProcess(p.Target, inputs, func(ctx *fasthttp.RequestCtx) {
			m.virtual.Sleep(time.Millisecond)
			s.handle(ctx)
		})
		if err != nil {
			t.Fatal(err)
		}
		return p, env
	}
	p, env := join(0)
	var file bytes.Buffer
	var err error
	deadlock := m.virtual.Run(func() {
		stop, options := run.NewStop(m.virtual), Options{}
		var prepared *preflight.PreparedRun
		prepared, err = preflight.Prepare(p, env, stop)
		for i := 1; i < s.workers && err == nil; i++ {
			var follower *Follower
			p, env := join(i)
			follower, err = Follow(p, env, Lead(prepared))
			m.followers, options.Workers = append(m.followers, follower), m
		}
		if err == nil {
			_, err = Run(prepared, &file, stop, options)
		}
	})
	if deadlock != nil || err != nil {
		t.Fatal(deadlock, err)
	}
	o.judge(t, p, file.Bytes())
	return o
}

// says checks the run's verdict, and that its words have the text.
func (o outcome) says(t *testing.T, name string, verdict assertions.Verdict, text string) {
	t.Helper()
	lines := slices.Concat(o.Doubts, o.Notes)
	for _, r := range o.Results {
		lines = append(append(lines, r.Reason), r.Evidence...)
	}
	if all := strings.Join(lines, "\n"); o.Verdict != verdict || !strings.Contains(all, text) {
		t.Errorf("%s: want %s with %q, got %s:\n%s", name, verdict, text, o.Verdict, all)
	}
}

const (
	editK7      = "workloads: [{name: reads, type: hot-key, keys: [k7, k8], read: page, rate: 40/s, arrivals: even}, {name: edit, type: write, key: k7, at: 1s}]\n"
	boundsStale = "assertions: [{metric: stale_window, max: 1s}]\n"
)

var withVersions = []string{"target.reads.page.version={json: version}", "target.reads.stored.version={json: version}", "target.writes.price.version={json: version}"}

// afterWrite changes the price that a page shows of a written row.
func afterWrite(change func(price int) int) func(*site, siteRow) siteRow {
	return func(_ *site, row siteRow) siteRow {
		if row.price != 4900 {
			row.price = change(row.price)
		}
		return row
	}
}

func TestAValueIsCheckedAgainstItsVersion(t *testing.T) {
	inEuros := func(price int) string { return fmt.Sprintf(`"%d.%03d,00 €"`, price/1000, price%1000) }
	inDollars := func(price int) string { return fmt.Sprintf(`"$%d.%02d"`, price/100, price%100) }
	withTax := func(price int) string { return strconv.Itoa(price * 119 / 100) }
	toTens := func(_ *fasthttp.RequestCtx, _ string, price *int) bool { *price = *price/10*10 + 9; return true }
	for name, c := range map[string]struct {
		site
		with, without assertions.Verdict
	}{
		"sound":                  {site{}, assertions.Pass, assertions.Pass},
		"in euros":               {site{format: inEuros}, assertions.Pass, assertions.Pass},
		"cents in dollars":       {site{format: inDollars}, assertions.Pass, assertions.Pass},
		"with tax":               {site{format: withTax}, assertions.Pass, assertions.Inconclusive},
		"the store rounds":       {site{accept: toTens}, assertions.Pass, assertions.Inconclusive},
		"zero":                   {site{page: afterWrite(func(int) int { return 0 })}, assertions.Fail, assertions.Fail},
		"zero, with tax":         {site{page: afterWrite(func(int) int { return 0 }), format: withTax}, assertions.Fail, assertions.Fail},
		"off by one":             {site{page: afterWrite(func(price int) int { return price + 1 })}, assertions.Fail, assertions.Fail},
		"suddenly in cents":      {site{page: afterWrite(func(price int) int { return price * 100 })}, assertions.Fail, assertions.Fail},
		"the old value, dressed": {site{page: afterWrite(func(int) int { return 4900 }), format: inEuros}, assertions.Fail, assertions.Fail},
	} {
		c.run(t, editK7+boundsStale).says(t, name, c.without, "")
		o := c.run(t, editK7+boundsStale, withVersions...)
		o.says(t, name+", with versions", c.with, "")
		if wrong := assertions.WrongValues(o.Recording); name == "zero" && (len(wrong) != 1 || !wrong[0].Garbled) || c.with == assertions.Pass && len(wrong) > 0 {
			t.Errorf("%s: %+v", name, wrong)
		}
	}
}

func TestAnotherKeysReplyIsALeakAndAnError(t *testing.T) {
	const bounds = "assertions: [{metric: leaks, max: 0}, {metric: error_ratio, max: 1%}]\n"
	sharesEntry := func(s *site, _ siteRow) siteRow { return s.row("k7") }
	// The neighbour is given the very price that the drill writes, and so truly has it.
	follows := func(s *site, _ *fasthttp.RequestCtx) {
		s.rows["k8"] = siteRow{"k8", s.row("k7").price, 1}
	}
	for _, workers := range []int{0, 3} {
		for name, set := range map[string][]string{"by value": nil, "by id": {"target.reads.page.id={json: id}"}} {
			name = fmt.Sprint(name, " on ", workers)
			o := (&site{page: sharesEntry, workers: workers}).run(t, editK7+bounds, set...)
			o.says(t, name, assertions.Fail, `of "k8", got that of "k7"`)
			if leaks := o.total.Privacy.Leaks; leaks < 80 || leaks != o.total.Errors() || o.Results[1].Verdict != assertions.Fail {
				t.Errorf("%s: %+v", name, o.total)
			}
			(&site{page: sharesEntry, workers: workers}).run(t, editK7+boundsStale, set...).says(t, name+", unbounded", assertions.Inconclusive, "add {metric: leaks, max: 0}")
			(&site{each: follows, workers: workers}).run(t, editK7+bounds, set...).says(t, name+", a true neighbour", assertions.Pass, "0 of")
		}
	}
	ownSource := "target.writes.price.restore_from=page"
	priceOfK7 := func(s *site, own siteRow) siteRow { return siteRow{own.id, s.row("k7").price, 1} }
	(&site{page: priceOfK7}).run(t, editK7+bounds, ownSource).says(t, "its own source", assertions.Fail, "another key's")
	(&site{}).run(t, editK7+bounds, ownSource).says(t, "its own source, and sound", assertions.Pass, "")
}

func TestSuspicionsCostTheDatabaseLittle(t *testing.T) {
	const source = "workloads: [{name: reads, type: zipf, read: page, rate: 1000/s}, {name: edit, type: write, key: k7, at: 1s}]\nassertions: [{metric: error_ratio, max: 0%}]\n"
	queries := 0
	s := site{each: func(s *site, ctx *fasthttp.RequestCtx) {
		route, id, _ := strings.Cut(string(ctx.Path()[1:]), "/")
		if id != "k7" {
			s.rows[id] = siteRow{id, s.row("k7").price, 1}
			queries += strings.Count(route, "stored")
		}
	}}
	s.run(t, source).says(t, "all keys follow k7", assertions.Pass, "")
	if queries < 10 || queries > 40 {
		t.Errorf("%d queries", queries)
	}
}

func TestAWriteThatWasNotStoredIsNoStaleWindow(t *testing.T) {
	answer := func(status int, body string, stores bool) site {
		return site{accept: func(ctx *fasthttp.RequestCtx, _ string, _ *int) bool {
			ctx.SetStatusCode(status)
			ctx.SetBodyString(body)
			if status/100 == 3 {
				ctx.Response.Header.Set("Location", "/next")
			}
			return stores
		}}
	}
	const lost = "assertions: [{metric: lost_writes, max: 0}]\n"
	const complaint = `{"error": {"code": "badtoken", "password": "hunter2hunter2"}}`
	for name, c := range map[string]struct {
		site
		bounds  string
		verdict assertions.Verdict
		says    string
	}{
		"a complaint":              {answer(200, complaint, false), boundsStale, assertions.Inconclusive, `was not stored: "status 200 (error.code: badtoken`},
		"a form's errors":          {answer(200, `<ul class="errorlist"><li>Too long.</li></ul>`, false), boundsStale, assertions.Inconclusive, "(Too long.)"},
		"no word of it":            {answer(200, "Try later", false), boundsStale, assertions.Inconclusive, `was not stored: "status 200 (Try later)"`},
		"the record":               {answer(200, `{"status": "queued", "email": "hunter2@shop.test"}`, false), boundsStale, assertions.Inconclusive, "(status: queued)"},
		"an echoed secret":         {answer(200, `<p class="error">Bad key hunter2hunter2<9</p>`, false), boundsStale, assertions.Inconclusive, "Bad key [secret]"},
		"a complaint is no loss":   {answer(200, complaint, false), lost, assertions.Inconclusive, "badtoken"},
		"a silence is":             {answer(200, "Try later", false), lost, assertions.Fail, "Try later"},
		"a 400":                    {answer(400, "numeric field overflow", false), boundsStale, assertions.Inconclusive, "status 400 (numeric field overflow)"},
		"a 400, bounded as errors": {answer(400, "numeric field overflow", false), "assertions: [{metric: error_ratio, max: 0%}]\n", assertions.Fail, "numeric field overflow"},
		"a redirect to the login":  {answer(302, "", false), boundsStale, assertions.Inconclusive, "status 302 to /next"},
		"a redirect after a save":  {answer(303, "", true), "assertions: [{metric: stale_window, max: 1s}, {metric: lost_writes, max: 0}, {metric: error_ratio, max: 0%}]\n", assertions.Pass, "1 stored"},
	} {
		o := c.run(t, editK7+c.bounds, `target.headers={X-Api-Key: "hunter2hunter2<9"}`)
		o.says(t, name, c.verdict, c.says)
		if bytes.Contains(o.file, []byte("hunter2")) || len(o.End.Unrestored) > 0 {
			t.Errorf("%s: a password was recorded, or a key left: %+v", name, o.End.Unrestored)
		}
	}
}

func TestOnePercentOfTheWritesMayBeRefused(t *testing.T) {
	const source = "workloads: [{name: edit, type: write, top: 100, at: 1s, for: 3s, read_back: page}]\n" +
		"assertions: [{metric: stale_window, max: 1s}, {metric: lost_writes, max: 0}, {metric: missed_own_writes, max: 0}]\n"
	for verdict, refused := range map[assertions.Verdict][]string{assertions.Pass: {"k5"}, assertions.Inconclusive: {"k5", "k6"}} {
		s := site{accept: func(ctx *fasthttp.RequestCtx, id string, _ *int) bool {
			if slices.Contains(refused, id) {
				ctx.SetStatusCode(fasthttp.StatusConflict)
			}
			return !slices.Contains(refused, id)
		}}
		for _, r := range s.run(t, source).Results {
			if r.Verdict != verdict {
				t.Errorf("%v refused: %s is %s: %s", refused, r.Assertion, r.Verdict, r.Reason)
			}
		}
	}
}

func TestLostWritesDoesNotPassOnACachedRoute(t *testing.T) {
	for verdict, age := range map[assertions.Verdict]string{assertions.Pass: "0", assertions.Inconclusive: "30"} {
		s := site{each: func(s *site, ctx *fasthttp.RequestCtx) {
			if len(s.rows) > 0 {
				ctx.Response.Header.Set("Age", age)
			}
		}}
		s.run(t, editK7+"assertions: [{metric: lost_writes, max: 0}]\n").says(t, "Age: "+age, verdict, "")
	}
}

func TestOnlyTheSourceAndAReadBackAreReadAsTheWriter(t *testing.T) {
	var writer string
	agents := map[string]map[string]int{"page": {}, "stored": {}}
	s := site{each: func(_ *site, ctx *fasthttp.RequestCtx) {
		route, id, _ := strings.Cut(string(ctx.Path()[1:]), "/")
		if !ctx.IsGet() {
			writer = string(ctx.UserAgent())
		} else if id == "k7" {
			agents[route][string(ctx.UserAgent())]++
		}
	}}
	s.run(t, editK7+boundsStale, "workloads.edit.read_back=page")
	if agents["page"][writer] != 1 || len(agents["page"]) != 2 || agents["stored"][writer] == 0 || agents["stored"]["cachedrill"] > 1 { // preflight tries each route once
		t.Errorf("the writer is %q: %v", writer, agents)
	}
}

func TestARateLimitThatTheExtraReadsUseUpFailsNoBound(t *testing.T) {
	const source = "workloads: [{name: browse, type: zipf, read: page, rate: 100/s}, {name: edit, type: write, key: k7, at: 3s}]\n" +
		"assertions: [{metric: error_ratio, max: 0%}, {metric: stale_window, max: 1s}]\n"
	// The limit holds for 30 requests: during the first round of extra reads, or long before it.
	for want, begins := range map[assertions.Verdict]int{assertions.Inconclusive: 290, assertions.Fail: 50} {
		requests := 0
		s := site{each: func(_ *site, ctx *fasthttp.RequestCtx) {
			requests++
			if begins <= requests && requests < begins+30 && bytes.HasPrefix(ctx.Path(), []byte("/page")) {
				ctx.SetStatusCode(fasthttp.StatusTooManyRequests)
			}
		}}
		if got := s.run(t, source, "workloads.browse.arrivals=even").Results[0]; got.Verdict != want {
			t.Errorf("from request %d: %s: %s", begins, got.Verdict, got.Reason)
		}
	}
}

func TestARouteIsNotStaleForAWriteThatItDoesNotShow(t *testing.T) {
	const source = "workloads: [{name: price, type: write, write: price, key: k7, at: 1s}, {name: stock, type: write, write: stock, key: k7, at: 1500ms}]\n"
	stock := 30
	var s site
	s.each = func(_ *site, ctx *fasthttp.RequestCtx) {
		if ctx.IsPatch() {
			stock = int(gjson.GetBytes(ctx.PostBody(), "stock").Int())
		}
		ctx.Response.Header.Set("Stock", strconv.Itoa(stock))
	}
	s.accept = func(ctx *fasthttp.RequestCtx, _ string, _ *int) bool { return !ctx.IsPatch() }
	o := s.run(t, source+boundsStale, `target.reads.stock={path: "/stock/${id}", value: {header: Stock}}`,
		`target.writes.stock={method: PATCH, path: "/stock/${id}", body: '{"stock": ${value}}', seen_by: [stock], restore_from: stock}`)
	if o.Verdict != assertions.Pass || slices.ContainsFunc(o.Rounds, func(r results.Round) bool { return r.Purpose == results.WhileStale }) {
		t.Errorf("%s (%s), after %d rounds", o.Verdict, o.Results[0].Reason, len(o.Rounds))
	}
}
