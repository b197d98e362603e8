package profile

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

type files map[string]string

// in writes the files to a new folder, and makes that the current one, so that errors have short names.
func (f files) in(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	for name, text := range f {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func mustLoad(t *testing.T, source string, options Options) *Profile {
	t.Helper()
	p, err := Load(source, options)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

const (
	sharedSystem = `name: shared
vars: {host: 127.0.0.1, rate: 10/s, limit: 2s, bounds: [{metric: error_ratio, max: 1%}]}
target:
  url: "http://${var:host}:8080"
  timeout: ${var:limit}
  headers: {Accept: text/html, X-Stage: one}
  reads:
    item: {path: "/p/${id}", value: {json: price}}
keys: {file: keys.txt}
`
	oneDrill = `include: lib/system.yaml
duration: 5s
workloads: [{name: reads, type: zipf, read: item, rate: "${var:rate}"}]
`
)

func oneSystem(drill string) files {
	return files{"lib/system.yaml": sharedSystem, "lib/keys.txt": "sock\nshoe\n", "p.yaml": oneDrill + drill}
}

func TestADrillBuildsOnWhatItIncludes(t *testing.T) {
	oneSystem(`vars: {host: localhost}
target:
  headers: {X-Stage: null, X-Literal: "$${var:host}"}
  reads:
    item: {value: {json: cents}}
    other: {path: "/o/${id}"}
assertions: ["${var:bounds}", {metric: error_ratio, max: 5%}]
`).in(t)
	p := mustLoad(t, "p.yaml", Options{Set: []string{"vars.limit=3s"}})
	item := p.Target.Reads["item"]
	got := fmt.Sprintln(p.Name, p.Target.URL, p.Target.Timeout, p.Target.Headers, item.Path, item.Value.JSON, len(p.Target.Reads), p.Catalog().ID(2), len(p.Assertions))
	if want := "p http://localhost:8080 3s map[Accept:text/html X-Literal:$${var:host}] /p/${id} cents 2 shoe 2\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestLaterFilesWinAndEachIsReadOnce(t *testing.T) {
	files{
		"base.yaml": "shop: {}\nseed: 1\nduration: 1s\nworkloads: [{name: a, type: zipf, rate: 1/s}, {name: b, type: zipf, rate: 1/s}]",
		"a.yaml":    "include: base.yaml\nseed: 2\nduration: 2s",
		"b.yaml":    "include: ./base.yaml\nduration: 3s\nworkloads: [{name: c, type: zipf, rate: 1/s}]",
		"p.yaml":    "include: [a.yaml, b.yaml]\nshop:\n",
	}.in(t)
	p := mustLoad(t, "p.yaml", Options{})
	if p.Seed != 2 || p.Duration != 3*time.Second || len(p.Workloads) != 1 || p.Workloads[0].Name != "c" {
		t.Errorf("seed %d, duration %s, workloads %v", p.Seed, p.Duration, p.Workloads)
	}
}

func TestAVariableChoosesTheIncludedFile(t *testing.T) {
	t.Setenv("STAGE", "two")
	files{
		"one.yaml": "seed: 1", "two.yaml": "seed: 2",
		"p.yaml": "vars: {stage: one}\ninclude: \"${var:stage}.yaml\"\nshop: {}\nduration: 1s\nworkloads: [{name: a, type: zipf, rate: 1/s}]",
	}.in(t)
	for stage, seed := range map[string]uint64{"one": 1, "two": 2, "${env:STAGE}": 2} {
		if p := mustLoad(t, "p.yaml", Options{Set: []string{"vars.stage=" + stage}}); p.Seed != seed {
			t.Errorf("%s gives the seed %d", stage, p.Seed)
		}
	}
}

func TestPathsStartFromTheFileThatNamesThem(t *testing.T) {
	system := oneSystem("vars: {ids: own.txt}\n")
	system["lib/system.yaml"] = strings.Replace(sharedSystem, "keys.txt", `"${var:ids}"`, 1) +
		"chaos: [{name: step, type: exec, run: [./break, ./argument], undo: [sh, -c, 'true']}]\n"
	system["own.txt"] = "hat\n"
	dir := system.in(t)
	p := mustLoad(t, "p.yaml", Options{})
	step := p.Chaos[0]
	if p.Catalog().ID(1) != "hat" || !slices.Equal(step.Run, []string{filepath.Join(dir, "lib", "break"), "./argument"}) || step.Undo[0] != "sh" {
		t.Errorf("the first key is %s, and the step runs %s and %s", p.Catalog().ID(1), step.Run, step.Undo)
	}
	saved, _ := mustLoad(t, "p.yaml", Options{Set: []string{"chaos.step.run=[./own]"}}).Resolved()
	again, err := Parse("run/profile.yaml", saved, Options{})
	if err != nil || again.Chaos[0].Run[0] != filepath.Join(dir, "own") {
		t.Errorf("the saved profile has lost its program: %v\n%s", err, saved)
	}
}

func TestMistakesNameTheFileThatHasThem(t *testing.T) {
	const reads = "shop: {}\nduration: 1s\nworkloads: [{name: a, type: zipf, rate: 1/s}]\n"
	deep, many, growing := files{"p.yaml": "include: 0.yaml"}, files{"p.yaml": "include:\n"}, "vars:\n  v0: [x]\n"
	for i := range 70 {
		name := fmt.Sprint(i, ".yaml")
		deep[name], many[name] = fmt.Sprintf("include: %d.yaml", i+1), "seed: 1"
		many["p.yaml"] += "- " + name + "\n"
	}
	for i := range 25 {
		growing += fmt.Sprintf("  v%d: [\"${var:v%d}\", \"${var:v%[2]d}\"]\n", i+1, i)
	}
	inShared := func(from, to string) files {
		system := oneSystem("")
		system["lib/system.yaml"] = strings.Replace(sharedSystem, from, to, 1)
		return system
	}
	for _, c := range []struct {
		files files
		set   []string
		want  string
	}{
		{inShared("value:", "valeu:"), nil, `lib/system.yaml:8: target.reads.item.valeu: unknown key; did you mean "value"?`},
		{inShared("{json: price}", "{regex: price}"), nil, "lib/system.yaml:8: target.reads.item.value"},
		{inShared("  reads:", "\treads:"), nil, "lib/system.yaml:"},
		{inShared("keys: {", "allow: [example.com]\nkeys: {"), nil, "lib/system.yaml:9: allow: unknown key"},
		{inShared("keys: {", "target: {}\nkeys: {"), nil, "given twice, on lines 3 and 9"},
		{inShared("${var:host}", "${var:hots}"), nil, `lib/system.yaml:4: target.url: vars has no variable "hots"; did you mean "host"?`},
		{inShared("host: 127.0.0.1", "host: null"), nil, "lib/system.yaml:4: target.url: the variable host has no value at lib/system.yaml:2; give it one under vars, or with --set vars.host=VALUE"},
		{inShared("${var:host}", "${var:bounds}"), nil, "lib/system.yaml:4: target.url: ${var:bounds} is a list"},
		{oneSystem("target: {reads: {item: {expect: [ok]}}}"), nil, "p.yaml:4: target.reads.item.expect.0"},
		{oneSystem("vars: {limit: 5}"), nil, "p.yaml:4: target.timeout: 5 has no unit; write 5s for seconds or 5ms for milliseconds (the value of ${var:limit}, used at lib/system.yaml:5)"},
		{oneSystem("vars: {a.b: 5}"), nil, "p.yaml:4: vars.a.b: this cannot be a variable's name"},
		{oneSystem(`vars: {host: "x${var:limit}", limit: "${var:host}"}`), nil, "the variables form a cycle, host -> limit -> host, at p.yaml:4"},
		{oneSystem("include: other.yaml"), nil, "p.yaml:4: include: the key is given twice"},
		{oneSystem("assertions: [{metric: p99, max: \"${var:limit}\"}]\nnaive: {vars.limit: 1h}"), nil, "p.yaml:4: assertions: naive sets a variable that a bound uses"},
		{oneSystem(""), []string{"vars.limit=5"}, "--set: target.timeout: 5 has no unit"},
		{oneSystem(""), []string{"vars.rat=5/s"}, `--set: vars.rat: the profile has no such variable; did you mean "rate"?`},
		{oneSystem(""), []string{"include=other.yaml"}, "--set: include: files are included before any override"},
		{files{"p.yaml": "\ninclude: gone.yaml"}, nil, "p.yaml:2: include: gone.yaml: "},
		{files{"p.yaml": "include: a.yaml", "a.yaml": "\n"}, nil, "p.yaml:1: include: a.yaml is empty"},
		{files{"p.yaml": "include: a.yaml\nduration: ${LENGTH}", "a.yaml": "# nothing yet"}, nil, "p.yaml:2: duration: ${LENGTH} means nothing here; write ${env:LENGTH}"},
		{files{"p.yaml": "include: {file: a.yaml}"}, nil, "p.yaml:1: include: this is not a file's name"},
		{files{"p.yaml": "include: https://localhost/a.yaml"}, nil, "only files can be included"},
		{files{"p.yaml": "include: a.yaml", "a.yaml": "\ninclude: p.yaml"}, nil, "a.yaml:2: include: the files form a cycle, p.yaml -> a.yaml -> p.yaml"},
		{files{"p.yaml": "vars: {f: a}\ninclude: \"${var:f}\"\nnaive: {vars.f: b}\n" + reads, "a": "seed: 2"}, nil, "p.yaml:2: include: a variable in this name changes"},
		{deep, nil, "7.yaml:1: include: includes go over 8 deep"},
		{many, nil, "p.yaml:66: include: over 64 files"},
		{files{"p.yaml": growing + "chaos: ${var:v25}"}, nil, "p.yaml:28: chaos: with its variables written out, the profile has over 100000 values"},
	} {
		c.files.in(t)
		_, err := Load("p.yaml", Options{Set: c.set})
		if err == nil || !strings.Contains(filepath.ToSlash(err.Error()), c.want) {
			t.Errorf("got  %v\nwant %s", err, c.want)
		}
	}
}

func TestWhatIsSavedOrSentNeedsNoOtherFile(t *testing.T) {
	t.Setenv("LIMIT", "7%")
	oneSystem("vars: {password: hunter2}\n" +
		`target: {headers: {Authorization: "Bearer ${var:password}"}}` + "\n" +
		`assertions: ["${var:bounds}", {metric: error_ratio, max: "${env:LIMIT}"}]` + "\nnaive: {vars.rate: 30/s}").in(t)
	p := mustLoad(t, "p.yaml", Options{Naive: true, Set: []string{"vars.host=localhost", "target.headers.X-Stage=null"}})
	bounds, err := LoadBounds("p.yaml", []string{"vars.bounds=[]"}, p.Plan())
	if err != nil || len(bounds.Assertions) != 1 {
		t.Errorf("the bounds alone are %v: %v", bounds, err)
	}
	saved, _ := p.Resolved()
	journal, whole, _ := p.ConnectionsYAML()
	portable, _ := p.Portable()
	if strings.Contains(string(saved)+journal, "hunter2") {
		t.Errorf("the password is saved in\n%s%s", saved, journal)
	}
	t.Setenv("LIMIT", "")
	files{}.in(t)
	again, err := Parse("profile.yaml", saved, Options{})
	if err != nil || again.PeakRate() != 30 || again.Catalog().Len() != 2 || len(again.Assertions) != 2 {
		t.Fatalf("%v from\n%s", err, saved)
	}
	reach, err := ParseConnections(".", whole, p.Catalog(), Options{})
	if err != nil || reach.Target.URL != "http://localhost:8080" || reach.Target.Headers["Authorization"] != "Bearer hunter2" {
		t.Errorf("%v from\n%s", err, whole)
	}
	sent, err := portable.Parse("p.yaml", Options{Naive: true})
	if err != nil || !sent.Plan().Naive || sent.PeakRate() != 30 {
		t.Fatalf("%v from\n%s", err, portable.Text)
	}
	if got := sent.Locate(errAt("target.reads.item.value")); filepath.ToSlash(got.Error()) != "lib/system.yaml:8: target.reads.item.value: wrong" {
		t.Errorf("a worker says %v", got)
	}
}
