//go:build unix

package inputfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

var small = Kind{"A test file", 1 << 10, true, "trim it"}

// pipeOf returns a named pipe that gives so many bytes. With none it has no writer.
func pipeOf(t *testing.T, size int) string {
	path := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	if size > 0 {
		go os.WriteFile(path, make([]byte, size), 0o600) //nolint:errcheck // the reader may stop early
	}
	return path
}

func fileOf(t *testing.T, size int) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, make([]byte, size), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestWhatIsWithinTheLimitIsReadWhole(t *testing.T) {
	for path, want := range map[string]int{fileOf(t, 1024): 1024, pipeOf(t, 1024): 1024, os.DevNull: 0} {
		if text, _, err := small.Read(path); err != nil || len(text) != want {
			t.Errorf("%s gave %d bytes: %v", path, len(text), err)
		}
	}
}

func TestTextIsReadAsWindowsSavesIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	for _, saved := range []string{"aé", "\ufeffaé", "\xff\xfea\x00\xe9\x00"} {
		err := os.WriteFile(path, []byte(saved), 0o600)
		if err != nil {
			t.Fatal(err)
		}
		text, _, err := small.Read(path)
		if err != nil || string(text) != "aé" {
			t.Errorf("%q gave %q: %v", saved, text, err)
		}
	}
}

func TestWhatWouldHangOrFillMemoryIsRefused(t *testing.T) {
	for path, want := range map[string]string{
		fileOf(t, 1025): "is over 1 KiB; trim it", pipeOf(t, 1025): "is over 1 KiB; trim it", pipeOf(t, 0): "nothing writes to",
		"/dev/zero": "is a device", t.TempDir(): "is a folder",
	} {
		if _, _, err := small.Read(path); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: want %q, got %v", path, want, err)
		}
	}
	if _, err := small.Check(filepath.Join(t.TempDir(), "none")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
}

func TestTheDocsStateEveryLimit(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reference/profiles.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range []Kind{Profile, Certificate, Settings, Token, Keys, ReplayedLog, FittedLog} {
		_, rest, _ := strings.Cut(strings.ReplaceAll(string(page), "`", ""), "\n| "+kind.Name)
		row, _, _ := strings.Cut(rest, "\n")
		if !strings.Contains(row, "| "+kind.LimitText()) || strings.Contains(row, "| Yes") != kind.MayBePipe {
			t.Errorf("the row for %+v is %q", kind, row)
		}
	}
}
