package yamldoc

import (
	"fmt"
	"strings"
	"testing"
)

func FuzzOverride(f *testing.F) {
	f.Add("a: &x {b: [{name: c}, {metric: d}]}\ne: {<<: *x}", "e.b.c.rate", "5/s")
	f.Add("a: [1, ~]", "a.1.b", "null")
	f.Add("a: &a [*a]", "a..b", "{")
	f.Fuzz(func(t *testing.T, text, path, value string) {
		d, err := Parse("p.yaml", []byte(text))
		o, malformed := NewOverride("--set", path, value)
		if err != nil || malformed != nil {
			return
		}
		if err := d.Apply(o); err != nil && !strings.HasPrefix(err.Error(), "--set: ") {
			t.Errorf("the error has no place: %v", err)
		}
		_, _ = d.Render(func(_, values []string) []string { return values })
	})
}

func TestVastMapsAreRefused(t *testing.T) {
	text := "names:\n"
	for i := range max(maxNames, maxOverrides) + 1 {
		text += fmt.Sprintf("  n%d: x\n", i)
	}
	d, err := Parse("p.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	var into struct {
		Names map[string]string `yaml:"names"`
	}
	_, overriding := d.TakeOverrides("names")
	for _, err := range []error{overriding, Decode(d, &into)} {
		if !strings.Contains(fmt.Sprint(err), "over 1000") {
			t.Errorf("got %v", err)
		}
	}
}
