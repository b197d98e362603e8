// Package journal keeps on disk what would undo a run's faults and writes.
package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
)

// Format is the version of the journal's file format.
const Format = 2

// File is the journal's name in a run's folder.
const File = "undo.jsonl"

// Mode lets only its owner read a journal, since it holds the system's own data.
const Mode = 0o600

// ErrInUse means that another process holds the journal.
var ErrInUse = errors.New("the run, or its watchdog, is still going")

// Header says how to reach the system again.
type Header struct {
	Format int `json:"format"`
	// Reach is the profile's target, cache and database blocks, without secrets.
	Reach string `json:"reach"`
	// Dir is the profile's folder, where its commands run.
	Dir string `json:"dir"`
	// Columns names the key file's columns.
	Columns []string `json:"columns,omitempty"`
	// Target is a digest of the target's host and port, which Reach may leave to an environment variable.
	Target string `json:"target,omitempty"`
}

// Fault is a chaos step that may be in force.
type Fault struct {
	Step string     `json:"step"`
	Undo fault.Undo `json:"undo"`
}

// record is one line of the file. Exactly one field is set.
type record struct {
	Header   *Header   `json:"header,omitempty"`
	Fault    *Fault    `json:"fault,omitempty"`
	Key      *Key      `json:"key,omitempty"`
	Note     *Note     `json:"note,omitempty"`
	Undone   string    `json:"undone,omitempty"`
	Restored *restored `json:"restored,omitempty"`
}

// Journal is an open journal, which no other process can open meanwhile. It is safe for concurrent use.
type Journal struct {
	file *os.File
	// catchUp is nil unless the journal has a mirror.
	catchUp func() error

	mu      sync.Mutex
	written int64
	err     error
	// unwritten has the records of finished undos that a full disk refused. Close writes them again.
	unwritten []record

	syncMu sync.Mutex
	synced int64
}

// Create begins the journal of the run in dir.
func Create(dir string, header Header) (*Journal, error) {
	file, err := os.OpenFile(filepath.Join(dir, File), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, Mode)
	if err != nil {
		return nil, err
	}
	j := &Journal{file: file}
	header.Format = Format
	if err := errors.Join(Hold(file), j.save(record{Header: &header})); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	// The file's name must survive a crash too. Not every system can sync a folder.
	if folder, err := os.Open(dir); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
	return j, nil
}

// Hold locks one of a run's files until it is closed, or the process ends.
func Hold(file *os.File) error {
	// Another process may have the lock for a moment, in Peek or Held.
	err := lock(file)
	for attempt := 0; err != nil && attempt < 100; attempt++ {
		time.Sleep(10 * time.Millisecond)
		err = lock(file)
	}
	return err
}

// Held reports whether a living process holds the file.
func Held(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return lockShared(file) != nil
}

// Pending implements fault.Journal.
func (j *Journal) Pending(step string, undo fault.Undo) error {
	return j.save(record{Fault: &Fault{step, undo}})
}

// Done implements fault.Journal. If the note is lost, the undo is only repeated.
func (j *Journal) Done(step string) { _ = j.save(record{Undone: step}) }

// Close lets other processes open the journal.
func (j *Journal) Close() error {
	j.mu.Lock()
	unwritten := j.unwritten
	j.mu.Unlock()
	var err error
	for i := 0; i < len(unwritten) && err == nil; i++ {
		_, err = j.append(unwritten[i])
	}
	return errors.Join(err, j.file.Sync(), j.file.Close())
}

// append takes back the half line that a full disk leaves. If it cannot, it refuses to go on.
func (j *Journal) append(next record) (number int64, err error) {
	line, err := json.Marshal(next)
	if err != nil {
		return 0, err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.err != nil {
		return j.written, j.err
	}
	part, err := j.file.Write(append(line, '\n'))
	j.written++
	if err == nil {
		return j.written, nil
	}
	if info, unknown := j.file.Stat(); unknown != nil || j.file.Truncate(info.Size()-int64(part)) != nil {
		j.err = err
	}
	if next.Undone != "" || next.Restored != nil {
		j.unwritten = append(j.unwritten, next)
	}
	return j.written, err
}

// save appends and syncs. One sync serves all the records that were waiting for it.
func (j *Journal) save(records ...record) error {
	var number int64
	var err error
	for i := 0; i < len(records) && err == nil; i++ {
		number, err = j.append(records[i])
	}
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	if err == nil && j.synced < number {
		j.mu.Lock()
		covered := j.written
		j.mu.Unlock()
		err = j.file.Sync()
		if err == nil && j.catchUp != nil {
			err = j.catchUp()
		}
		if err == nil {
			j.synced = covered
		}
	}
	if err != nil {
		return fmt.Errorf("the undo journal cannot be written: %w", err)
	}
	return nil
}

// Mirror has every later record wait for catchUp, which copies the file so far to another
// machine. A record that could not be copied counts as not saved. Call it before the journal is shared.
func (j *Journal) Mirror(catchUp func() error) { j.catchUp = catchUp }
