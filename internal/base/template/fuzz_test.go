package template

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzTemplate(f *testing.F) {
	f.Add("/p/${id}?q=${ ID }&k=${env:KEY}", "a/b?c\r\n")
	f.Add(`{"a": ${id}, "b": "$${x} ${id}", "c": "f(\"${id}\")"}`, `1e3"\`)
	f.Add("${id", "..")
	f.Fuzz(func(t *testing.T, text, value string) {
		render := func(text string, syntax Syntax, value string) (string, bool) {
			compiled, err := Compile(text, syntax, Scope{Variables: []string{"id"}, Env: func(string) (string, error) { return value, nil }})
			return string(compiled.Append(nil, [][]byte{[]byte(value)})), err == nil
		}
		for syntax, marks := range map[Syntax]string{URLPath: "/?&# \r\n", Form: "&=", Header: "\r\n\x00", XML: `<>"`, JSON: "\n"} {
			if syntax == URLPath && (strings.Contains(text, "env:") || strings.Contains(text, KeepSlashes) || strings.HasPrefix(text, "${")) {
				marks = "# \r\n" // such a value stands for a path, or several parts of one
			}
			plain, ok := render(text, syntax, "x")
			got, _ := render(text, syntax, value)
			for _, mark := range marks {
				if ok && strings.Count(got, string(mark)) != strings.Count(plain, string(mark)) {
					t.Errorf("the value adds a %q to %q", mark, got)
				}
			}
		}
		var back []string
		if got, _ := render(`["${id}"]`, JSON, value); utf8.ValidString(value) && (json.Unmarshal([]byte(got), &back) != nil || back[0] != value) {
			t.Errorf("%s does not hold the value", got)
		}
	})
}
