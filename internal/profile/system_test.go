package profile_test

import (
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/profile"
)

func TestValkeyTargetRefusesWithARemedy(t *testing.T) {
	const text = `
duration: 1s
target: {url: "redis://localhost"}
keys: {count: 10}
workloads: [{name: r, type: zipf, rate: 10/s}, {name: w, type: write, top: 1}]
`
	if p, err := profile.Parse("p.yaml", []byte(text), profile.Options{}); err != nil || p.Cache.URLs[0] != "redis://localhost" || p.Cache.Key != "${id}" {
		t.Fatalf("the target is not the cache: %v", err)
	}
	for set, want := range map[string]string{
		"target.headers={A: b}":                      "put any login in the url",
		"target.http2=true":                          "this is for HTTP",
		"target.reads={p: {path: /}}":                "needs no route",
		"target.key=fixed":                           "put ${id} in it",
		"target.fill=true":                           "add a ttl",
		"target.ttl_jitter=1s":                       "no ttl to add it to",
		"target.ttl=10us":                            "at least 1ms",
		"target.value_size=big":                      "write a number of bytes",
		"target.value_size={min: 9, max: 2}":         "min no greater than max",
		"target.tls={server_name: x}":                "rediss://",
		"target.url=redis://localhost/x":             "target.url",
		"target={url: 'http://localhost', ttl: 1s}":  "starts with redis://",
		"workloads.r.query={a: [b]}":                 "has no query",
		"workloads.w.read_back=get":                  "bound stale_window",
		"assertions=[{metric: lost_writes, max: 0}]": "judges an application",
	} {
		if _, err := profile.Parse("p.yaml", []byte(text), profile.Options{Set: []string{set}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", set, err, want)
		}
	}
}

func TestTheValueQueryTakesTheIDAsAParameter(t *testing.T) {
	const text = `{duration: 1s, keys: {count: 10}, workloads: [{name: r, type: zipf, rate: 10/s}],
target: {url: "http://localhost", reads: {p: {path: "/${id}"}}}}`
	for database, want := range map[string]string{
		`{primary: host=h, value: SELECT 1}`:                                 "as $1",
		`{primary: host=h, value: "SELECT price FROM p WHERE id = '${id}'"}`: "as $1",
		`{value: SELECT $1}`:                                                 "no server",
	} {
		_, err := profile.Parse("p.yaml", []byte(text), profile.Options{Set: []string{"database=" + database}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", database, err, want)
		}
	}
}
