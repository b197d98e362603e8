package writes_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/writes"
)

const kettle = `{"price":4900,"stock":12,"title":"Kettle"}`

// wantVerified checks a run that must have put everything back, and know it.
func (d *drill) wantVerified(keys int) {
	d.Helper()
	if d.refusal != nil || d.end.Restored != keys || len(d.end.Unrestored) > 0 || len(d.pending()) > 0 {
		d.Fatalf("want %d verified, got %v and %+v after %q", keys, d.refusal, d.end, d.store.writesSent())
	}
}

// wantLeft checks a run that must name k1, say why, and keep it in the journal.
func (d *drill) wantLeft(says string) {
	d.Helper()
	left := d.end.Unrestored
	if len(left) != 1 || left[0].Key != "k1" || !strings.Contains(left[0].Problem, says) || d.end.Restored != 0 || !slices.Equal(d.pending(), []string{"k1"}) {
		d.Fatalf("want k1 left because %q, got %+v with %v pending", says, d.end, d.pending())
	}
}

func (d *drill) wantContent(id, want string) {
	d.Helper()
	if got := d.store.now(id).content(); got != want {
		d.Errorf("%s ended as %s, want %s, after %q", id, got, want, d.store.writesSent())
	}
}

// from has the store answer every write in its own way from a moment on, for as long as *on is set.
func (s *store) from(moment time.Duration, on *bool, answer func(*call)) {
	s.intercept = func(c *call) bool {
		intercepts := *on && c.isWrite() && s.clock.Now() >= moment
		if intercepts {
			answer(c)
		}
		return intercepts
	}
}

func TestAnAcknowledgementProvesNoRestore(t *testing.T) {
	for says, answer := range map[string]func(*call){
		"status 200 (error: bad token)": func(c *call) { c.SetBodyString(`{"error": "bad token", "owner": "anna@example.test"}`) },
		"status 202":                    func(c *call) { c.SetStatusCode(fasthttp.StatusAccepted) },
		"status 302 to /login": func(c *call) {
			c.SetStatusCode(fasthttp.StatusFound)
			c.Response.Header.Set("Location", "/login")
		},
	} {
		t.Run(says, func(t *testing.T) {
			s, refusing := newStore(kettles(4)), true
			s.from(4*time.Second, &refusing, answer)
			d := newDrill(t, s, oneWrite, "target.writes.price.expect=[200, 202, 302]")
			d.play(d.run).wantLeft("the restore got " + says)

			// Once the login is good again, undo finishes the job.
			refusing = false
			var again writes.Report
			d.play(func() { again = d.undo() })
			d.wantContent("k1", kettle)
			if again.Verified != 1 || len(again.Left)+len(d.pending()) > 0 {
				t.Errorf("undo gave %+v", again)
			}
		})
	}
}

func TestARestoreIsVerifiedWhateverItsStatus(t *testing.T) {
	for _, status := range []int{200, 303, 409, 500} {
		s, always := newStore(kettles(4)), true
		s.from(0, &always, func(c *call) {
			s.apply(c.method, c.id, c.fields)
			c.SetStatusCode(status)
		})
		d := newDrill(t, s, oneWrite)
		d.play(d.run).wantVerified(1)
		d.wantContent("k1", kettle)
	}
}

func TestEveryOriginalComesBackWithItsType(t *testing.T) {
	for _, original := range []string{`"19.90"`, `"12345"`, `"1e5"`, `true`, `{"amount":1990,"currency":"EUR"}`, `[1,2]`, `19.9`,
		`12345678901234567890123`, `1E+2`, `"007"`, `""`, `"say \"hi\" \\ \né😀"`, `"${id}"`, `" padded "`} {
		for _, killAt := range []int{0, 40} {
			documents := kettles(4)
			documents["k1"]["price"] = original
			want := documents["k1"].content()
			d := newDrill(t, newStore(documents), oneWrite)
			d.killAt = killAt
			d.play(func() {
				d.run()
				if d.killed {
					d.killAt = 0
					d.undo()
				}
			})
			d.wantContent("k1", want)
			if len(d.store.history["k1"]) < 3 || len(d.pending()) > 0 {
				t.Errorf("%s, killed at %d: %q, with %v pending", original, killAt, d.store.writesSent(), d.pending())
			}
		}
	}
}

