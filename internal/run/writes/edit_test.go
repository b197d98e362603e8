package writes_test

import (
	"fmt"
	"html"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"
)

func editing(edit string, more ...string) []string {
	return append([]string{`target.writes.price={path: "/db/${id}", edit: ` + edit + `, seen_by: [page], restore_from: stored}`}, more...)
}

// runAndUndo kills the run at the first request after a moment, unless that is 0, and then undoes it.
func (d *drill) runAndUndo(killAt time.Duration) {
	d.play(func() {
		if killAt > 0 {
			d.store.later(killAt, func() { d.killAt = len(d.store.requests) + 2 })
		}
		d.run()
		if d.killed != (killAt > 0) {
			d.Errorf("killed: %v, after %v", d.killed, d.refusal)
		}
		d.killAt = 0
		d.undo()
	})
}

// admin serves each record as a form, with a new token and a note of every save since the last visit. A POST replaces
// the record with what the form sends. unlisted is a field that the page shows and that a script would have added to the form.
func admin(documents map[string]document, unlisted string) *store {
	s, tokens, saves := newStore(documents), 0, 0
	s.intercept = func(c *call) bool {
		if c.route == "p" {
			return false
		}
		record, form := s.now(c.id), c.PostArgs()
		if !c.isWrite() {
			text := func(name string) string {
				return html.EscapeString(strings.TrimPrefix(gjson.Parse(record[name]).String(), "null"))
			}
			title := `<input name=title value="` + text("title") + `">`
			if unlisted == "title" && c.route == "edit" {
				title = ""
			}
			tokens++
			c.SetContentType("text/html; charset=utf-8")
			fmt.Fprintf(c, `<html><body><ul class=messagelist>%s</ul><form action=/search><input name=q></form>
<form id=product method=post action="/save/%s"><input type=hidden name=csrf value="secret-token-%d"><input type=hidden name=opened value=%d>
<input name=price value="%s">%s<input type=checkbox name=on_sale %s><textarea name=notes>
%s</textarea><button name=delete>Delete</button><button name=save>Save</button></form><p>Price: %[5]s</p></body></html>`,
				strings.Repeat("<li>The product was changed, and you may edit it again below.</li>", saves), c.id, tokens, s.clock.Now(),
				text("price"), title, map[string]string{"true": "checked"}[record["on_sale"]], text("notes"))
			saves = 0
			return true
		}
		if !strings.HasPrefix(string(form.Peek("csrf")), "secret-token-") || !form.Has("save") {
			c.SetStatusCode(fasthttp.StatusBadRequest)
			return true
		}
		quote := func(name string) string { return strconv.Quote(string(form.Peek(name))) }
		s.save(c.id, document{"price": strings.Replace(quote("price"), `""`, "null", 1), "title": quote("title"), "notes": quote("notes"), "on_sale": fmt.Sprint(form.Has("on_sale"))})
		saves += 3
		c.Redirect("/list", fasthttp.StatusFound)
		return true
	}
	return s
}

func products(price string) map[string]document {
	documents := kettles(4)
	for id := range documents {
		documents[id] = document{"price": price, "title": `"Tea é \"pot\""`, "notes": `"\nOne\r\ntwo\nthree: 49, or 4900 "`, "on_sale": "true"}
	}
	return documents
}

const (
	priceField = `{form: "#product", field: price}`
	fromForm   = "target.reads.stored.value={css: '[name=price]'}"
)

func TestAnEditSendsTheRestOfAFormBack(t *testing.T) {
	for name, c := range map[string]struct {
		price, source string
		killAt        time.Duration
	}{
		"by its fields":    {`"49.90"`, fromForm, 0},
		"by its words":     {`"49.90"`, `target.reads.stored.value={regex: 'Price: ([\d.]+)'}`, 0},
		"after a kill":     {`"49.90"`, fromForm, 3 * time.Second},
		"as it is printed": {`"1.234,50"`, "target.reads.stored.value={css: '[name=price]', decimal: comma}", 3 * time.Second},
		"a null":           {"null", fromForm, 0},
	} {
		t.Run(name, func(t *testing.T) {
			documents := products(c.price)
			d := newDrill(t, admin(documents, ""), fourWrites, editing(priceField, c.source)...)
			d.runAndUndo(c.killAt)
			if c.killAt == 0 {
				d.wantVerified(4)
			}
			for id, want := range documents {
				d.wantContent(id, want.content())
			}
			if len(d.store.history["k1"]) < 3 || len(d.pending()) > 0 || d.end.Stopped != "" {
				t.Errorf("stopped for %q with %v pending, after %q", d.end.Stopped, d.pending(), d.store.writesSent())
			}
		})
	}
}

