package yamldoc

import (
	"fmt"
	"strings"
	"testing"
)

func TestPastedTextIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\nname: a\n```\n":     "remove the ```",
		"name:\u00a0a\nformat: b\n":   "line 1 has a no-break space",
		"name: a\n\u00a0format: b\n":  "no-break space",
		"format: “k${n}”\n":           "curly quotes",
		`format: "k\d"`:               "single quotes",
		`format: "C:\Users\keys.csv"`: "single quotes",
		`format: "“k”"`:               "<nil>",
	} {
		var into struct {
			Name   string `yaml:"name"`
			Format string `yaml:"format"`
		}
		document, err := Parse("p.yaml", []byte(text))
		if err == nil {
			err = Decode(document, &into)
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestJSONMayEscapeAnEmoji(t *testing.T) {
	var into struct {
		Name string `yaml:"name"`
	}
	document, err := Parse("p.json", []byte(`{"name": "\ud83d\uDED2 \\ud83d\\uded2"}`))
	if err == nil {
		err = Decode(document, &into)
	}
	if err != nil || into.Name != `🛒 \ud83d\uded2` {
		t.Errorf("got %q, %v", into.Name, err)
	}
}
