package saved

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// reserveSize is room for the end of a recording and of a journal, and for the reports.
const reserveSize = 2 << 20

// Reserve writes a recording, and holds room back for the moment when the disk fills.
type Reserve struct {
	recording io.Writer
	room      io.Closer
	full      func()
}

// Reserve sets room aside, or refuses a disk too full to save a run on. When a write to the
// recording fails, the room is given up, full is called to stop the run, and the write goes on.
func (f *Folder) Reserve(full func()) (*Reserve, error) {
	r := &Reserve{recording: f.Recording, full: full}
	file, err := os.CreateTemp(f.Path, ".reserve-")
	if err == nil {
		// Without a name it ends with the process. Not every system can remove an open file.
		if os.Remove(file.Name()) != nil {
			_, _ = file.Close(), os.Remove(file.Name())
			return r, nil
		}
		r.room = file
		// A file system that compresses would keep no room for zeros.
		_, err = io.CopyN(file, rand.Reader, reserveSize)
	}
	if err != nil {
		r.Release()
		return nil, fmt.Errorf("a run needs %d MB free in %s: %w; free some space, or use another --out", reserveSize>>20, f.Path, cmp.Or(errors.Unwrap(err), err))
	}
	return r, nil
}

func (r *Reserve) Write(text []byte) (int, error) {
	written, err := r.recording.Write(text)
	if err == nil || r.room == nil {
		return written, err
	}
	r.Release()
	r.full()
	rest, err := r.recording.Write(text[written:])
	return written + rest, err
}

// Release gives the room up.
func (r *Reserve) Release() {
	if r.room != nil {
		_ = r.room.Close() // it holds nothing
		r.room = nil
	}
}

// Replace writes a file so that a full disk, a kill or a second writer leaves the old
// content or the new, never a part. What is no plain file, such as a pipe or a link, is written through.
func Replace(path string, content []byte) error {
	mode := fs.FileMode(0o644)
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return os.WriteFile(path, content, mode)
	} else if err == nil {
		mode = info.Mode().Perm()
	}
	draft, err := os.OpenFile(filepath.Join(filepath.Dir(path), ".draft-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err == nil {
		defer os.Remove(draft.Name())
		_, err = draft.Write(content)
		err = cmp.Or(err, draft.Close())
		if err == nil {
			err = os.Rename(draft.Name(), path)
		}
	}
	if err != nil {
		// The draft's name would mean nothing to the user.
		return &fs.PathError{Op: "write", Path: path, Err: cmp.Or(errors.Unwrap(err), err)}
	}
	return nil
}