func TestAFieldThatTheFetchedFormLacksIsRepaired(t *testing.T) {
	documents := products(`"49.90"`)
	d := newDrill(t, admin(documents, "title"), fourWrites, editing(`{form: "#product", field: price, from: "/edit/${id}"}`, fromForm)...)
	d.play(d.run).wantRepaired("k4", "title")
	d.wantContent("k4", documents["k4"].content())
}

func TestAnEditOfADocumentChangesOneFieldAndKeepsToItsETag(t *testing.T) {
	const inNotes = `regex: 'three: (\d+)'`
	for _, c := range []struct{ edit, value, price string }{
		{"{json: price}", "{json: price}", `"32"`},
		{"{json: price}", "{json: price}", `null`},
		{"{json: price}", "{json: price}", `19.90`},
		{"{json: notes, " + inNotes + "}", "{json: notes, " + inNotes + "}", `1`},
	} {
		for _, killAt := range []time.Duration{0, 3 * time.Second} {
			documents := products(c.price)
			s := newStore(documents)
			s.intercept = func(c *call) bool {
				tag := fmt.Sprintf(`"%d"`, len(s.history[c.id]))
				c.Response.Header.Set("ETag", tag)
				refuses := c.isWrite() && (string(c.Request.Header.Peek("If-Match")) != tag || string(c.Request.Header.ContentType()) != "application/json")
				if refuses {
					c.SetStatusCode(fasthttp.StatusPreconditionFailed)
				}
				return refuses
			}
			d := newDrill(t, s, fourWrites, editing(c.edit, "target.reads.page.value="+c.value, "target.reads.stored.value="+c.value)...)
			d.runAndUndo(killAt)
			for id, want := range documents {
				d.wantContent(id, want.content())
			}
			if len(s.history["k1"]) < 3 || len(d.pending()) > 0 || d.end.Stopped != "" {
				t.Errorf("%+v: stopped for %q with %v pending, after %q", c, d.end.Stopped, d.pending(), s.writesSent())
			}
		}
	}
}

func TestAnEditThatCannotWorkIsRefusedBeforeAnyWrite(t *testing.T) {
	for edit, want := range map[string]string{
		`{form: "#prodcut", field: price}`:               "target.writes.price.edit.form: for \"k1\", no form matches \"#prodcut\"; the nearest that the page has are #product",
		`{form: form, field: prise}`:                     `edit.field: for "k1", the form has no field "prise" that can be changed; did you mean "price"?`,
		`{form: form, field: on_sale}`:                   "holds no text",
		`{form: form, field: notes}`:                     "this would replace",
		`{form: form, field: notes, regex: 'x(\d)'}`:     "edit.regex: for \"k1\", it matches nothing in notes",
		`{form: form, field: price, button: .publish}`:   "edit.button",
		`{json: price}`:                                  "no whole JSON document",
		`{json: prize, from: "/p/${id}"}`:                `did you mean "price"?`,
		`{json: price, from: "/p/missing-${id}"}`:        "status 404",
		`{json: price, from: "/p/${id}", regex: '(\d)'}`: "price is no string",
	} {
		d := newDrill(t, admin(products("4900"), ""), oneWrite, editing(edit, fromForm)...)
		d.play(d.run)
		if !strings.Contains(fmt.Sprint(d.refusal), want) || len(d.store.writesSent()) > 0 {
			t.Errorf("%s: got %v after %q, want %s", edit, d.refusal, d.store.writesSent(), want)
		}
	}
}

