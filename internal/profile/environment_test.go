package profile

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

func errAt(key string) error { return problem.At(key, "wrong") }

func setenv(t *testing.T, variables ...string) {
	t.Helper()
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func TestTheEnvironmentCanGiveAnyValue(t *testing.T) {
	setenv(t, "RATE=2000", "LENGTH=1500ms", "H2=false", "STATUS=204", "KIND=hot-key", "KEYS=ids.txt", "HOT=sock", "HOST=localhost", "PORT=8080", "SHOP=1234", "NAME=nightly")
	const text = `name: ${env:NAME}
description: "$${env:NAME}"
duration: ${env:LENGTH}
target:
  url: "http://${env:HOST}:${env:PORT}"
  http2: ${env:H2}
  reads: {item: {path: "/${env:SHOP}/${id}", expect: [200, "${env:STATUS}"]}}
keys: {file: "${env:KEYS}"}
workloads: [{name: a, type: "${env:KIND}", key: "${env:HOT}", rate: "${env:RATE}/s", query: {shop: "${env:SHOP}"}}]
`
	p, err := loadBeside(t, text, map[string]string{"ids.txt": "sock\n"})
	if err != nil {
		t.Fatal(err)
	}
	saved, _ := p.Resolved()
	setenv(t, "RATE=", "LENGTH=", "KEYS=", "NAME=")
	again, err := Parse("profile.yaml", saved, Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range []*Profile{p, again} {
		got := fmt.Sprintln(p.Name, p.Description, p.Duration, p.PeakRate(), p.Target.Reads["item"].Expect, p.Workloads[0].Key, p.Workloads[0].Query)
		if want := "nightly ${env:NAME} 1.5s 2000 [200 204] sock map[shop:[1234]]\n"; p.Secrets().Redact(got) != want {
			t.Errorf("got  %swant %s", p.Secrets().Redact(got), want)
		}
		if shown := p.Secrets().Redact("http://localhost:8080 1234"); strings.Contains(shown, "secret") {
			t.Errorf("the target is shown as %s", shown)
		}
	}
	for rate, want := range map[string]string{
		"":     "p.yaml:9: workloads.a.rate: the environment variable RATE is not set",
		"fast": `p.yaml:9: workloads.a.rate: "fast/s" is not a rate; write a plain number and /s, /m or /h, such as 1500/s (the value of ${env:RATE}/s)`,
	} {
		setenv(t, "RATE="+rate, "LENGTH=1s", "KEYS=ids.txt", "NAME=n")
		if _, err := loadBeside(t, text, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
}

func TestOnlyWhatMayBeACredentialIsMasked(t *testing.T) {
	for _, c := range []struct{ variable, set, shown, masked string }{
		{"V=https://shop.example:8443/api/v2", "target.url=${env:V}", "https://shop.example:8443/api/v2", ""},
		{"V=https://anna:open%2Fsesame@shop.example", "target.url=${env:V}", "https://shop.example", "open/sesame YW5uYTpvcGVuL3Nlc2FtZQ=="},
		{"V=https://shop.example/hooks/a81Bc93kd", "target.url=${env:V}", "https://shop.example/hooks", "a81Bc93kd"},
		{"V=https://shop.example", `target={url: "${env:V}", headers: {X-Api-Key: "${env:V}"}, reads: {a: {path: "/${id}"}}}`, "", "https://shop.example"},
		{"V=4711", "target.url=http://anna:${env:V}@localhost", "localhost", "4711"},
		{"V=4711", "target.headers.Authorization=${env:V}", "", "4711"},
		{"V=sesame", `description=${env:V}`, "sesame", ""},
		{"PIN=4711", "target.headers.X-Number=${env:PIN}", "", "4711"},
		{"V=sesame", "target.reads.a.path=/${env:V}/${id}", "", "sesame"},
		{"V=sesame", `target.reads.a.hit={header: X-A, equals: "${env:V}"}`, "", "sesame"},
		{"API_TOKEN=sesame", "description=${env:API_TOKEN}", "", "sesame"},
		{"SESSION_SEED=123456789", "seed=${env:SESSION_SEED}", "123456789", ""},
		{"V=http://localhost/metrics?t=a81Bc93kd&name=queries", `signals.s={scrape: "${env:V}", gauge: g}`, "localhost queries", "a81Bc93kd"},
	} {
		setenv(t, c.variable)
		p, err := loadBeside(t, `{duration: 1s, target: {url: "http://localhost", reads: {a: {path: "/${id}"}}}, keys: {count: 1}, workloads: [{name: a, type: zipf, rate: 1/s}]}`, nil, c.set)
		if err != nil {
			t.Fatal(err)
		}
		saved, _ := p.Resolved()
		if got := p.Secrets().Redact(c.shown); got != c.shown {
			t.Errorf("%s in %s: %s is shown as %s", c.variable, c.set, c.shown, got)
		}
		for _, secret := range strings.Fields(c.masked) {
			if p.Secrets().Redact(secret) != "[secret]" || strings.Contains(string(saved), secret) {
				t.Errorf("%s in %s: %s is shown or saved", c.variable, c.set, secret)
			}
		}
	}
}

func TestAPasswordFromTheEnvironmentMayHaveAnyCharacter(t *testing.T) {
	for _, password := range []string{"aB3/x+Yz=", "pa#ss?1", "50%off", "a%41b", `a@b:c d'"\`, "${id}ü"} {
		t.Setenv("PW", password)
		p, err := loadBeside(t, valid+`database: {primary: "postgres://drill:${env:PW}@localhost/shop", replica: "host=localhost password=${env:PW} dbname=shop"}`, nil)
		if err != nil {
			t.Fatal(err)
		}
		config, _ := p.DatabaseConfig()
		address, _ := url.Parse(config.Primary)
		if got, _ := address.User.Password(); got != password || p.Secrets().Redact(config.Primary) != "postgres://drill:[secret]@localhost/shop" {
			t.Errorf("%s became %s, shown as %s", password, got, p.Secrets().Redact(config.Primary))
		}
	}
}
