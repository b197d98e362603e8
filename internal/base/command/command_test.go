package command

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func runner(t *testing.T) *Runner {
	return &Runner{Dir: t.TempDir(), Env: func(string) (string, error) { return "a b; $(c)", nil }}
}

func TestArgumentsStayWholeAndPathsStartFromTheFolder(t *testing.T) {
	r := runner(t)
	if err := os.WriteFile(filepath.Join(r.Dir, "show"), []byte("#!/bin/sh\nprintf '[%s]' \"$@\" \"$EXTRA\"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	out, err := r.Run(t.Context(), Line{"./show", "${env:X}", "*"}, time.Minute, "EXTRA=1")
	if string(out) != "[a b; $(c)][*][1]" || err != nil {
		t.Errorf("got %s, %v", out, err)
	}
}

func TestFailuresSayWhy(t *testing.T) {
	for want, line := range map[string]Line{
		"exit status 3: no such container": {"sh", "-c", "echo no such container >&2; exit 3"},
		"did not end within 1s":            {"sh", "-c", "sleep 60 & wait"},
		"make it executable":               {os.DevNull},
		"as in [docker, stop, cache]":      {"docker stop cache"},
		"cannot be found":                  {"no-such-program"},
	} {
		if _, err := runner(t).Run(t.Context(), line, time.Second); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestACommandWithAMaskIsNotRun(t *testing.T) {
	runner := Runner{Dir: t.TempDir()}
	_, err := runner.Run(t.Context(), Line{"touch", "ran", "a[secret]"}, time.Minute)
	if err == nil || !strings.Contains(err.Error(), "give it again") {
		t.Errorf("got %v", err)
	}
	if _, err := runner.Run(t.Context(), Line{"test", "!", "-e", "ran"}, time.Minute); err != nil {
		t.Errorf("it ran all the same: %v", err)
	}
}
