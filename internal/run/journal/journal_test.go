package journal

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestOnlyWhatWasNotUndoneIsPending(t *testing.T) {
	dir := t.TempDir()
	j, err := Create(dir, Header{Columns: []string{"region"}})
	must(t, err)
	undo := fault.FillerUndo(control.Filler{Mark: "m1", MaxTTL: time.Second})
	must(t, j.Pending("first", undo), j.Pending("second", undo),
		j.Changing([]Key{{KeyID: KeyID{"k1", "price"}, Original: "49", Cells: []string{"eu"}}, {KeyID: KeyID{"k2", "price"}, Original: "59", Absent: true, Cells: []string{"us"}}}))
	j.Done("first")
	j.Restored(KeyID{"k1", "price"}, false)
	if _, _, err := Open(dir); !errors.Is(err, ErrInUse) {
		t.Errorf("opened while in use: %v", err)
	}
	_, err = j.file.WriteString(`{"fault":{"step":"cut sh`)
	must(t, err, j.Close())

	j, pending, err := Open(dir)
	must(t, err)
	if len(pending.Faults) != 1 || pending.Faults[0].Undo != undo ||
		len(pending.Keys) != 1 || string(pending.AppendColumn(nil, 1, 0)) != "us" {
		t.Fatalf("got %+v", pending)
	}
	j.Done("second")
	j.Restored(pending.Keys[0].KeyID, false)
	must(t, j.Close())

	j, pending, err = Open(dir)
	must(t, err, j.Close())
	if !pending.Empty() {
		t.Errorf("got %+v", pending)
	}
}

func TestAJournalThatIsNotUnderstoodIsRefused(t *testing.T) {
	const header = `{"header":{"format":1}}` + "\n"
	for text, want := range map[string]string{
		`{"header":{"format":3,"new":1}}` + "\n":                         "upgrade cachedrill",
		header + `{"fault":{"step":"x","undo":{"unheard_of":1}}}` + "\n": "line 2",
		`{"undone":"x"}` + "\n":                                          "line 1 does not belong",
		header + `{"key":{"id":"k1","cells":["extra"]}}` + "\n":          "line 2 does not belong",
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, File), []byte(text), 0o600))
		if _, _, err := Open(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAReplyStaysOnDiskUntilItIsNeededAndGoesWithItsKey(t *testing.T) {
	dir, page := t.TempDir(), strings.Repeat("<p>€\n", 20_000)
	j, err := Create(dir, Header{})
	must(t, err)
	must(t, j.Changing([]Key{{KeyID: KeyID{"k1", "price"}, Reply: "gone"}, {KeyID: KeyID{"k2", "price"}, Reply: page}, {KeyID: KeyID{"k3", "price"}}}))
	j.Restored(KeyID{"k1", "price"}, false)
	must(t, j.Close(), Forget(dir))

	j, pending, err := Open(dir)
	must(t, err)
	if len(pending.Keys) != 2 || pending.Keys[0].Reply != "" || j.ReplyOf(pending.Keys[1]) != nil || pending.Restored != 1 {
		t.Fatalf("got %+v", pending)
	}
	reply, err := j.ReplyOf(pending.Keys[0]).Read()
	must(t, err, j.Close())
	text, err := os.ReadFile(filepath.Join(dir, File))
	if err != nil || string(reply) != page || strings.Contains(string(text), "gone") {
		t.Errorf("got a reply of %d bytes, a journal of %d, and %v", len(reply), len(text), err)
	}
}
