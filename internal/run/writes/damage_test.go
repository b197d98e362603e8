package writes_test

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/run/journal"
)

const fourWrites = "workloads: [{name: change, type: write, write: price, top: 4, at: 1s, for: 4s}]\n"

func (d *drill) wantRepaired(id string, fields ...string) {
	d.Helper()
	repaired := d.end.Restore.Repaired
	if len(repaired) != 1 || repaired[0].Key != id || !slices.Equal(repaired[0].Fields, fields) || len(d.end.Unrestored)+len(d.pending()) > 0 {
		d.Fatalf("want %s of %s repaired, got %+v and %+v", fields, id, d.end, d.end.Restore)
	}
}

func TestDamageIsFoundOnOneKeyAndRepaired(t *testing.T) {
	for canary, workloads := range map[string]string{"k1": oneWrite, "k4": fourWrites} {
		d := newDrill(t, newStore(kettles(4)), workloads, "target.writes.price.method=PUT")
		d.play(d.run).wantRepaired(canary, "stock", "title")
		d.wantContent(canary, kettle)
		others := slices.ContainsFunc(d.store.writesSent(), func(line string) bool { return !strings.Contains(line, canary) })
		if others || !strings.Contains(d.end.Stopped, "also changed stock and title") {
			t.Errorf("stopped for %q after %q", d.end.Stopped, d.store.writesSent())
		}
	}
}

func TestTheCanaryMovesNoWriteAndASoundStorePasses(t *testing.T) {
	d := newDrill(t, newStore(kettles(4)), fourWrites)
	d.play(d.run).wantVerified(4)
	if d.end.Stopped != "" || len(d.end.Restore.Repaired) > 0 || len(d.store.writesSent()) != 2+4+4 {
		t.Errorf("got %+v after %q", d.end, d.store.writesSent())
	}
	for _, w := range d.writes {
		if w.Sent != w.Due {
			t.Errorf("%+v was moved", w)
		}
	}
}

func TestDamageThatTheCanaryLacksStopsTheRunAtTheFirstKeyWithIt(t *testing.T) {
	documents := kettles(4)
	documents["k2"]["title"] = `"Toaster"`
	d := newDrill(t, newStore(documents), fourWrites, `target.writes.price.body='{"price": ${value}, "title": "Kettle"}'`)
	d.play(d.run).wantRepaired("k2", "title")
	d.wantContent("k2", documents["k2"].content())
	if len(d.store.history["k3"]) > 1 {
		t.Errorf("it went on: %q", d.store.writesSent())
	}
}

func TestDamageThatCannotBeRepairedIsLeftWithItsReply(t *testing.T) {
	s := newStore(kettles(4))
	s.intercept = func(c *call) bool {
		c.fields = document{"price": c.fields["price"]}
		return false
	}
	d := newDrill(t, s, oneWrite, "target.writes.price.method=PUT")
	d.play(d.run).wantLeft("also changed stock and title")
	text, _ := os.ReadFile(filepath.Join(d.dir, journal.File))
	if !d.end.Unrestored[0].InJournal || !strings.Contains(string(text), `\"title\":\"Kettle\"`) {
		t.Errorf("the reply is not kept: %s", text)
	}
	d.play(func() { d.undo() })
	if len(d.pending()) != 1 {
		t.Error("undo overlooked the damage")
	}
	s.history["k1"] = append(s.history["k1"], revision{0, kettles(1)["k1"]})
	d.play(func() { d.undo() }).wantContent("k1", kettle)
	if len(d.pending()) != 0 {
		t.Error("undo did not see that it was put right by hand")
	}
}

