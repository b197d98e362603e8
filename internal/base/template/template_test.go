package template

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var scope = Scope{Variables: []string{"id"}, Env: func(name string) (string, error) { return "s/" + name, nil }}

func fill(t rapid.TB, text string, syntax Syntax, id string) string {
	compiled, err := Compile(text, syntax, scope)
	if err != nil {
		t.Fatal(err)
	}
	return string(compiled.Append(nil, [][]byte{[]byte(id)}))
}

func TestAnyTextArrivesAsItself(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.String().Draw(t, "id")
		address, err := url.ParseRequestURI(fill(t, "/p/${id}?q=${id}&z=1", URLPath, id))
		if err != nil || address.Path != "/p/"+id || address.Query().Get("q") != id || len(address.Query()) != 2 {
			t.Fatalf("URL %v: %v", address, err)
		}
		var body struct{ Quoted, Query string }
		var inner string
		text := fill(t, `{"quoted": "<${id}>", "query": "\"${id}\"", "bare": ${id}}`, JSON, id)
		if json.Unmarshal([]byte(text), &body) != nil || json.Unmarshal([]byte(body.Query), &inner) != nil || body.Quoted != "<"+id+">" || inner != id {
			t.Fatalf("JSON %s", text)
		}
		if header := fill(t, "${id}", Header, id); strings.ContainsAny(header, "\r\n\x00") {
			t.Fatalf("header %q", header)
		}
	})
}

func TestFilling(t *testing.T) {
	for _, c := range []struct {
		text     string
		syntax   Syntax
		id, want string
	}{
		{`{"n": ${id}}`, JSON, "39.5", `{"n": 39.5}`},
		{`{"n": ${id}}`, JSON, `1,"admin":true`, `{"n": "1,\"admin\":true"}`},
		{"/a b/${id}/${env:X}", URLPath, "..", "/a%20b/%2E%2E/s%2FX"},
		{"$${id} product:{${ID}}", Plain, "k7", "${id} product:{k7}"},
		{"<a>${id}</a>", XML, "<b>", "<a>&lt;b&gt;</a>"},
	} {
		if got := fill(t, c.text, c.syntax, c.id); got != c.want {
			t.Errorf("%s with %s: got %s, want %s", c.text, c.id, got, c.want)
		}
	}
}

func TestMistakesAreExplained(t *testing.T) {
	for text, want := range map[string]string{"${idd}": `did you mean "id"`, "${id": "never closed", "${API_TOKEN}": "env:API_TOKEN"} {
		if _, err := Compile(text, Plain, scope); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}
