package writes

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func TestRepliesAreKeptInAFileThatShowsNothingOrElseInMemory(t *testing.T) {
	reply := bytes.Repeat([]byte(`{"password": "hunter2"}`), 100)
	dir := t.TempDir()
	for folder, wantHeld := range map[string]int{dir: 0, filepath.Join(dir, "missing"): 2*len(reply) - 1} {
		t.Setenv("TMPDIR", folder)
		var store replyStore
		first, second := store.keep(reply), store.keep(reply[1:])
		for i, kept := range []keptBytes{first, second} {
			got, err := kept.Read()
			if err != nil || !bytes.Equal(got, reply[i:]) {
				t.Fatalf("in %s, got %q and %v", folder, got, err)
			}
		}
		files, err := os.ReadDir(dir)
		if err != nil || len(files) > 0 || store.held != int64(wantHeld) {
			t.Errorf("in %s, %d bytes are in memory, and there are %v: %v", folder, store.held, files, err)
		}
		if wantHeld > 0 {
			continue
		}
		onDisk := make([]byte, store.filed)
		_, err = store.file.ReadAt(onDisk, 0)
		if err != nil || bytes.Contains(onDisk, []byte("hunter2")) {
			t.Errorf("the file has %q: %v", onDisk, err)
		}
	}
}