func TestWhatTheSystemChangesItselfIsNoDamage(t *testing.T) {
	for name, c := range map[string]struct {
		field, before string
		after         func(price string) string
		set           string
		damage        bool
	}{
		"derived from the value": {"with_tax", `"4900+"`, func(price string) string { return `"` + price + `+"` }, "", false},
		"today's date":           {"edited", `"2020-01-01"`, func(string) string { return `"2031-03-01"` }, "", false},
		"another date":           {"expires", `"2020-01-01"`, func(string) string { return `"2040-01-01"` }, "", true},
		"an editor":              {"updated_by", `"anna"`, func(string) string { return `"drill"` }, "", true},
		"ignored on the write":   {"updated_by", `"anna"`, func(string) string { return `"drill"` }, "target.writes.price.ignore=[updated_by]", false},
		"ignored on the read":    {"meta", `{"by":"anna"}`, func(string) string { return `{"by":"drill"}` }, "target.reads.stored.ignore=['$.meta.*']", false},
	} {
		t.Run(name, func(t *testing.T) {
			documents := kettles(4)
			documents["k1"][c.field] = c.before
			s := newStore(documents)
			s.intercept = func(call *call) bool {
				call.fields[c.field] = c.after(call.fields["price"])
				return false
			}
			d := newDrill(t, s, oneWrite, strings.Fields(c.set)...)
			d.today = time.Date(2031, 3, 1, 12, 0, 0, 0, time.UTC)
			d.play(d.run)
			if c.damage {
				d.wantLeft("also changed " + c.field)
			} else {
				d.wantVerified(1)
			}
		})
	}
}

func TestAFieldThatSomeoneElseChangesIsNoDamage(t *testing.T) {
	for _, at := range []time.Duration{time.Second, 4 * time.Second} {
		s := newStore(kettles(4))
		d := newDrill(t, s, oneWrite)
		d.play(func() {
			s.later(at, func() { s.apply("PATCH", "k1", document{"stock": "0", "title": `""`}) })
			d.run()
		}).wantVerified(1)
		d.wantContent("k1", `{"price":4900,"stock":0,"title":""}`)
	}
}

func TestADeletedKeyComesBackWhole(t *testing.T) {
	documents := kettles(4)
	documents["k1"]["colour"] = `"red"`
	for _, duplicate := range []int{409, 400} {
		s := newStore(documents)
		s.intercept = func(c *call) bool {
			exists := c.method == "POST" && s.now(c.id) != nil
			if exists {
				c.SetStatusCode(duplicate)
			}
			return exists
		}
		d := newDrill(t, s, "workloads: [{name: withdraw, type: write, write: drop, key: k1, at: 1s}]\n")
		d.play(d.run).wantRepaired("k1", "colour")
		d.wantContent("k1", documents["k1"].content())
		if !strings.Contains(fmt.Sprint(d.warnings), `create "k1" again without colour;`) {
			t.Errorf("the warnings are %q", d.warnings)
		}
	}
}

func TestAWatchdogRepairsFieldsThatAreNamedLikeCredentials(t *testing.T) {
	documents := kettles(4)
	documents["k1"]["api_key"] = `"Zx81Lq0aa7Tt5n"`
	s := newStore(documents)
	d := newDrill(t, s, oneWrite, "target.writes.price.method=PUT")
	s.intercept = func(c *call) bool {
		if c.isWrite() && len(s.history["k1"]) == 1 {
			d.killAt = len(s.requests) + 1
		}
		return false
	}
	d.play(func() {
		d.run()
		d.killAt = 0
		d.undo()
	}).wantContent("k1", documents["k1"].content())
}

func TestAFormIsRepairedAsABrowserWouldSendIt(t *testing.T) {
	documents := kettles(4)
	documents["k1"]["on_sale"] = "false"
	s := newStore(documents)
	s.intercept = func(c *call) bool {
		form, _ := url.ParseQuery(string(c.PostBody()))
		c.fields = document{"price": form.Get("price"), "title": fmt.Sprintf("%q", form.Get("title")), "on_sale": fmt.Sprint(form.Has("on_sale"))}
		return false
	}
	d := newDrill(t, s, oneWrite, "target.writes.price.headers={Content-Type: application/x-www-form-urlencoded}", "target.writes.price.body=on_sale=on&price=${value}")
	d.play(d.run).wantRepaired("k1", "on_sale", "title")
	d.wantContent("k1", documents["k1"].content())
}

// wiki keeps one article, which an edit replaces whole. shown is how /db presents it.
func wiki(shown func(text string, edits int) string) (*store, *string) {
	s, text, edits := newStore(kettles(4)), article, 0
	s.intercept = func(c *call) bool {
		if c.isWrite() {
			form, _ := url.ParseQuery(string(c.PostBody()))
			text, edits = form.Get("text"), edits+1
		}
		c.SetBodyString(shown(text, edits))
		return true
	}
	return s, &text
}

const article = "A town on the river, with a mill and a weekly market.\n\nPopulation: 5001.\n\nIt was founded in 1201 by monks."