func TestAnEditThatWasNeverSentIsNotRestored(t *testing.T) {
	s := newStore(kettles(4))
	s.intercept = func(c *call) bool {
		fails := c.route == "edit" && s.clock.Now() > time.Second && s.clock.Now() < 5*time.Second
		if fails {
			c.SetStatusCode(fasthttp.StatusBadGateway)
		}
		return fails
	}
	d := newDrill(t, s, oneWrite, editing(`{json: price, from: "/edit/${id}"}`)...)
	d.play(d.run).wantVerified(1)
	if len(s.writesSent()) > 0 {
		t.Errorf("sent %q", s.writesSent())
	}
}

func TestAStaleCopyIsNeverSentBack(t *testing.T) {
	s := newStore(kettles(4))
	s.ttl = time.Hour
	d := newDrill(t, s, oneWrite, editing(`{json: price, from: "/p/${id}"}`)...)
	d.play(d.run)
	if !strings.Contains(fmt.Sprint(d.refusal), "came from a cache") || len(s.writesSent()) > 0 {
		t.Errorf("got %v after %q", d.refusal, s.writesSent())
	}
}

func TestANullIsWrittenAndRestored(t *testing.T) {
	for _, body := range []string{`{"price": ${value}}`, `{"price": "${value}"}`} {
		for _, killAt := range []time.Duration{0, 3 * time.Second} {
			documents := kettles(4)
			documents["k1"]["price"] = "null"
			d := newDrill(t, newStore(documents), oneWrite, "target.writes.price.body='"+body+"'")
			d.runAndUndo(killAt)
			d.wantContent("k1", documents["k1"].content())
			if len(d.store.history["k1"]) < 3 || len(d.pending()) > 0 {
				t.Errorf("%s: %v, with %v pending after %q", body, d.refusal, d.pending(), d.store.writesSent())
			}
		}
	}
}

func TestValuesAreOnesThatThePageCanPrint(t *testing.T) {
	for _, c := range []struct {
		stored, page, value string
		divisor, step       float64
	}{
		{"1234", "%.2f €", "{css: b, decimal: comma, scale: 100}", 100, 1},
		{"12340", "%.2f €", "{css: b, decimal: comma, scale: 1000}", 1000, 10},
		{"490000", "%.0f €", "{css: b, decimal: comma}", 100, 100},
		{"12.3400", "%.2f €", "{css: b, decimal: comma}", 1, 0.01},
	} {
		s := newStore(products(c.stored))
		s.intercept = func(call *call) bool {
			if call.route == "p" {
				call.SetBodyString("<b>" + strings.Replace(fmt.Sprintf(c.page, gjson.Parse(s.now(call.id)["price"]).Num/c.divisor), ".", ",", 1) + "</b>")
			}
			return call.route == "p"
		}
		d := newDrill(t, s, fourWrites, "target.reads.page.value="+c.value)
		d.play(d.run).wantVerified(4)
		for _, w := range d.writes {
			steps := fmt.Sprintf("%.4f", gjson.Parse(w.Value.Text).Num/c.step)
			if !strings.HasSuffix(steps, ".0000") {
				t.Errorf("%+v: wrote %s", c, w.Value.Text)
			}
		}
	}
}

func TestATargetThatThrottlesEveryWriteIsSoonGivenUp(t *testing.T) {
	for _, retryAfter := range []string{"", "1", "120"} {
		s, on := newStore(kettles(60)), true
		s.from(0, &on, func(c *call) {
			c.SetStatusCode(fasthttp.StatusTooManyRequests)
			c.Response.Header.Set("Retry-After", retryAfter)
		})
		d := newDrill(t, s, manyWrites, "keys.count=60", "duration=9s")
		var ended time.Duration
		d.play(func() {
			d.run()
			ended = s.clock.Now()
		}).wantVerified(60)
		if ended > 45*time.Second || !slices.ContainsFunc(s.writesSent(), func(line string) bool { return strings.Contains(line, "4900") }) {
			t.Errorf("Retry-After %q: ended at %s, after %d writes", retryAfter, ended, len(s.writesSent()))
		}
	}
}