func TestAStoreThatConvertsValuesGetsItsOriginalBack(t *testing.T) {
	for name, c := range map[string]struct {
		original string
		store    func(sent string) (stored string, ok bool)
	}{
		"takes cents and shows euros": {"49.5", func(sent string) (string, bool) {
			return strings.TrimSuffix(sent[:len(sent)-2]+"."+sent[len(sent)-2:], "0"), !strings.Contains(sent, ".")
		}},
		"shows two places and takes whole numbers": {`"4900.00"`, func(sent string) (string, bool) { return `"` + sent + `.00"`, !strings.ContainsAny(sent, `".`) }},
		"shows a string and takes a number":        {`"4900"`, func(sent string) (string, bool) { return `"` + sent + `"`, sent[0] != '"' }},
	} {
		t.Run(name, func(t *testing.T) {
			documents := kettles(4)
			documents["k1"]["price"] = c.original
			want, s := documents["k1"].content(), newStore(documents)
			s.intercept = func(call *call) bool {
				ok := true
				if call.isWrite() {
					call.fields["price"], ok = c.store(call.fields["price"])
				}
				if !ok {
					call.SetStatusCode(fasthttp.StatusUnprocessableEntity)
				}
				return !ok
			}
			d := newDrill(t, s, oneWrite, "target.writes.price.values={min: 1001, max: 1009}")
			d.play(d.run).wantVerified(1)
			d.wantContent("k1", want)
		})
	}
}

func TestAValueThatTheStoreMadeOfAWriteIsNotTakenForAnothers(t *testing.T) {
	s := newStore(kettles(4))
	s.intercept = func(c *call) bool {
		c.fields["price"] = "1"
		return false
	}
	d := newDrill(t, s, oneWrite)
	d.play(d.run).wantLeft("which this run did not send")
	d.play(func() { d.undo() })
	if !slices.Equal(d.pending(), []string{"k1"}) {
		t.Error("undo took it for someone else's value")
	}
	d.keep = true
	d.play(func() { d.undo() })
	if len(d.pending()) > 0 || s.now("k1")["price"] != "1" {
		t.Errorf("on the user's word it should have, but %v is pending", d.pending())
	}
}

func TestSomeoneElsesValueStays(t *testing.T) {
	const theirs = `{"price":88000,"stock":12,"title":"Kettle"}`
	for name, at := range map[string]time.Duration{"before the write": time.Second, "after the write": 4 * time.Second} {
		t.Run(name, func(t *testing.T) {
			s := newStore(kettles(4))
			d := newDrill(t, s, oneWrite)
			d.play(func() {
				s.later(at, func() { s.apply("PATCH", "k1", document{"price": "88000"}) })
				d.run()
			}).wantVerified(0)
			d.wantContent("k1", theirs)
			if !slices.Equal(d.end.Restore.ChangedByOthers, []string{"k1"}) {
				t.Errorf("got %+v", d.end.Restore)
			}
		})
	}
	t.Run("before a late undo", func(t *testing.T) {
		s := newStore(kettles(4))
		d := newDrill(t, s, oneWrite)
		var report writes.Report
		d.killAt = 40
		d.play(func() {
			d.run()
			s.apply("PATCH", "k1", document{"price": "88000"})
			d.killAt = 0
			report = d.undo()
		})
		d.wantContent("k1", theirs)
		if len(report.ChangedByOthers) != 1 || len(d.pending()) > 0 {
			t.Errorf("got %+v", report)
		}
	})
}