func asPage(text string, edits int) string {
	return fmt.Sprintf("<html><script>var t = %d</script><p>%s</p><p>Edited %d times, last on %s</p>", edits, regexp.MustCompile(`\n+`).ReplaceAllString(text, "</p><p>"), edits, time.Weekday(edits%7))
}

func wikiRoutes(body string, more ...string) []string {
	const value = `{regex: 'Population: (\d+)'}`
	return append([]string{"target.reads.page.value=" + value, "target.reads.stored.value=" + value,
		"target.writes.price.headers={Content-Type: application/x-www-form-urlencoded}", "target.writes.price.body='" + body + "'"}, more...)
}

func TestAnArticleThatWasCutToOneLineIsRepaired(t *testing.T) {
	for field, shown := range map[string]func(string, int) string{
		"its text": func(text string, _ int) string { return text },
		"source": func(text string, edits int) string {
			return fmt.Sprintf(`{"latest": {"id": %d}, "source": %q}`, edits, text)
		},
	} {
		s, text := wiki(shown)
		d := newDrill(t, s, oneWrite, wikiRoutes("text=Population: ${value}.")...)
		d.play(d.run).wantRepaired("k1", field)
		if *text != article || d.end.Stopped == "" {
			t.Errorf("stopped for %q, with %q", d.end.Stopped, *text)
		}
	}
}

func TestAPageCannotRepairAnArticle(t *testing.T) {
	s, text := wiki(asPage)
	d := newDrill(t, s, oneWrite, wikiRoutes("text=Population: ${value}.")...)
	d.play(d.run)
	if !strings.Contains(fmt.Sprint(d.refusal), "would replace all of text") || *text != article {
		t.Errorf("got %v, with %q", d.refusal, *text)
	}

	// Where that cannot be foreseen, it is at least seen.
	s, _ = wiki(asPage)
	whole := `value={regex: '(Population: \d+\.)'}`
	d = newDrill(t, s, oneWrite, wikiRoutes("text=${value}", "target.reads.page."+whole, "target.reads.stored."+whole)...)
	d.play(d.run).wantLeft("also changed its text")
}

func TestAPageThatOnlyShowsTheValueIsSound(t *testing.T) {
	s, text := wiki(func(text string, edits int) string {
		if text != article {
			text = strings.Replace(article, "5001", text, 1)
		}
		return asPage(text, edits)
	})
	d := newDrill(t, s, oneWrite, wikiRoutes("text=${value}")...)
	d.play(d.run).wantVerified(1)
	if *text != "5001" || d.end.Stopped != "" {
		t.Errorf("stopped for %q, with %q", d.end.Stopped, *text)
	}
}

func TestEachOfAKeysRoutesIsWatchedForDamage(t *testing.T) {
	const two = "workloads: [{name: a, type: write, write: price, top: %d, at: 1s}, {name: b, type: write, write: whole, top: %[1]d, at: 3s}]\n"
	for _, keys := range []int{1, 4} {
		for method, repaired := range map[string]int{"PUT": 1, "PATCH": 0} {
			d := newDrill(t, newStore(kettles(4)), fmt.Sprintf(two, keys),
				`target.writes.whole={method: `+method+`, path: "/db/${id}", body: '{"price": ${value}}', seen_by: [page], restore_from: stored}`)
			d.play(d.run)
			for id := range d.store.history {
				d.wantContent(id, kettle)
			}
			if len(d.end.Restore.Repaired) != repaired || len(d.end.Unrestored) > 0 {
				t.Errorf("%s on %d keys: %+v and %+v", method, keys, d.end, d.end.Restore)
			}
		}
	}
}

func TestAFieldThatTheBodyAddsOrFillsWithTheValueIsDamage(t *testing.T) {
	for field, body := range map[string]string{"title": `"title": "drill ${value}"`, "on_sale": `"on_sale": true`} {
		d := newDrill(t, newStore(kettles(4)), fourWrites, `target.writes.price.body='{"price": ${value}, `+body+`}'`)
		d.play(d.run).wantRepaired("k4", field)
		if got := strings.Replace(d.store.now("k4").content(), `"on_sale":null,`, "", 1); got != kettle {
			t.Errorf("k4 ended as %s", got)
		}
	}
}

