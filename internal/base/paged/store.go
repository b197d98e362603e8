// Package paged holds lists that grow with the length of a run, in memory that does not.
//
// A List is packed into pages, which a Store moves to a temporary file. A List can also
// wrap a plain slice, so that one reader serves both.
package paged

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"
)

const (
	// maxHeld is how many bytes a Store keeps in memory. A short run so needs no file.
	maxHeld = 1 << 20
	// cachedPages is enough for the few lists that a reader walks side by side.
	cachedPages = 16
)

// Store is a buffer of bytes that overflows into a temporary file, or stays in memory if none can be written.
// The file has no name, and goes with the Store or the process. The zero value is empty, and safe for concurrent use.
type Store struct {
	mu sync.Mutex
	// file has the first inFile bytes, and held the rest.
	file   *os.File
	inFile int64
	held   []byte
	noRoom bool
	// cache has the page that was last used first.
	cache [cachedPages]*page
	err   error
}

// Write appends text. It never fails.
func (s *Store) Write(text []byte) (int, error) {
	s.add(text)
	return len(text), nil
}

func (s *Store) add(text []byte) (offset int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.held)+len(text) > maxHeld && !s.noRoom {
		s.spill()
	}
	offset = s.inFile + int64(len(s.held))
	s.held = append(s.held, text...)
	return offset
}

func (s *Store) spill() {
	if s.file == nil {
		s.file = NamelessFile()
	}
	if s.file == nil {
		s.noRoom = true
		return
	}
	_, err := s.file.WriteAt(s.held, s.inFile)
	if err == nil {
		s.inFile, s.held = s.inFile+int64(len(s.held)), s.held[:0]
		return
	}
	// The disk is full, and the run's reports need the space more.
	all := make([]byte, s.inFile+int64(len(s.held)))
	_ = s.read(all, 0) // Err has it
	_ = s.file.Close() // nothing in it is needed any more
	s.file, s.inFile, s.held, s.noRoom = nil, 0, all, true
}

// NamelessFile is a temporary file that goes when it is closed. It is nil if there is no temporary folder to write to.
func NamelessFile() *os.File {
	flags := os.O_RDWR | os.O_CREATE | os.O_EXCL
	if runtime.GOOS == "windows" {
		const deleteOnClose = 0x04000000 // an open file cannot be removed there
		flags |= deleteOnClose
	}
	file, err := os.OpenFile(filepath.Join(os.TempDir(), "cachedrill-"+rand.Text()), flags, 0o600)
	if err != nil {
		return nil
	}
	_ = os.Remove(file.Name())
	return file
}

// read fills into with bytes that were written. It needs the lock.
func (s *Store) read(into []byte, offset int64) error {
	fromFile := min(max(s.inFile-offset, 0), int64(len(into)))
	if fromFile > 0 {
		_, err := s.file.ReadAt(into[:fromFile], offset)
		if err != nil {
			s.err = cmp.Or(s.err, fmt.Errorf("a temporary file could not be read back: %w", err))
			return s.err
		}
	}
	copy(into[fromFile:], s.held[max(offset-s.inFile, 0):])
	return nil
}

// Err is the first error in reading the file back. What was read since then is incomplete.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Reader reads all that was written so far.
func (s *Store) Reader() io.Reader {
	s.mu.Lock()
	defer s.mu.Unlock()
	return io.NewSectionReader(storeReader{s}, 0, s.inFile+int64(len(s.held)))
}

// storeReader relies on a SectionReader to keep it within what was written.
type storeReader struct{ store *Store }

func (r storeReader) ReadAt(into []byte, offset int64) (int, error) {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	err := cmp.Or(r.store.err, r.store.read(into, offset))
	if err != nil {
		return 0, err
	}
	return len(into), nil
}

// load returns a page, whose bytes are never reused.
func (s *Store) load(ref *pageRef) *page {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := 0
	for at < cachedPages-1 && (s.cache[at] == nil || s.cache[at].offset != ref.offset) {
		at++
	}
	p := s.cache[at]
	if p == nil || p.offset != ref.offset {
		p = &page{offset: ref.offset, text: make([]byte, ref.size), entries: make([]entry, ref.count)}
		if s.read(p.text, ref.offset) == nil && s.err == nil {
			p.findEntries()
		}
	}
	copy(s.cache[1:at+1], s.cache[:at])
	s.cache[0] = p
	return p
}