func TestOnlyAKeyThatTheRunMayHaveCreatedIsDeleted(t *testing.T) {
	const creates = "workloads: [{name: reads, type: zipf, read: page, rate: 10/s, arrivals: even}, {name: launch, type: write, write: add, key: new, absent: true, at: 1s}]\n"
	for _, isDraft := range []bool{true, false} {
		for _, killAt := range []int{0, 40} {
			documents, want := kettles(4), "absent"
			if isDraft {
				documents["new"], want = documents["k1"], kettle
			}
			s := newStore(documents)
			s.intercept = func(c *call) bool {
				hidden := isDraft && c.id == "new" && !c.isWrite()
				if hidden {
					c.SetStatusCode(fasthttp.StatusNotFound)
				}
				return hidden
			}
			d := newDrill(t, s, creates)
			d.killAt = killAt
			d.play(func() {
				d.run()
				d.killAt = 0
				d.undo()
			})
			d.wantContent("new", want)
			if len(d.pending()) > 0 || !strings.HasPrefix(s.writesSent()[0], "POST") {
				t.Errorf("draft %t, killed at %d: %q, with %v pending", isDraft, killAt, s.writesSent(), d.pending())
			}
		}
	}
}

func TestAWriteThatLandsAfterTheRestoreIsCaught(t *testing.T) {
	for name, killed := range map[string]bool{"timed out": false, "killed": true} {
		t.Run(name, func(t *testing.T) {
			s, first := newStore(kettles(4)), true
			d := newDrill(t, s, oneWrite)
			s.intercept = func(c *call) bool {
				if !c.isWrite() || !first {
					return false
				}
				first = false
				if killed {
					d.killAt = len(s.requests) + 1
				}
				fields := c.fields
				s.later(11*time.Second, func() { s.apply("PATCH", "k1", fields) })
				s.clock.Sleep(3 * time.Second)
				return true
			}
			d.play(func() {
				d.run()
				d.killAt = 0
				d.undo()
			})
			d.wantContent("k1", kettle)
			if len(d.pending()) > 0 || s.at("k1", 11*time.Second)["price"] == "4900" {
				t.Errorf("%v pending after %v", d.pending(), s.history["k1"])
			}
		})
	}
}

const manyWrites = "workloads: [{name: change, type: write, write: price, top: 60, for: 5s}]\n"

func TestTheRestoreKeepsToARateLimit(t *testing.T) {
	s := newStore(kettles(60))
	var taken []time.Duration
	var pausedUntil time.Duration
	var early int
	s.intercept = func(c *call) bool {
		now := s.clock.Now()
		// A request that was on its way when the pause began could not have known.
		if now > pausedUntil-2990*time.Millisecond && now < pausedUntil {
			early++
		}
		if !c.isWrite() || now < 8*time.Second {
			return false
		}
		if len(taken) >= 10 && now-taken[len(taken)-10] < 3*time.Second {
			pausedUntil = max(pausedUntil, now+3*time.Second)
			c.SetStatusCode(fasthttp.StatusTooManyRequests)
			c.Response.Header.Set("Retry-After", "3")
			return true
		}
		taken = append(taken, now)
		return false
	}
	d := newDrill(t, s, manyWrites, "keys.count=60", "duration=9s")
	d.play(d.run).wantVerified(60)
	if pausedUntil == 0 || early > 0 {
		t.Errorf("paused until %s, and %d requests came during a pause", pausedUntil, early)
	}
	if !slices.ContainsFunc(d.said, func(line string) bool { return strings.Contains(line, "of 60 keys done") }) {
		t.Errorf("no progress in %q", d.said)
	}
}

func TestTheRestoreOutlastsAShortOutageAndGivesUpOnALongOne(t *testing.T) {
	for outage, verified := range map[time.Duration]int{25 * time.Second: 60, time.Hour: 0} {
		s := newStore(kettles(60))
		s.intercept = func(c *call) bool {
			down := s.clock.Now() > 7*time.Second && s.clock.Now() < 7*time.Second+outage
			if down {
				c.SetStatusCode(fasthttp.StatusBadGateway)
			}
			return down
		}
		d := newDrill(t, s, manyWrites, "keys.count=60", "duration=9s")
		var ended time.Duration
		d.play(func() {
			d.run()
			ended = s.clock.Now()
		})
		if d.end.Restored != verified || len(d.end.Unrestored) != 60-verified || len(d.pending()) != 60-verified || ended > 90*time.Second {
			t.Errorf("down for %s: %d verified and %d left after %s", outage, d.end.Restored, len(d.end.Unrestored), ended)
		}
	}
}

