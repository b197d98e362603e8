package profile

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/profiles/builtin"
)

const valid = `version: 1
duration: 10s
target:
  url: http://127.0.0.1:1
  reads:
    product: {path: "/p/${id}", value: {json: price}, hit: {header: X-Cache, equals: HIT}}
  writes:
    price: {path: "/p/${id}", body: '{"price": ${value}}', restore_from: product}
keys: {count: 1000, format: "k${n}"}
workloads:
  - {name: catalog, type: zipf, rate: 100/s}
  - {name: change, type: write, key: k7, at: 1s}
assertions:
  - {metric: stale_window, max: 1s}
`

func TestMistakesGiveFileLineAndRemedy(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{"duration: 10s", "duraton: 10s", `p.yaml:2: duraton: unknown key; did you mean "duration"?`},
		{"duration: 10s", "Duration: 10s", `p.yaml:2: Duration: unknown key; did you mean "duration"?`},
		{"duration: 10s", "duration: 10", "p.yaml:2: duration: 10 has no unit; write 10s"},
		{"duration: 10s", "duration:", "p.yaml:2: duration: the key has no value"},
		{"duration: 10s", "duration: 9000h", "p.yaml:2: duration: 9000h is over a year"},
		{"duration: 10s", "", "duration: the key is missing"},
		{"duration: 10s", "duration: 10s\nduration: 5s", "twice, on lines 2 and 3"},
		{"version: 1", "version: 2\nnewkey: 1", "p.yaml:1: version: this cachedrill reads only version 1"},
		{"rate: 100/s", "rate: 100", "p.yaml:11: workloads.catalog.rate: 100 has no unit; write 100/s"},
		{"rate: 100/s", "rate:100/s", "put a space after the colon"},
		{"rate: 100/s", "rate: 100/s, exponent: .nan", "p.yaml:11: workloads.catalog.exponent:"},
		{"rate: 100/s", "rate: 100/s, exponent: -1", "p.yaml:11: workloads.catalog.exponent:"},
		{"rate: 100/s", "rate: 100/s, key: k1", "type zipf has no such key"},
		{"rate: 100/s", "rate: 100/s, read: prodcut", `p.yaml:11: workloads.catalog.read: there is no read route "prodcut"; did you mean "product"?`},
		{"type: zipf", "type: zipfian", `the nearest is "zipf"`},
		{"name: change", "name: catalog", "p.yaml:12: workloads.catalog.name: another workload"},
		{"key: k7", "key: k7000", "p.yaml:12: workloads.change.key:"},
		{", restore_from: product", "", "p.yaml:8: target.writes.price: nothing says how written keys get their values back"},
		{"${value}", "1", "p.yaml:8: target.writes.price: the write sends no ${value}"},
		{"{json: price}", "{json: price, header: X}", "p.yaml:6: target.reads.product.value: it must say where to look"},
		{"{json: price}", "{regex: price}", "exactly one (group)"},
		{"http://127.0.0.1:1", "127.0.0.1:1", "p.yaml:4: target.url: this is not an HTTP address"},
		{"http://127.0.0.1:1", "${env:NO_SUCH_VARIABLE}", "p.yaml:4: target.url: the environment variable NO_SUCH_VARIABLE is not set"},
		{"max: 1s", "max: 1s, during: nothing", "p.yaml:14: assertions.0.during"},
		{"stale_window, max: 1s", "db_demand, max: 1/s", "p.yaml:14: assertions.0.metric"},
		{"assertions:", "chaos: [{name: wipe, type: flush}]\nassertions:", "p.yaml:13: chaos.wipe.type: flush needs the cache's address"},
		{"assertions:", "shop: {}\nassertions:", "p.yaml:3: target: the reference shop brings its own"},
		{"assertions:", "naive: {assertions.0.max: 1h}\nassertions:", "p.yaml:13: naive: assertions.0.max: both runs must answer to the same bounds"},
		{"assertions:", "naive: {workloads.catalogue.rate: 1/s}\nassertions:", `the list has no item "catalogue"; did you mean "catalog"?`},
		{"  reads:", "\treads:", "indent with spaces"},
		{"assertions:", "---\nassertions:", "p.yaml:13: a second document"},
	} {
		_, err := Parse("p.yaml", []byte(strings.Replace(valid, c.from, c.to, 1)), Options{})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q for %q:\n got %v\nwant %s", c.to, c.from, err, c.want)
		}
	}
}

