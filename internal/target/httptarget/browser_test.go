package httptarget

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/target"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/target/httpcache"
)

// site is a server in virtual time, behind browsers. Its price is also its ETag, and its date never changes.
type site struct {
	*Client
	clock          clock.Clock
	price, status  int
	full, notAgain int
}

func browse(t *testing.T, browser target.Browser, headers string, script func(*site)) {
	t.Helper()
	virtual := clock.NewVirtual()
	s := &site{clock: virtual, price: 1, status: 200}
	handler := func(ctx *fasthttp.RequestCtx) {
		virtual.Sleep(10 * time.Millisecond)
		ctx.SetStatusCode(s.status)
		if s.status != 200 {
			return
		}
		for line := range strings.SplitSeq(strings.ReplaceAll(headers, "PRICE", fmt.Sprint(s.price)), "\n") {
			name, value, _ := strings.Cut(line, ": ")
			ctx.Response.Header.Add(name, value)
		}
		if string(ctx.Request.Header.Peek("If-None-Match")) == fmt.Sprint(s.price) || ctx.Request.Header.Peek("If-Modified-Since") != nil {
			s.notAgain++
			ctx.SetStatusCode(304)
			return
		}
		s.full++
		fmt.Fprintf(ctx, `{"price": %d}`, s.price)
	}
	config := &target.Config{URL: "http://127.0.0.1", Reads: map[string]target.Read{"page": {
		Call:  target.Call{Path: "/p/${id}", Expect: []int{200}, Headers: map[string]string{"X-Client": "${client}"}},
		Value: &target.Field{JSON: "price"}, Browser: &browser,
	}}}
	config.SetDefaults()
	var err error
	s.Client, err = NewInProcess(config, target.Inputs{Clock: virtual, Personas: target.Personas{"anna": {}}}, handler)
	if err != nil {
		t.Fatal(err)
	}
	if err := virtual.Run(func() { script(s) }); err != nil {
		t.Fatal(err)
	}
}

// get describes a reply as "1 hit", "2 miss" or its problem.
func (s *site) get(request target.Request) string {
	var reply target.Reply
	request.ID = []byte("k1")
	s.Do(&request, &reply)
	switch {
	case reply.Problem() != "":
		return reply.Problem()
	case reply.Hit:
		return string(reply.Value) + " hit"
	}
	return string(reply.Value) + " miss"
}

func TestBrowserOverTime(t *testing.T) {
	// Reads come every two seconds, and the price changes after the second.
	for headers, want := range map[string]string{
		"Cache-Control: max-age=5, s-maxage=60":              "1 miss,1 hit,1 hit,2 miss,2 hit; 2 full, 0 not modified",
		"Cache-Control: max-age=5\nAge: 2":                   "1 miss,1 hit,2 miss,2 hit,2 miss; 3 full, 0 not modified",
		"Cache-Control: s-maxage=60":                         "1 miss,1 miss,2 miss,2 miss,2 miss; 5 full, 0 not modified",
		"Cache-Control: no-store, max-age=60\nETag: PRICE":   "1 miss,1 miss,2 miss,2 miss,2 miss; 5 full, 0 not modified",
		"Cache-Control: no-cache\nETag: PRICE":               "1 miss,1 miss,2 miss,2 miss,2 miss; 2 full, 3 not modified",
		"Cache-Control: max-age=3, stale-while-revalidate=9": "1 miss,1 hit,1 hit,2 hit,2 hit; 3 full, 0 not modified",
	} {
		browse(t, target.Browser{Count: 1}, headers, func(s *site) {
			var got []string
			for i := range 5 {
				s.price = 1 + min(i/2, 1)
				got = append(got, s.get(target.Request{Via: target.AnyBrowser}))
				s.clock.Sleep(2 * time.Second)
			}
			if got := fmt.Sprintf("%s; %d full, %d not modified", strings.Join(got, ","), s.full, s.notAgain); got != want {
				t.Errorf("%q:\n got %s\nwant %s", headers, got, want)
			}
		})
	}
}

func TestBrowserKeepsVisitorsApart(t *testing.T) {
	browse(t, target.Browser{Count: 1}, "Cache-Control: max-age=60\nVary: x-client", func(s *site) {
		for i, step := range []struct {
			request target.Request
			want    string
		}{
			{target.Request{Via: target.PastBrowsers}, "0 miss"},
			{target.Request{Via: target.AnyBrowser}, "1 miss"},
			{target.Request{Via: target.PastBrowsers}, "2 miss"},
			{target.Request{Via: target.AnyBrowser, Persona: 1}, "3 miss"},
			{target.Request{Via: target.AnyBrowser, Query: []byte("a=b")}, "4 miss"},
			{target.Request{Via: target.AnyBrowser}, "1 hit"},
			{target.Request{Via: target.AnyBrowser, Persona: 1}, "3 hit"},
			{target.Request{Via: target.AnyBrowser, Client: []byte("app")}, "7 miss"},
		} {
			s.price = i
			if s.get(step.request) != step.want {
				t.Errorf("step %d did not get %s", i, step.want)
			}
		}
	})
}