func TestSweepFiveThousandKeysTakeLittleLongerThanTheirLoad(t *testing.T) {
	slow.Skip(t)
	s := newStore(kettles(5000))
	d := newDrill(t, s, "workloads: [{name: change, type: write, write: price, top: 5000, for: 10s}]\nassertions: [{metric: stale_window, max: 1s}]\n", "keys.count=5000", "duration=10s")
	d.withoutJournal = true
	var ended time.Duration
	d.play(func() {
		d.run()
		ended = s.clock.Now()
	}).wantVerified(5000)
	// The reads that look for stale copies take about 10s after the load.
	if ended > 35*time.Second {
		t.Errorf("it ended at %s", ended)
	}
}

func TestAnOriginalNeverComesFromACache(t *testing.T) {
	for header, cached := range map[string]bool{
		"Age: 3": true, "X-Cache: HIT": true, "X-Cache: Hit from cloudfront": true, "X-Cache: HIT from squid": true, "X-Varnish: 7 5": true,
		"CF-Cache-Status: HIT": true, "Cache-Status: edge; hit": true, "X-Cache-Status: STALE": true,
		"Age: 0": false, "X-Cache: MISS": false, "X-Varnish: 7": false, "Cache-Status: edge; fwd=bypass": false,
	} {
		s, reads := newStore(kettles(4)), 0
		s.intercept = func(c *call) bool {
			if c.route == "db" {
				reads++
				if reads > 1 {
					name, value, _ := strings.Cut(header, ": ")
					c.Response.Header.Set(name, value)
				}
			}
			return false
		}
		d := newDrill(t, s, oneWrite)
		d.play(d.run)
		if refused := strings.Contains(fmt.Sprint(d.refusal), "point restore_from at"); refused != cached || refused == (len(s.writesSent()) > 0) {
			t.Errorf("%s: got %v after %q", header, d.refusal, s.writesSent())
		}
	}
}

func TestTheDatabaseServesInPlaceOfACachedRoute(t *testing.T) {
	for _, from := range []string{"page", "database", "null"} {
		s := newStore(kettles(4))
		s.ttl = time.Hour
		d := newDrill(t, s, oneWrite, "target.writes.price.restore_from="+from, `database={primary: "postgres://127.0.0.1/shop", value: "SELECT price FROM p WHERE id = $1"}`)
		d.row = func(id string) (string, bool, error) { return s.now(id)["price"], s.now(id) != nil, nil }
		d.play(d.run).wantVerified(1)
		d.wantContent("k1", kettle)
		if d.end.Restore.Unproven > 0 {
			t.Errorf("%s: the query never showed the write", from)
		}
	}
}

func TestACopyThatIsBehindProvesNothing(t *testing.T) {
	for _, refusing := range []bool{true, false} {
		s := newStore(kettles(4))
		s.lag = 8 * time.Second
		s.from(4*time.Second, &refusing, func(*call) {})
		d := newDrill(t, s, oneWrite)
		d.play(d.run)
		if refusing {
			d.wantLeft("still shows")
		} else {
			d.wantVerified(1)
		}
	}
}

func TestALaterRunOfOneCommandKeepsTheFirstOriginal(t *testing.T) {
	s := newStore(kettles(4))
	d := newDrill(t, s, oneWrite)
	d.history = &writes.History{}
	d.play(func() {
		d.run()
		// The next preflight meets a replica that is still behind.
		s.lag = 3 * time.Second
		s.later(s.clock.Now()+time.Second, func() { s.lag = 0 })
		d.run()
	}).wantVerified(1)
	d.wantContent("k1", kettle)
	if len(d.end.Restore.ChangedByOthers) > 0 {
		t.Errorf("got %+v", d.end.Restore)
	}
}

