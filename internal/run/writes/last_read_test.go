package writes_test

import (
	"slices"
	"testing"
	"time"
)

func TestSomeoneElsesValueSurvivesAWriteThatFollowsItClosely(t *testing.T) {
	const ms, stream = time.Millisecond, "workloads: [{name: change, type: write, write: price, key: k1, at: 1s, rate: 2/s, arrivals: even}]\n"
	for name, c := range map[string]struct {
		workloads string
		set       []string
		// theirs is when the other write comes, by the store's clock. The load begins a little after 100ms.
		theirs time.Duration
	}{
		"just before the only write": {oneWrite, nil, 2050 * ms},
		"between two writes":         {stream, nil, 2300 * ms},
		"with no source of truth":    {oneWrite, withColumn(t), time.Second},
	} {
		for _, writesToo := range []bool{true, false} {
			s, want := newStore(kettles(4)), kettle
			d := newDrill(t, s, c.workloads, c.set...)
			d.play(func() {
				if writesToo {
					want = `{"price":88000,"stock":12,"title":"Kettle"}`
					s.later(c.theirs, func() { s.apply("PATCH", "k1", document{"price": "88000"}) })
				}
				d.run()
			})
			if got := s.now("k1").content(); got != want || len(d.pending()) > 0 || slices.Contains(d.end.Restore.ChangedByOthers, "k1") != writesToo {
				t.Errorf("%s: it ended as %s, with %+v after %q", name, got, d.end.Restore, s.writesSent())
			}
		}
	}
}

// The store turns every price that it is sent into a string, so a number of someone else's could not be put back.
func TestSomeoneElsesValueOfAnotherTypeIsNotWrittenOver(t *testing.T) {
	for _, theirs := range []string{`88000`, `"88000"`} {
		documents := kettles(4)
		documents["k1"]["price"] = `"4900"`
		s := newStore(documents)
		s.intercept = func(c *call) bool {
			if c.isWrite() {
				c.fields["price"] = asString(c.fields["price"])
			}
			return false
		}
		d := newDrill(t, s, "workloads: [{name: change, type: write, write: price, key: k1, at: 1s, rate: 2/s, arrivals: even}]\n")
		d.play(func() {
			s.later(2300*time.Millisecond, func() { s.save("k1", s.now("k1").with("price", theirs)) })
			d.run()
		})
		if got := s.now("k1")["price"]; got != theirs || len(d.pending()) > 0 {
			t.Errorf("%s ended as %s, with %v pending after %q", theirs, got, d.pending(), s.writesSent())
		}
	}
}
