package saved

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// limitFiles has writes fail past a size, as on a full disk. It acts on the whole process.
func limitFiles(t *testing.T, size int64) (lift func()) {
	t.Helper()
	var before syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(size), Max: before.Max}))
	return func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before)) }
}

func TestAFullDiskLeavesTheOldReport(t *testing.T) {
	path := filepath.Join(t.TempDir(), SummaryFile)
	must(t, Replace(path, []byte("old")))
	lift := limitFiles(t, 10)
	err := Replace(path, make([]byte, 100))
	lift()
	text, _ := os.ReadFile(path)
	if files, _ := os.ReadDir(filepath.Dir(path)); !errors.Is(err, syscall.EFBIG) || string(text) != "old" || len(files) != 1 {
		t.Errorf("got %v, %q and %v", err, text, files)
	}
}

func TestTheReserveLetsARecordingEnd(t *testing.T) {
	folder, err := Create(t.TempDir(), "", time.Time{})
	must(t, err)
	defer folder.Discard()
	var lift func()
	stops := 0
	reserve, err := folder.Reserve(func() { stops++; lift() })
	must(t, err)
	lift = limitFiles(t, 10)
	want := []byte("a line that does not fit\n")
	n, err := reserve.Write(want)
	lift()
	text, _ := os.ReadFile(folder.Recording.Name())
	if files, _ := os.ReadDir(folder.Path); err != nil || n != len(want) || stops != 1 || !bytes.Equal(text, want) || len(files) != 1 {
		t.Errorf("wrote %d with %v and %d stops; the file has %q, the folder %v", n, err, stops, text, files)
	}
}

func TestAJournalCatchesUpOnceThereIsRoom(t *testing.T) {
	dir := t.TempDir()
	j, err := journal.Create(dir, journal.Header{})
	must(t, err)
	must(t, j.Pending("first", fault.FillerUndo(control.Filler{})))
	info, err := os.Stat(filepath.Join(dir, journal.File))
	must(t, err)
	lift := limitFiles(t, info.Size()+5)
	refusal := j.Pending("second", fault.FillerUndo(control.Filler{}))
	j.Done("first")
	lift()
	must(t, j.Close())
	pending, err := journal.Peek(dir)
	if err != nil || refusal == nil || !pending.Empty() {
		t.Errorf("the second fault got %v; left are %+v, %v", refusal, pending, err)
	}
}

func TestATightDiskIsRefused(t *testing.T) {
	folder, err := Create(t.TempDir(), "", time.Time{})
	must(t, err)
	defer folder.Discard()
	lift := limitFiles(t, reserveSize-1)
	_, err = folder.Reserve(nil)
	lift()
	if files, _ := os.ReadDir(folder.Path); !errors.Is(err, syscall.EFBIG) || len(files) != 1 {
		t.Errorf("got %v and %v", err, files)
	}
}

func TestALinkToNowhereIsRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Symlink("gone", defaultParent))
	if _, err := Create("", "name", time.Time{}); err == nil {
		t.Error("a folder was claimed")
	}
}