func TestARouteThatStillServesAWrittenValueIsPurgedOrNamed(t *testing.T) {
	for purge, named := range map[string][]string{"null": {"page"}, `{path: "/p/${id}"}`: nil, `{path: /p/other}`: {"page"}} {
		s := newStore(kettles(4))
		s.ttl = 5500 * time.Millisecond
		d := newDrill(t, s, oneWrite, "target.reads.page.purge="+purge)
		d.play(d.run).wantVerified(1)
		if !slices.Equal(d.end.Restore.StillServed, named) {
			t.Errorf("purge %s: got %+v", purge, d.end.Restore)
		}
	}
}

func TestTheJournalHoldsWhatUndoNeedsAndNoMore(t *testing.T) {
	const token, email, apiKey = "b7Qx91kLm20zPq", "anna@example.test", "Zx81Lq0aa7Tt5n"
	keyFile := filepath.Join(t.TempDir(), "keys.csv")
	if err := os.WriteFile(keyFile, []byte("id,email,region,login\nk1,"+email+",eu,"+token+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	documents := kettles(1)
	documents["k1"]["api_key"], documents["k1"]["echo"] = `"`+apiKey+`"`, `"`+token+`"`
	want, s := documents["k1"].content(), newStore(documents)
	s.intercept = func(c *call) bool {
		denied := string(c.Request.Header.Peek("Authorization")) != "Bearer "+token || string(c.Request.Header.Peek("Region")) != "eu"
		if denied {
			c.SetStatusCode(fasthttp.StatusUnauthorized)
		}
		return denied
	}
	d := newDrill(t, s, oneWrite, "keys={file: "+keyFile+", column: id}", `target.headers={Authorization: "Bearer ${login}", Region: "${region}"}`)
	d.killAt = 40
	d.play(d.run)
	path := filepath.Join(d.dir, journal.File)
	text, _ := os.ReadFile(path)
	for secret, kept := range map[string]bool{token: false, email: false, apiKey: true, `"reply"`: true, `"eu"`: true} {
		if strings.Contains(string(text), secret) != kept {
			t.Errorf("%s is kept: want %t in %s", secret, kept, text)
		}
	}

	d.killAt = 0
	d.play(func() { d.undo() }).wantContent("k1", want)
	if err := journal.Forget(d.dir); err != nil {
		t.Fatal(err)
	}
	text, _ = os.ReadFile(path)
	info, _ := os.Stat(path)
	if pending, err := journal.Peek(d.dir); err != nil || pending.Restored != 1 || strings.Contains(string(text), `"reply"`) || info.Mode().Perm() != 0o600 {
		t.Errorf("%v, mode %s: %s", err, info.Mode(), text)
	}
}

func TestAValueThatTheStoreRoundsIsStillTheRunsOwn(t *testing.T) {
	for name, round := range map[string]func(float64) string{
		"single precision": func(n float64) string { return fmt.Sprint(float64(float32(n))) },
		"five cents":       func(n float64) string { return fmt.Sprintf("%.2f", math.Round(n*20)/20) },
	} {
		t.Run(name, func(t *testing.T) {
			documents := kettles(4)
			documents["k1"]["price"] = "199.75"
			s := newStore(documents)
			s.intercept = func(c *call) bool {
				n, _ := strconv.ParseFloat(c.fields["price"], 64)
				c.fields["price"] = round(n)
				return false
			}
			for seed := range 10 {
				d := newDrill(t, s, "workloads: [{name: change, type: write, write: price, key: k1, rate: 5/s}]\n", "duration=12s", fmt.Sprint("seed=", seed))
				d.play(d.run).wantVerified(1)
				d.wantContent("k1", documents["k1"].content())
			}
		})
	}
}

func TestARoundPriceNearAWriteThatWasSeenIsSomeoneElses(t *testing.T) {
	documents := kettles(4)
	documents["k1"]["price"] = "19.99"
	s := newStore(documents)
	d := newDrill(t, s, oneWrite)
	var theirs string
	d.play(func() {
		s.later(4*time.Second, func() {
			theirs, _, _ = strings.Cut(s.now("k1")["price"], ".")
			s.apply("PATCH", "k1", document{"price": theirs})
		})
		d.run()
	})
	if got := s.now("k1")["price"]; got != theirs || len(d.end.Restore.ChangedByOthers) != 1 {
		t.Errorf("they wrote %s, and it ended as %s", theirs, got)
	}
}

func TestSweepEveryKeyOfABurstIsReadBeforeItsWrite(t *testing.T) {
	const keys = 2000
	s := newStore(kettles(keys))
	d := newDrill(t, s, fmt.Sprintf("workloads: [{name: change, type: write, write: price, top: %d, at: 4s}]\n", keys), fmt.Sprint("keys.count=", keys))
	d.withoutJournal = true
	d.play(func() {
		s.intercept = func(c *call) bool {
			if c.isWrite() && len(s.history[c.id]) == 1 && c.id == fmt.Sprint("k", keys) {
				s.later(s.clock.Now()+3*time.Second, func() {
					for n := range keys {
						s.apply("PATCH", fmt.Sprint("k", n+1), document{"price": "111"})
					}
				})
			}
			return false
		}
		d.run()
	})
	for id := range s.history {
		d.wantContent(id, `{"price":111,"stock":12,"title":"Kettle"}`)
	}
}

func TestAKeyThatAloneKeepsFailingIsGivenUp(t *testing.T) {
	for name, fails := range map[string]func(*call) bool{
		"its reads":  func(c *call) bool { return c.route == "p" },
		"its writes": func(c *call) bool { return c.isWrite() },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(kettles(4))
			s.intercept = func(c *call) bool {
				switch {
				case s.clock.Now() > 5*time.Second && fails(c):
					c.SetStatusCode(fasthttp.StatusInternalServerError)
				case c.route == "db" && !c.isWrite():
					c.SetBodyString(kettle) // it is no source of truth at all
				default:
					return false
				}
				return true
			}
			d := newDrill(t, s, oneWrite)
			d.play(d.run).wantLeft("status 500")
			if s.clock.Now() > 3*time.Minute {
				t.Errorf("it took until %s", s.clock.Now())
			}
		})
	}
}

