package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/results"
)

const format1 = "testdata/format1"

func format1Environment(t *testing.T) {
	for _, name := range []string{"SHOP_KEY", "ANNA_SESSION", "CACHE_PASSWORD"} {
		t.Setenv(name, "secret-"+name)
	}
	t.Setenv("SHOP_URL", "https://shop.example")
}

func TestAProfileOfFormat1MeansTheSame(t *testing.T) {
	format1Environment(t)
	p, err := profile.Load(format1+"/profile/profile.yaml", profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	meaning := struct {
		Plan     results.Plan `json:"plan"`
		Requests int64        `json:"requests"`
		Bounds   []string     `json:"bounds"`
	}{Plan: p.Plan(), Requests: int64(p.ExpectedRequests())}
	for _, a := range p.Assertions {
		meaning.Bounds = append(meaning.Bounds, a.String())
	}
	wantAllOf(t, fixture(t, "profile/plan.json"), asJSON(t, meaning))
	if _, err := profile.Load(format1+"/profile/profile.yaml", profile.Options{Naive: true}); err != nil {
		t.Error(err)
	}
}

func TestARunOfFormat1IsJudgedTheSame(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"recording.jsonl", "profile.yaml"} {
		if err := os.WriteFile(filepath.Join(dir, name), fixture(t, "run/"+name), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	report := exec.Command("cachedrill", "report", dir)
	if text, _ := report.CombinedOutput(); report.ProcessState.ExitCode() != 1 {
		t.Fatalf("got %v, want exit code 1:\n%s", report.ProcessState, text)
	}
	summary, err := os.ReadFile(filepath.Join(dir, "summary.json"))
	if err != nil {
		t.Fatal(err)
	}
	wantAllOf(t, fixture(t, "run/summary.json"), summary)
}

func TestAJournalOfFormat1OpensWhole(t *testing.T) {
	format1Environment(t)
	pending, err := journal.Peek(format1 + "/killed")
	if err != nil {
		t.Fatal(err)
	}
	// Five lines tell of what was put back, and the last was cut short.
	lines := bytes.Split(bytes.TrimSpace(fixture(t, "killed/undo.jsonl")), []byte("\n"))
	var left []string
	for _, line := range lines[5 : len(lines)-1] {
		left = append(left, gjson.GetBytes(line, "@values.0").Raw)
	}
	var got []json.RawMessage
	for _, fault := range pending.Faults {
		got = append(got, asJSON(t, fault))
		if fault.Undo.ByHand() == "" {
			t.Errorf("the undo of %s is no longer known", fault.Step)
		}
	}
	for _, key := range pending.Keys {
		got = append(got, asJSON(t, key))
	}
	wantAllOf(t, []byte("["+strings.Join(left, ",")+"]"), asJSON(t, got))
	if _, err := profile.ParseConnections(".", pending.Header.Reach, pending, profile.Options{}); err != nil {
		t.Errorf("the way back to the system is lost: %v", err)
	}
}

func fixture(t *testing.T, name string) []byte {
	text, err := os.ReadFile(filepath.Join(format1, name))
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func asJSON[T any](t *testing.T, value T) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// wantAllOf allows an object new fields, and sentences new words.
func wantAllOf(t *testing.T, old, now []byte) {
	sentences := []string{"reason", "evidence", "cause", "warnings", "doubts", "source", "target"}
	var compare func(path string, old, now gjson.Result)
	compare = func(path string, old, now gjson.Result) {
		switch {
		case old.IsObject():
			for key, value := range old.Map() {
				if field := now.Map()[key]; !slices.Contains(sentences, key) || !field.Exists() {
					compare(path+"."+key, value, field)
				}
			}
		case old.IsArray() && now.IsArray() && len(old.Array()) == len(now.Array()):
			for i, item := range old.Array() {
				compare(path+"[]", item, now.Array()[i])
			}
		case old.Type != now.Type || old.String() != now.String():
			t.Errorf("%s was %s, and is now %s", path, old.Raw, now.Raw)
		}
	}
	if !gjson.ValidBytes(old) {
		t.Fatalf("the fixture is not JSON; now there is:\n%s", now)
	}
	compare("", gjson.ParseBytes(old), gjson.ParseBytes(now))
}
