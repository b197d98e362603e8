package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
)

// Forget drops from the journal in dir the originals of the keys that have been restored.
// They are the user's data, and a run's folder is often kept for a long time.
func Forget(dir string) error {
	j, pending, err := Open(dir)
	if err != nil {
		return err
	}
	defer j.Close()
	path := filepath.Join(dir, File)
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	needed := map[KeyID]bool{}
	for _, key := range pending.Keys {
		needed[key.KeyID] = true
	}
	var kept []byte
	for line := range bytes.Lines(text) {
		var next struct{ Key, Note, Restored *KeyID }
		_ = json.Unmarshal(line, &next) // Open has read every line
		if next.Key != nil && !needed[*next.Key] || next.Note != nil && !needed[*next.Note] {
			continue
		}
		kept = append(kept, line...)
	}
	if len(kept) == len(text) {
		return nil
	}
	// A crash must leave one whole journal or the other.
	draft, err := os.CreateTemp(dir, File+".*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(kept)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
