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
		{"/a b/${id}/${env:X}", URLPath, "..", "/a%20b/%2E%2E/s/X"},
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

func TestExpandEscapesOnlyWithinAnAddress(t *testing.T) {
	const value = `a/b c'#:@`
	for text, want := range map[string]string{
		"redis://:${env:X}@h:1":             "redis://:a%2Fb%20c%27%23:%40@h:1",
		"$${env:X} http://${env:X}@h":       "${env:X} http://a%2Fb%20c%27%23:%40@h",
		"http://h/m?a=1&token=${env:X}":     "http://h/m?a=1&token=a%2Fb%20c%27%23%3A%40",
		"host=h password=${env:X} user=u":   `host=h password='a/b c\'#:@' user=u`,
		"password='${env:X}' host=h":        `password='a/b c\'#:@' host=h`,
		"http://${env:X}/path@2x":           "http://" + value + "/path@2x",
		"--password=${env:X}":               "--password=" + value,
		"curl http://h -u ${env:X} -d @doc": "curl http://h -u " + value + " -d @doc",
	} {
		got, err := Expand(text, func(string) (string, error) { return value, nil })
		if err != nil || got != want {
			t.Errorf("%s gives %s, not %s: %v", text, got, want, err)
		}
	}
}
