package engine

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/results"
)

func logLine(second int, path string, status int) string {
	return fmt.Sprintf(`192.0.2.1 - - [01/Mar/2025:10:00:%02d +0000] "GET %s HTTP/1.1" %d 12 "-" "curl"`+"\n", second, path, status)
}

// incidentLog has, in each of ten seconds, 200 reads of products, 20 of absent ones, a redirect and a stylesheet.
func incidentLog() string {
	var log strings.Builder
	for second := range 10 {
		for i := range 200 {
			log.WriteString(logLine(second, fmt.Sprintf("/products/p%d?token=hunter2", i%2*(i%20)), 200))
		}
		for i := range 20 {
			log.WriteString(logLine(second, fmt.Sprintf("/products/gone%d-%d", second, i), 404))
		}
		log.WriteString(logLine(second, "/products/old", 301) + logLine(second, "/site.css?token=hunter2", 200))
	}
	return log.String()
}

const replayedShop = `
duration: 10s
shop: {}
workloads:
  - {name: incident, type: replay, log: access.log}
assertions:
  - {metric: hit_ratio, workload: incident, min: 99%}
  - {metric: error_ratio, max: 0%}
`

func loadReplay(t *testing.T, log, text string, options profile.Options) (p *profile.Profile, path string, err error) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "access.log")
	overwrite(t, path, log)
	p, err = profile.Parse(filepath.Join(filepath.Dir(path), "p.yaml"), []byte(text), options)
	return p, path, err
}

