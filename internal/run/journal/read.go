package journal

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/cachedrill/cachedrill/results"
)

// Pending is what a journal has not seen undone.
type Pending struct {
	Header Header
	// Faults are in the order of injection.
	Faults []Fault
	Keys   []Key
	// Undone names the steps that it has seen undone.
	Undone []string
	// Restored counts the keys that were put back, and ByOthers names those that keep someone else's value.
	Restored int
	ByOthers []string

	// hasForgettable is set if a key's lines in the file may be needed no longer.
	hasForgettable bool
}

// Empty reports whether there is nothing to undo.
func (p *Pending) Empty() bool { return len(p.Faults)+len(p.Keys) == 0 }

// Unrestored lists the keys for a report, all for one reason.
func (p *Pending) Unrestored(problem string) (left []results.Unrestored) {
	for _, key := range p.Keys {
		left = append(left, key.Unrestored(problem))
	}
	return left
}

// Columns names the key file's columns.
func (p *Pending) Columns() []string { return p.Header.Columns }

// AppendColumn appends a cell of Keys[rank-1], as a catalog does for the key of that rank.
func (p *Pending) AppendColumn(dst []byte, rank int64, column int) []byte {
	return append(dst, p.Keys[rank-1].Cells[column]...)
}

// Open takes over the journal of the run in dir.
func Open(dir string) (*Journal, *Pending, error) {
	file, err := os.OpenFile(filepath.Join(dir, File), os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return nil, nil, err
	}
	pending, err := readLocked(file)
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("%s: %w", file.Name(), err), file.Close())
	}
	return &Journal{file: file}, pending, nil
}

func readLocked(file *os.File) (*Pending, error) {
	if err := lock(file); err != nil {
		return nil, err
	}
	pending, whole, err := parse(file)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && whole < info.Size() {
		err = file.Truncate(whole)
	}
	return pending, err
}

// wholeLines drops a last line that is cut short. It was never synced, so the change that it announces was never made.
// The file is never held whole, since its replies can add up to gigabytes.
func wholeLines(file io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(file)
	lines.Buffer(make([]byte, 64<<10), math.MaxInt)
	lines.Split(func(data []byte, _ bool) (advance int, line []byte, err error) {
		end := bytes.IndexByte(data, '\n') + 1
		if end == 0 {
			return 0, nil, nil
		}
		return end, data[:end], nil
	})
	return lines
}

// parse also returns the length of the whole lines.
func parse(file io.Reader) (_ *Pending, length int64, _ error) {
	var p Pending
	// keys is nil where a key has been restored.
	var keys []*Key
	// places indexes keys, and closed has the last record of each key that needs nothing more.
	places, closed := map[KeyID]int{}, map[KeyID]*restored{}
	lines := wholeLines(file)
	for number := 1; lines.Scan(); number++ {
		line := lines.Bytes()
		here := place{length, int64(len(line))}
		length += here.size
		var next record
		// An undo of a kind that this version does not know must not pass for done.
		decoder := json.NewDecoder(bytes.NewReader(line))
		decoder.DisallowUnknownFields()
		switch err := decoder.Decode(&next); {
		case next.Header != nil && next.Header.Format > Format:
			return nil, 0, fmt.Errorf("it has format %d and this cachedrill reads up to %d; upgrade cachedrill", next.Header.Format, Format)
		case err != nil:
			return nil, 0, fmt.Errorf("line %d: %w; use the cachedrill that made the run, or undo by hand what the file lists", number, err)
		case next.kinds() != 1, len(bytes.TrimSpace(line[decoder.InputOffset():])) > 0:
			return nil, 0, fmt.Errorf("line %d is not one record; mend it, or undo by hand what the file lists", number)
		case (next.Header != nil) != (number == 1), next.Key != nil && len(next.Key.Cells) != len(p.Header.Columns):
			return nil, 0, fmt.Errorf("line %d does not belong in this journal; undo by hand what the file lists", number)
		case next.Header != nil:
			p.Header = *next.Header
		case next.Fault != nil:
			p.Faults = append(p.Faults, *next.Fault)
		case next.Key != nil:
			if next.Key.Reply != "" {
				next.Key.Reply, next.Key.replyIn = "", here
			}
			at, listed := places[next.Key.KeyID]
			if !listed {
				at, keys = len(keys), append(keys, nil)
			}
			if keys[at] != nil {
				next.Key.Notes = keys[at].Notes
			}
			keys[at], places[next.Key.KeyID] = next.Key, at
			delete(closed, next.Key.KeyID)
		case next.Note != nil:
			if at, listed := places[next.Note.KeyID]; listed && keys[at] != nil {
				keys[at].Notes = append(keys[at].Notes, *next.Note)
			} else {
				p.hasForgettable = true
			}
		case next.Restored != nil:
			closed[next.Restored.KeyID] = next.Restored
			if at, listed := places[next.Restored.KeyID]; listed {
				keys[at], p.hasForgettable = nil, true
			}
		default:
			p.Undone = append(p.Undone, next.Undone)
			p.Faults = slices.DeleteFunc(p.Faults, func(f Fault) bool { return f.Step == next.Undone })
		}
	}
	if err := lines.Err(); err != nil {
		return nil, 0, err
	}
	keys = slices.DeleteFunc(keys, func(k *Key) bool { return k == nil })
	p.Keys = slices.Grow(p.Keys, len(keys))
	for _, key := range keys {
		p.Keys = append(p.Keys, *key)
	}
	p.count(closed)
	return &p, length, nil
}