func TestALoadThatMeetsARateLimitHasItToItself(t *testing.T) {
	s, readsSince := newStore(kettles(60)), -1
	s.intercept = func(c *call) bool {
		switch now := s.clock.Now(); {
		case readsSince < 0 && now > 3*time.Second:
			readsSince = 0
			c.SetStatusCode(fasthttp.StatusTooManyRequests)
			return true
		case readsSince >= 0 && !c.isWrite() && now < 6*time.Second:
			readsSince++
		}
		return false
	}
	d := newDrill(t, s, manyWrites, "keys.count=60", "duration=7s")
	d.play(d.run).wantVerified(60)
	if readsSince > 1 || !strings.Contains(fmt.Sprint(d.warnings), "went without the read just before") {
		t.Errorf("%d reads followed the 429, and the warnings are %q", readsSince, d.warnings)
	}
}

func TestAColumnThatIsOutOfDateIsRefused(t *testing.T) {
	for _, storedIn := range []string{"stored", "null"} {
		for price, outdated := range map[string]bool{"4900": false, "49.00": false, "5100": true} {
			documents := kettles(4)
			documents["k1"]["price"] = price
			d := newDrill(t, newStore(documents), oneWrite, append(withColumn(t), "target.writes.price.stored_in="+storedIn)...)
			d.play(d.run)
			if strings.Contains(fmt.Sprint(d.refusal), "bring the key file up to date") != outdated || (len(d.store.writesSent()) == 0) != outdated {
				t.Errorf("%s, stored in %s: got %v after %q", price, storedIn, d.refusal, d.store.writesSent())
			}
		}
	}
}