// withColumn takes the originals from a key file, so that no route is a source of truth.
func withColumn(t *testing.T) []string {
	path := filepath.Join(t.TempDir(), "keys.csv")
	if err := os.WriteFile(path, []byte("id,cents\nk1,4900\nk2,4900\nk3,4900\nk4,4900\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return []string{"keys={file: " + path + ", column: id}", "target.writes.price.restore_from=null", "target.writes.price.restore_column=cents"}
}

func TestAFieldThatGoesBackToItsDefaultIsRepaired(t *testing.T) {
	const deletes = "workloads: [{name: withdraw, type: write, write: drop, key: k4, at: 1s}]\n"
	for name, c := range map[string]struct {
		workloads string
		set       []string
	}{"by an update": {fourWrites, nil}, "without a source": {fourWrites, withColumn(t)}, "by a create": {deletes, nil}} {
		t.Run(name, func(t *testing.T) {
			documents := kettles(4)
			documents["k4"]["status"] = `"published"`
			s := newStore(documents)
			s.intercept = func(c *call) bool {
				c.fields["status"] = cmp.Or(c.fields["status"], `"draft"`)
				return false
			}
			d := newDrill(t, s, c.workloads, c.set...)
			d.play(d.run).wantRepaired("k4", "status")
			d.wantContent("k4", documents["k4"].content())
		})
	}
}

func TestWithoutASourceAnothersEditIsStillNoDamage(t *testing.T) {
	s := newStore(kettles(4))
	d := newDrill(t, s, oneWrite, withColumn(t)...)
	d.play(func() {
		s.later(4*time.Second, func() { s.apply("PATCH", "k1", document{"stock": "0", "title": "null"}) })
		d.run()
	}).wantVerified(1)
	d.wantContent("k1", `{"price":4900,"stock":0,"title":null}`)
}

func TestASaleDuringAWriteIsNoDamageOnceTheCanaryHasSparedTheStock(t *testing.T) {
	s, sold := newStore(kettles(4)), false
	s.intercept = func(c *call) bool {
		if c.isWrite() && c.id == "k2" && !sold {
			sold = true
			s.apply("PATCH", "k2", document{"stock": "11"})
		}
		return false
	}
	d := newDrill(t, s, fourWrites)
	d.play(d.run).wantVerified(4)
	d.wantContent("k2", `{"price":4900,"stock":11,"title":"Kettle"}`)
}

func TestANumberThatComesAndGoesWithTheValueStopsNothing(t *testing.T) {
	documents := kettles(4)
	documents["k1"]["discount"] = "10"
	s := newStore(documents)
	s.intercept = func(c *call) bool {
		c.fields["discount"] = map[bool]string{true: "10", false: "null"}[c.fields["price"] == "4900"]
		return false
	}
	d := newDrill(t, s, oneWrite)
	d.play(d.run).wantVerified(1)
	if d.end.Stopped != "" {
		t.Errorf("stopped: %s", d.end.Stopped)
	}
}

func TestTheCanaryLeavesABooleanItsOneValue(t *testing.T) {
	documents := kettles(4)
	for _, d := range documents {
		d["price"] = "true"
	}
	d := newDrill(t, newStore(documents), fourWrites)
	d.play(d.run).wantVerified(4)
	if len(d.writes) != 4 {
		t.Errorf("got %+v", d.writes)
	}
}

func TestAKeyWhoseKeptReplyIsLostIsLeftForUndoToRepair(t *testing.T) {
	s := newStore(kettles(4))
	d := newDrill(t, s, oneWrite, "target.writes.price.method=PUT")
	s.intercept = func(c *call) bool {
		if c.isWrite() {
			d.must(d.keys.LoseReplies())
		}
		return false
	}
	d.play(func() {
		d.run()
		if left := d.end.Unrestored; len(left) != 1 || !strings.Contains(left[0].Problem, "could not be read") {
			t.Errorf("got %+v", d.end)
		}
		d.undo()
	}).wantContent("k1", kettle)
}

func TestAKeyWhoseKeptReplyIsLostBeforehandIsNotWritten(t *testing.T) {
	s := newStore(kettles(4))
	d := newDrill(t, s, oneWrite)
	s.later(2*time.Second, func() { d.must(d.keys.LoseReplies()) })
	d.play(d.run)
	if len(s.writesSent()) > 0 || !strings.Contains(d.end.Stopped, "cannot be read") {
		t.Errorf("stopped for %q after %q", d.end.Stopped, s.writesSent())
	}
}
