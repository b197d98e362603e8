// Package examples_test checks the profiles that scripts/field runs, without starting their servers.
package examples_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/cachedrill/cachedrill/internal/profile"
)

const (
	maxLines = 40
	// maxWidth keeps a profile from meeting maxLines by putting everything on one.
	maxWidth = 130
)

func TestProfilesAreShortAndRunNoCommand(t *testing.T) {
	t.Setenv("DRILL_PASSWORD", "a-secret")
	stacks, _ := filepath.Glob("*/stack.sh")
	if len(stacks) == 0 {
		t.Fatal("found no stack")
	}
	for _, stack := range stacks {
		files, _ := filepath.Glob(filepath.Join(filepath.Dir(stack), "*.yaml"))
		profiles := 0
		for _, file := range files {
			// A file without a duration is only there to be included.
			if bytes.Contains(read(t, file), []byte("\nduration:")) {
				profiles++
				t.Run(file, func(t *testing.T) { checkProfile(t, file, string(read(t, stack))) })
			}
		}
		if profiles == 0 {
			t.Errorf("%s has no profile", stack)
		}
	}
}

func checkProfile(t *testing.T, file, stack string) {
	p, err := profile.Load(file, profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if commands := p.Commands(); len(commands) > 0 {
		t.Errorf("it runs commands: %v", commands)
	}
	lines := linesWithIncludes(t, file)
	if len(lines) > maxLines {
		t.Errorf("it has %d lines with what it includes, and may have %d", len(lines), maxLines)
	}
	for _, line := range lines {
		if len(line) > maxWidth {
			t.Errorf("this line is over %d wide: %s", maxWidth, line)
		}
	}
	name := strings.TrimSuffix(filepath.Base(file), ".yaml")
	switch name {
	case "explore":
		checkGivesNoHint(t, p, stack)
	case "capacity":
		if !strings.Contains(stack, "\nSTACK_RUNS_OUT=") {
			t.Error("stack.sh does not say what must run out")
		}
	default:
		if !strings.Contains(stack, "\tdrill "+name+" ") {
			t.Error("stack.sh does not run it")
		}
	}
}

// checkGivesNoHint keeps a profile for explore from scheduling the failure that it is meant to find.
func checkGivesNoHint(t *testing.T, p *profile.Profile, stack string) {
	if !strings.Contains(stack, "\nSTACK_FINDS=") {
		t.Error("stack.sh does not say what it must find")
	}
	if len(p.Chaos) > 0 {
		t.Error("it schedules a fault")
	}
}

func linesWithIncludes(t *testing.T, file string) []string {
	text := read(t, file)
	lines := strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	var top struct{ Include string }
	if err := yaml.Unmarshal(text, &top); err != nil {
		t.Fatal(err)
	}
	if top.Include == "" {
		return lines
	}
	return append(lines, linesWithIncludes(t, filepath.Join(filepath.Dir(file), top.Include))...)
}

func read(t *testing.T, file string) []byte {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return text
}
