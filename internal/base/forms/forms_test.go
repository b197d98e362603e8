package forms

import "testing"

func TestShows(t *testing.T) {
	for _, c := range []struct {
		shown, written string
		shows, rounded bool
	}{
		{"27.893,50 €", "27893.5", true, false},
		{"27\u202f893,50\u00a0€", "27893.5", true, false},
		{"$16,959,577.82", "1695957782", true, false},
		{"₹1,23,456", "123456", true, false},
		{"-$5.20", "-520", true, false},
		{"Drill-123", "drill-123", true, false},
		{"52.4", "52.37", true, true},
		{"$52", "5237", true, true},
		{"$152.37", "5237", false, false},
		{"-$52.37", "5237", false, false},
		{"52,3,7", "5237", false, false},
		{"5238", "5237", false, false},
		{"0", "0.4", false, false},
		{"2 for $52.37", "5237", false, false},
	} {
		form, shows := Shows(c.shown, c.written)
		if shows != c.shows || form.Rounded != c.rounded {
			t.Errorf("%+v: got %v, %+v", c, shows, form)
		}
		if shows && !form.Rounded && Fingerprint(c.shown) != Fingerprint([]byte(c.written)) {
			t.Errorf("%+v: the fingerprints differ", c)
		}
	}
}
