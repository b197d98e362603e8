package writes_test

import (
	"testing"
	"time"
)

func TestAnotherFieldsValueIsNotRestored(t *testing.T) {
	s := newStore(kettles(4))
	d := newDrill(t, s, oneWrite, "target.reads.stored.value={json: stock}")
	d.play(d.run).wantLeft(`had "4900" before`)
	d.play(func() { d.undo() })
	if len(s.writesSent()) != 1 || len(d.pending()) != 1 {
		t.Errorf("sent %q, with %v pending", s.writesSent(), d.pending())
	}
	d.keep = true
	d.play(func() {
		s.apply("PATCH", "k1", document{"price": "4900"})
		d.undo()
	}).wantContent("k1", kettle)
	if len(d.pending()) > 0 {
		t.Errorf("once it was put right, %v is still pending", d.pending())
	}
}

// The page has an old copy at first, and shows the write well before the source does.
func TestASourceThatIsOnlyBehindIsBelieved(t *testing.T) {
	s := newStore(kettles(4))
	s.lag = 8 * time.Second
	s.intercept = func(c *call) bool {
		if c.route == "p" && len(s.history[c.id]) == 1 {
			c.SetBodyString(`{"price": 1111}`)
		} else if c.route == "p" {
			c.SetBody(s.now(c.id).json())
		}
		return c.route == "p"
	}
	d := newDrill(t, s, oneWrite)
	d.play(d.run).wantVerified(1)
	d.wantContent("k1", kettle)
}