func TestOverridesApplyInOrderAndAreSaved(t *testing.T) {
	text := valid + "naive: {target.timeout: 1s, workloads.catalog.rate: 1/s}\n"
	options := Options{Naive: true, Seed: new(uint64(7)), Set: []string{
		"workloads.catalog.rate=500/s", "target.headers.X-Run=a=b", "assertions.stale_window.max=2s", "target.reads.product.hit=null",
	}}
	p, err := Parse("dir/p.yaml", []byte(text), options)
	if err != nil {
		t.Fatal(err)
	}
	resolved, err := p.Resolved()
	if err != nil {
		t.Fatal(err)
	}
	again, err := Parse("p.yaml", resolved, Options{})
	if err != nil {
		t.Fatalf("%v in\n%s", err, resolved)
	}
	for _, p := range []*Profile{p, again} {
		got := fmt.Sprintln(p.Name, p.Seed, p.Target.Timeout, p.Workloads[0].Rate, p.Target.Headers, p.Assertions[0].Max, p.Target.Reads["product"].Hit == nil)
		if want := "p 7 1s 500/s map[X-Run:a=b] 2s true\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAMistakeInAnOverrideIsNotBlamedOnTheFile(t *testing.T) {
	for setting, want := range map[string]string{
		"workloads.catalog.rate=5": "--set: workloads.catalog.rate: 5 has no unit",
		"target.timout=5s":         `--set: target.timout: unknown key; did you mean "timeout"?`,
		"duration.x=1":             "comes after a single value",
		"duration":                 "the value is missing",
	} {
		if _, err := Parse("p.yaml", []byte(valid), Options{Set: []string{setting}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", setting, err, want)
		}
	}
}

func TestAnOverrideThroughAnAliasChangesOnePlace(t *testing.T) {
	text := "duration: 1s\nshop:\nworkloads:\n  - &first {name: a, type: zipf, stages: &ramp [{rate: 5/s, over: 1s}]}\n  - {<<: *first, name: b}\n"
	p, err := Parse("p.yaml", []byte(text), Options{Set: []string{"workloads.b.stages.0.over=0.5s"}})
	if err != nil {
		t.Fatal(err)
	}
	if a, b := p.Workloads[0].Stages[0].Over, p.Workloads[1].Stages[0].Over; a != time.Second || b != time.Second/2 {
		t.Errorf("got %v and %v", a, b)
	}
}

func TestAnAliasBombIsRefused(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := 1; i < 14; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	if _, err := Parse("p.yaml", []byte(bomb), Options{}); err == nil || !strings.Contains(err.Error(), "with its aliases written out") {
		t.Errorf("got %v", err)
	}
}

func TestTheResolvedProfileHoldsNoSecret(t *testing.T) {
	t.Setenv("TOKEN", "from-the-environment")
	p, err := Parse("p.yaml", []byte(valid), Options{Set: []string{
		`target.headers={Authorization: "Bearer typed-token", X-Api-Key: "${env:TOKEN}"}`,
		`cache={url: "redis://drill:typed-password@127.0.0.1:1"}`,
		`target.reads.extra={path: "/p/${id}?auth=none&api_key=typed-parameter&lang=portuguese"}`, "workloads.0.read=extra",
	}})
	if err != nil {
		t.Fatal(err)
	}
	resolved, err := p.Resolved()
	if text := string(resolved); err != nil || strings.Contains(text, "typed-") || strings.Contains(text, "from-the") || !strings.Contains(text, "${env:TOKEN}") {
		t.Errorf("%v in\n%s", err, text)
	}
	if echo := p.Secrets().Redact("typed-token typed-password typed-parameter from-the-environment none portuguese"); echo != "[secret] [secret] [secret] [secret] none portuguese" {
		t.Errorf("an echo came out as %q", echo)
	}
}

func TestBuiltinsLoadBothWays(t *testing.T) {
	for _, name := range builtin.Names() {
		defended, err := Load(name, Options{})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Load(name, Options{Naive: true}); err != nil || defended.Name != name || defended.Description == "" {
			t.Errorf("%s is called %q and described as %q; naive: %v", name, defended.Name, defended.Description, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(valid))
	builtin, _ := builtin.YAML("flash-sale")
	f.Add(builtin)
	f.Fuzz(func(t *testing.T, text []byte) {
		if _, err := Parse("p.yaml", text, Options{}); err != nil && !strings.HasPrefix(err.Error(), "p.yaml") {
			t.Errorf("the error has no place: %v", err)
		}
	})
}