func TestBrowserRenewsACopyOnNotModified(t *testing.T) {
	browse(t, target.Browser{Count: 1}, "Cache-Control: max-age=5\nETag: PRICE", func(s *site) {
		s.get(target.Request{Via: target.AnyBrowser})
		s.clock.Sleep(6 * time.Second)
		if got := s.get(target.Request{Via: target.AnyBrowser}) + ", " + s.get(target.Request{Via: target.AnyBrowser}); got != "1 miss, 1 hit" || s.notAgain != 1 {
			t.Errorf("got %s after %d revalidations", got, s.notAgain)
		}
	})
}

func TestBrowserAsksWithBothValidators(t *testing.T) {
	browse(t, target.Browser{Count: 1}, "Pragma: no-cache\nETag: PRICE\nLast-Modified: Sat, 01 Jan 1994 12:00:00 GMT", func(s *site) {
		s.get(target.Request{Via: target.AnyBrowser})
		s.price = 2
		if got := s.get(target.Request{Via: target.AnyBrowser}); got != "1 miss" {
			t.Errorf("got %s, and a visitor would be told that 1 has not been modified", got)
		}
	})
}

func TestBrowserHidesErrorsOnlyIfTold(t *testing.T) {
	for honoured, want := range map[bool]string{false: "status 503, status 503", true: "1 hit, status 503"} {
		browse(t, target.Browser{Count: 1, StaleIfError: honoured}, "Cache-Control: max-age=1, stale-if-error=5", func(s *site) {
			s.get(target.Request{Via: target.AnyBrowser})
			s.status = 503
			s.clock.Sleep(4 * time.Second)
			got := s.get(target.Request{Via: target.AnyBrowser})
			s.clock.Sleep(4 * time.Second)
			got += ", " + s.get(target.Request{Via: target.AnyBrowser})
			if got != want {
				t.Errorf("stale_if_error %v: got %s", honoured, got)
			}
		})
	}
}

func TestBrowserShowsItsOldestCopy(t *testing.T) {
	browse(t, target.Browser{Count: 20}, "Cache-Control: max-age=60", func(s *site) {
		for s.price = 1; s.price <= 500; s.price++ {
			s.get(target.Request{Via: target.WatchedBrowser})
		}
		got := s.get(target.Request{Via: target.OldestCopy})
		s.clock.Sleep(time.Minute)
		got += "," + s.get(target.Request{Via: target.OldestCopy})
		if got != "1 hit, miss" || s.full != 20 {
			t.Errorf("got %q after %d fetches", got, s.full)
		}
	})
}

func TestBrowserEvictsWrittenKeysLast(t *testing.T) {
	held, lasting := newCopies(10*copyOverhead), httpcache.Policy{Storable: true, Lifetime: time.Hour}
	lost := held.replace(&browserCopy{watchedID: "k1", policy: lasting})
	for i := 1; i < 100; i++ {
		lost = held.replace(&browserCopy{copyKey: copyKey{browser: i}, policy: lasting}) || lost
	}
	if len(held.byKey) != 9 || held.use(copyKey{}) == nil || held.use(copyKey{browser: 1}) != nil || !lost {
		t.Errorf("%d copies are held, lost: %v", len(held.byKey), lost)
	}
}

func TestBrowserRefusals(t *testing.T) {
	config := &target.Config{URL: "http://127.0.0.1", Reads: map[string]target.Read{"page": {Call: target.Call{Method: "POST", Path: "/"}, Browser: &target.Browser{}}}}
	_, err := New(config, target.Inputs{})
	if got := fmt.Sprint(err); !strings.Contains(got, "reads.page.browser.count") || !strings.Contains(got, "only replies to GET") {
		t.Errorf("got %s", got)
	}
}

func TestAReturningBrowserRevalidatesTheOldestBody(t *testing.T) {
	for tag, want := range map[string]string{"ETag: PRICE": "2 miss", "ETag: 2": "1 miss", "X-No-Validator: 1": " miss"} {
		browse(t, target.Browser{Count: 1}, "Cache-Control: no-cache\n"+tag, func(s *site) {
			s.get(target.Request{Via: target.WatchedBrowser})
			s.price = 2
			s.get(target.Request{Via: target.WatchedBrowser, Query: []byte("later=1")})
			for range 2 {
				if got := s.get(target.Request{Via: target.ReturningBrowser}); got != want {
					t.Errorf("%s: got %q, want %q", tag, got, want)
				}
			}
		})
	}
}
