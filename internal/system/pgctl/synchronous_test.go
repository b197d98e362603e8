package pgctl

import "testing"

func TestListsStandby(t *testing.T) {
	for _, c := range []struct {
		list, name string
		want       bool
	}{
		{"a", "a", true},
		{"a, b", "B", true},
		{"a, b", "ab", false},
		{"*", "walreceiver", true},
		{`ANY 1 ("*")`, "a", true},
		{`FIRST 2 (a,"node-2, west")`, "node-2, west", true},
		{`FIRST 2 (a,"node-2, west")`, "west", false},
		{`"say ""hi"""`, `say "hi"`, true},
		{"any 2(a, b)", "any", false},
		{"2 (a, b)", "2", false},
		{"2, 3", "2", true},
	} {
		if got := listsStandby(c.list, c.name); got != c.want {
			t.Errorf("%q in %s: got %v", c.name, c.list, got)
		}
	}
}