// count takes a key once, however many routes restore it.
func (p *Pending) count(closed map[KeyID]*restored) {
	byOthers := map[string]bool{}
	for id, key := range closed {
		byOthers[id.ID] = byOthers[id.ID] || key.ByOthers
	}
	for _, key := range p.Keys {
		delete(byOthers, key.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(byOthers)) {
		if byOthers[id] {
			p.ByOthers = append(p.ByOthers, id)
		} else {
			p.Restored++
		}
	}
}

// kinds counts the fields that are set. Of two, one would be passed over, and never undone.
func (r record) kinds() (n int) {
	for _, set := range []bool{r.Header != nil, r.Fault != nil, r.Key != nil, r.Note != nil, r.Undone != "", r.Restored != nil} {
		if set {
			n++
		}
	}
	return n
}

// ReadsDatabase reports whether a pending key is read back from the database.
func (p *Pending) ReadsDatabase() bool {
	return slices.ContainsFunc(p.Keys, func(key Key) bool { return key.FromDatabase })
}

// Peek reads the journal of the run in dir, and changes nothing. Like Open, it gives ErrInUse while the journal has an owner.
func Peek(dir string) (*Pending, error) {
	file, err := os.Open(filepath.Join(dir, File))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := lockShared(file); err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	pending, _, err := parse(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return pending, nil
}

// Forget drops from the journal in dir the originals of the keys that have been restored.
// They are the user's data, and a run's folder is often kept for a long time.
func Forget(dir string) error {
	j, pending, err := Open(dir)
	if err != nil {
		return err
	}
	defer j.Close()
	if !pending.hasForgettable {
		return nil
	}
	needed := map[KeyID]bool{}
	for _, key := range pending.Keys {
		needed[key.KeyID] = true
	}
	// A crash must leave one whole journal or the other.
	draft, err := os.CreateTemp(dir, File+".*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	lines, kept := wholeLines(io.NewSectionReader(j.file, 0, math.MaxInt64)), bufio.NewWriter(draft)
	for lines.Scan() {
		var next struct{ Key, Note *KeyID }
		_ = json.Unmarshal(lines.Bytes(), &next) // Open has read every line
		if id := cmp.Or(next.Key, next.Note); id == nil || needed[*id] {
			_, _ = kept.Write(lines.Bytes()) // Flush has the error
		}
	}
	if err := errors.Join(lines.Err(), kept.Flush(), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), filepath.Join(dir, File))
}
