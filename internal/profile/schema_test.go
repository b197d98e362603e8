package profile_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"regexp"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/profile/starter"
	"github.com/cachedrill/cachedrill/profiles/builtin"
)

var update = flag.Bool("update", false, "rewrite schema.json")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// validator compiles the schema, after edit, and returns a function that checks YAML against it.
func validator(t *testing.T, edit func(schema any)) func(text []byte) error {
	t.Helper()
	document := must(jsonschema.UnmarshalJSON(bytes.NewReader(must(profile.Schema()))))
	edit(document)
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("profile.json", document); err != nil {
		t.Fatal(err)
	}
	schema, err := compiler.Compile("profile.json")
	if err != nil {
		t.Fatal(err)
	}
	return func(text []byte) error {
		var value any
		if err := yaml.Unmarshal(text, &value); err != nil {
			return err
		}
		return schema.Validate(must(jsonschema.UnmarshalJSON(bytes.NewReader(must(json.Marshal(value))))))
	}
}

func TestSchemaFileIsInStep(t *testing.T) {
	want := must(profile.Schema())
	if *update {
		if err := os.WriteFile("../../profiles/schema.json", want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile("../../profiles/schema.json"); err != nil || !bytes.Equal(got, want) {
		t.Errorf("schema.json is out of date (%v); run go test ./internal/profile -run Schema -update", err)
	}
}

func TestSchemaAcceptsBuiltinsAndStarters(t *testing.T) {
	validate := validator(t, func(any) {})
	learnt := must(starter.FromRequest("http://localhost/ads/red-bicycle", []string{"Accept: */*"}, "keys.txt"))
	learnt.Learn(http.Header{"X-Varnish": {"1"}}, []byte(`{"price": 1, "version": 2, "degraded": false}`), func(text string) string { return text })
	blank := must(starter.Blank().Profile())
	texts := [][]byte{blank, must(learnt.Profile()), regexp.MustCompile(`(?m)^( *)#([^ ]|  )`).ReplaceAll(blank, []byte("$1$2"))}
	for _, name := range builtin.Names() {
		texts = append(texts, must(builtin.YAML(name)))
	}
	for _, text := range texts {
		if err := validate(text); err != nil {
			t.Errorf("%v in\n%s", err, text)
		}
	}
}

func TestSchemaAcceptsPartsAndReferences(t *testing.T) {
	validate := validator(t, func(any) {})
	for text, valid := range map[string]bool{
		"include: a.yaml\ntarget: {reads: {item: {hit: nginx, value: null}, old: null}}":                      true,
		"include: [a.yaml, b.yaml]\nvars: {a: 1, b: [x], c: {d: e}, f: null}":                                 true,
		"duration: ${env:LENGTH}\nseed: ${var:seed}\ntarget: ${var:target}\nassertions: ['${var:usual}']":     true,
		"workloads: [{name: a, type: '${var:type}', rate: '${env:RATE}/s', exponent: '${var:skew}'}]":         true,
		"target: {http2: '${env:H2}', reads: {item: {expect: [200, '${env:STATUS}'], hit: '${var:preset}'}}}": true,
		"include: {file: a.yaml}":                    false,
		"vars: {a.b: 1}":                             false,
		"duration: ${LENGTH}":                        false,
		"include: a.yaml\nworkloads: [{type: zipf}]": false,
	} {
		if err := validate([]byte(text)); (err == nil) != valid {
			t.Errorf("%s\nwant valid: %v\ngot: %v", text, valid, err)
		}
	}
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	validate := validator(t, func(any) {})
	const (
		reads = "workloads: [{name: a, type: zipf, rate: 5/s}]\n"
		shop  = "duration: 1m30s\nshop: {}\n"
		sound = shop + reads
		other = "duration: 9s\n" + reads + "keys: {count: 100_000}\ntarget:\n  url: http://localhost\n  reads:\n    a:\n      path: /${id}\n      "
	)
	for text, valid := range map[string]bool{
		sound:                                true,
		sound + "chaos:\n":                   true,
		sound + "naive: {shop.ttl: 1s}":      true,
		sound + "naive: [shop.ttl]":          false,
		sound + "asertions: []":              false,
		sound + "seed: many":                 false,
		"duration: 60\nshop: {}\n" + reads:   false,
		other + "hit: nginx":                 true,
		other + "hit: ngnix":                 false,
		other + "hit: {json: a, equals: 1}":  true,
		other + "hit: {heder: a, equals: 1}": false,
		other + "expect: 200":                true,
		other + "expect: [ok]":               false,

		reads + "duration: 9s\nshop: {ttl: none, warm: all, defences: jitter}": true,
		reads + "duration: 9s\nshop: {warm: {top: 5, age: 1s}}":                true,
		reads + "duration: 9s\nshop: {warm: hot}":                              false,
		reads + "duration: 9s\nshop: {defences: [jiter]}":                      false,

		shop + "workloads: [{name: a, type: zipf, rate: max, connections: 2, at: 0}]": true,
		shop + "workloads: [{name: a, type: zipf, rate: 5}]":                          false,
		shop + "workloads: [{name: a, type: zip, rate: 5/s}]":                         false,
		shop + "workloads: [{name: a, type: scan, rate: 5/s, exponent: 1}]":           false,
		shop + "workloads: [{type: zipf, rate: 5/s}]":                                 false,

		sound + "assertions: [{metric: error_ratio, max: 0.1%, except: []}]": true,
		sound + "assertions: [{metric: error_ratio, max: low}]":              false,
		sound + "assertions: {metric: error_ratio, max: 1%}":                 false,
	} {
		_, loaderErr := profile.Parse("p.yaml", []byte(text), profile.Options{})
		if schemaErr := validate([]byte(text)); (schemaErr == nil) != valid || (loaderErr == nil) != valid {
			t.Errorf("%s\nwant valid: %v\nschema: %v\nloader: %v", text, valid, schemaErr, loaderErr)
		}
	}
}
