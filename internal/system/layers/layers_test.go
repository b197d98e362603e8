package layers

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/results"
)

func holding(texts ...string) Source {
	return func(string) (Content, error) { return Content{Found: true, Texts: texts}, nil }
}

func TestWhichValueAnEntryHolds(t *testing.T) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	fmt.Fprint(w, `{"price": 39}`)
	w.Close()
	for want, texts := range map[results.Holding][]string{
		results.HoldsOld: {
			"39", "39.00", `{"a":{"b":[1,39.0]}}`, `{"price":"39"}`, `{"price":3.9e1}`, `{"html":"<b>\n39</b>"}`, "<b>$39.00</b>", "It is 39.",
			`a:1:{s:5:"price";i:39;}`, "\x00\xff39\x01", "7,39,12", packed.String(),
		},
		results.HoldsNew: {"sale-2", `{"was":39,"label":"sale-2"}`, "<i>sale-2</i>"},
		results.HoldsOther: {
			"", "1390", "390", "139", "39.5", "0.39", "-39", "1,039", "39,000", "k39", "39px", "ab-39-cd", "39-ab", "10.39.0.1",
			`{"39":1}`, `{"price":1390}`, "sale-21", "wholesale-2", "\x1f\x8b\x08",
		},
	} {
		for _, text := range texts {
			look := Sources{Cache: holding("title", text)}.Probe("k", results.NewValue("39"), []results.Value{{Text: "sale-2"}})
			if look.Cache.Holds != want {
				t.Errorf("%q holds %q, want %q", text, look.Cache.Holds, want)
			}
		}
	}
}

func TestANumberIsFoundOnlyAsItself(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		held, sought := rapid.IntRange(-2000, 2000).Draw(t, "held"), rapid.IntRange(-50, 50).Draw(t, "sought")
		text := fmt.Sprintf(rapid.SampledFrom([]string{"%d", `{"p":%d}`, "<b>%d</b>", "p=%d.0;"}).Draw(t, "form"), held)
		if got := containsAny([]string{text}, []results.Value{results.NewValue(fmt.Sprint(sought))}); got != (held == sought) {
			t.Fatalf("%d in %q: %v", sought, text, got)
		}
	})
}

func TestAbsenceAndFailure(t *testing.T) {
	empty := func(string) (Content, error) { return Content{}, nil }
	absent, price := results.Value{Absent: true}, results.NewValue("39")
	deleted := Sources{Cache: empty, Primary: empty, Replica: holding("39")}.Probe("k", price, []results.Value{absent})
	if deleted.Cache.Holds != results.HoldsNothing || deleted.Primary.Holds != results.HoldsNew || deleted.Replica.Holds != results.HoldsOld {
		t.Errorf("after a delete: %+v", deleted)
	}
	refusing := func(string) (Content, error) { return Content{Found: true, TTL: time.Second}, errors.New("no") }
	created := Sources{Cache: refusing, Replica: empty}.Probe("k", absent, []results.Value{price})
	if created.Cache != (results.Layer{TTL: time.Second, Problem: "no"}) || created.Primary != (results.Layer{}) || created.Replica.Holds != results.HoldsOld {
		t.Errorf("after a create: %+v", created)
	}
}