func overwrite(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// simulateReplay calls between, if set, after the first pass over the log.
func simulateReplay(t *testing.T, log, text string, options profile.Options, between func(path string)) (*results.Recording, []assertions.Verdict, string) {
	t.Helper()
	p, path, err := loadReplay(t, log, text, options)
	if err != nil {
		t.Fatal(err)
	}
	if between != nil {
		between(path)
	}
	var file bytes.Buffer
	if err := simulateInto(p, &file); err != nil {
		t.Fatal(err)
	}
	saved := strings.ReplaceAll(file.String(), filepath.Dir(path), "")
	recording, err := results.Read(&file)
	if err != nil {
		t.Fatal(err)
	}
	return recording, verdictsOn(recording, p), saved
}

func dueBy(recording *results.Recording, workload int, before time.Duration) (due int64) {
	for _, cell := range recording.Cells {
		if cell.Workload == workload && cell.At < before {
			due += cell.Due
		}
	}
	return due
}

func TestAReplayKeepsAbsentKeysOutOfErrorsAndHits(t *testing.T) {
	recording, verdicts, saved := simulateReplay(t, incidentLog(), replayedShop, profile.Options{}, nil)
	if pages, absent := dueBy(recording, 0, time.Hour), dueBy(recording, 1, time.Hour); pages != 2000 || absent != 200 {
		t.Errorf("sent %d pages and %d absent keys", pages, absent)
	}
	if verdicts[0] != assertions.Pass || verdicts[1] != assertions.Pass {
		t.Errorf("got %v", verdicts)
	}
	if strings.Contains(saved, "hunter2") || !strings.Contains(saved, `"key":"p0"`) || !strings.Contains(saved, "leaves out 20 of") {
		t.Error("the recording must have the keys and what was left out, and no query")
	}
	if _, _, again := simulateReplay(t, incidentLog(), replayedShop, profile.Options{}, nil); again != saved {
		t.Error("a second simulation differs")
	}
}

func TestAReplayFollowsSpeedScaleAndStart(t *testing.T) {
	for _, c := range []struct {
		set         string
		scale       float64
		by          time.Duration
		early, all  float64
		wantWarning string
	}{
		{"speed=2", 1, 2 * time.Second, 800, 2000, "reaches the end of its log at 5s"},
		{"at=6s", 1, 7 * time.Second, 200, 800, "has time for only"},
		{"speed=1", 2.5, 4 * time.Second, 2000, 5000, ""},
		{"speed=1", 0.5, 4 * time.Second, 400, 1000, ""},
	} {
		options := profile.Options{Set: []string{"workloads.incident." + c.set}, Scale: c.scale}
		recording, _, saved := simulateReplay(t, incidentLog(), replayedShop, options, nil)
		early, all := float64(dueBy(recording, 0, c.by)), float64(dueBy(recording, 0, time.Hour))
		if math.Abs(early/c.early-1) > 0.1 || math.Abs(all/c.all-1) > 0.05 || !strings.Contains(saved, c.wantWarning) {
			t.Errorf("%+v: got %v and %v, %q", c, early, all, recording.Warnings)
		}
	}
}

func TestReplayedReadsShowAStaleWindow(t *testing.T) {
	const source = `
duration: 10s
shop: {}
workloads:
  - {name: incident, type: replay, log: access.log}
  - {name: change, type: write, top: 1, at: 2s}
chaos: [{name: lag, type: replica-lag, lag: 500ms, at: 1s, for: 3s}]
assertions: [{metric: stale_window, max: 1s}]
`
	recording, verdicts, _ := simulateReplay(t, incidentLog(), source, profile.Options{}, nil)
	if verdicts[0] != assertions.Fail || recording.Sightings[0].Count < 10 {
		t.Errorf("without a defence: %v after %+v", verdicts, recording.Sightings)
	}
	_, verdicts, _ = simulateReplay(t, incidentLog(), source, profile.Options{Set: []string{"shop.defences=[versioned-fill]"}}, nil)
	if verdicts[0] != assertions.Pass {
		t.Errorf("with the defence: %v", verdicts)
	}
}

func TestALogThatChangesCannotPass(t *testing.T) {
	log := incidentLog()
	for name, change := range map[string]func(string){
		"edited":    func(path string) { overwrite(t, path, strings.Replace(log, "gone9-3", "gone9-x", 1)) },
		"truncated": func(path string) { overwrite(t, path, log[:len(log)/10*7]) },
		"removed":   func(path string) { _ = os.Remove(path) },
	} {
		recording, verdicts, _ := simulateReplay(t, log, replayedShop, profile.Options{}, change)
		if !strings.Contains(recording.End.Stopped, "incident could not go on") || verdicts[1] != assertions.Inconclusive {
			t.Errorf("%s: got %v, %q", name, verdicts, recording.End.Stopped)
		}
	}
	recording, _, saved := simulateReplay(t, log, replayedShop, profile.Options{}, func(path string) { overwrite(t, path, log+logLine(30, "/products/p0", 200)) })
	if !strings.Contains(saved, "grew after") || dueBy(recording, 0, time.Hour) != 2000 {
		t.Errorf("grown: got %q", recording.Warnings)
	}
}

func TestAListOfKeysTakesARate(t *testing.T) {
	for _, pace := range []string{"rate: 100/s", "rate: max, connections: 2"} {
		source := strings.Replace(replayedShop, "access.log", "access.log, format: keys, "+pace, 1)
		recording, verdicts, _ := simulateReplay(t, strings.Repeat("a\nb\nc\n", 100), source, profile.Options{}, nil)
		if due := dueBy(recording, 0, time.Hour); due != 300 || verdicts[1] != assertions.Pass {
			t.Errorf("%s: sent %d, %v", pace, due, verdicts)
		}
	}
}

func TestAWrongReplaySaysWhy(t *testing.T) {
	for set, want := range map[string]string{
		"rate=5/s":            "rate: the log has its own timing",
		"speed=0":             "speed: 0 is out of range",
		"log=nowhere.log":     "nowhere.log",
		"pattern=/item/${id}": "pattern: none of the log's",
	} {
		_, _, err := loadReplay(t, incidentLog(), replayedShop, profile.Options{Set: []string{"workloads.incident." + set}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", set, err, want)
		}
	}
}

func verdictsOn(recording *results.Recording, p *profile.Profile) (verdicts []assertions.Verdict) {
	for _, result := range assertions.Judge(recording, p.Assertions).Results {
		verdicts = append(verdicts, result.Verdict)
	}
	return verdicts
}
