// Package saved keeps runs in folders.
package saved

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/report/html"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/results"
)

// The files of a run.
const (
	RecordingFile = "recording.jsonl"
	ProfileFile   = "profile.yaml"
	SummaryFile   = "summary.json"
	JUnitFile     = "junit.xml"
	HTMLFile      = "report.html"
	MarkdownFile  = "summary.md"
	// CommandFile is in a copy of a run, whose bounds may not be those of the command in its recording.
	CommandFile = "command.json"
)

// runFiles are all that a run may have in its folder.
var runFiles = []string{RecordingFile, journal.File, ProfileFile, SummaryFile, JUnitFile, HTMLFile, MarkdownFile, CommandFile, IncidentFile}

const defaultParent = "cachedrill-runs"

var unsafeInName = regexp.MustCompile(`[^\pL\pN_-]+`)

// Folder is the folder of a run that is being recorded.
type Folder struct {
	Path      string
	Recording *os.File
	// given is set if the user had made the folder.
	given bool
}

// Create claims a folder for a new run: path, or if that is empty a new one named
// after the profile and the time. It never touches another run's files.
func Create(path, profile string, now time.Time) (*Folder, error) {
	if path != "" {
		_, absent := os.Stat(path)
		folder, err := claim(path)
		if err == nil {
			folder.given = absent == nil
		}
		if errors.Is(err, fs.ErrExist) {
			return nil, fmt.Errorf("--out %s: %w; name a new or empty folder", path, err)
		}
		return folder, unwritable(path, err)
	}
	name := []rune(strings.Trim(unsafeInName.ReplaceAllString(profile, "-"), "-"))
	base := filepath.Join(defaultParent, string(name[:min(len(name), 50)])+now.Format("-20060102-150405"))
	for n, path := 2, base; ; n, path = n+1, fmt.Sprintf("%s-%d", base, n) {
		if folder, err := claim(path); !errors.Is(err, fs.ErrExist) {
			return folder, unwritable(path, err)
		}
	}
}

func unwritable(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the run cannot be saved in %s: %w; name a writable folder with --out", path, err)
}

// claim tries again if a folder on the way was just removed, as a run that was refused does with its own.
func claim(path string) (folder *Folder, err error) {
	for range 5 {
		folder, err = claimOnce(path)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return folder, err
}

func claimOnce(path string) (*Folder, error) {
	if err := os.MkdirAll(path, 0o755); errors.Is(err, fs.ErrExist) {
		// No other name below it would do better.
		return nil, errors.New("a link on the way leads nowhere")
	} else if err != nil {
		return nil, err
	}
	for _, name := range runFiles {
		if _, err := os.Lstat(filepath.Join(path, name)); err == nil {
			return nil, fmt.Errorf("%s: %w", name, fs.ErrExist)
		}
	}
	// Exclusive, so that of two runs started at once only one gets the folder.
	file, err := os.OpenFile(filepath.Join(path, RecordingFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	return &Folder{Path: path, Recording: file}, err
}

// Discard removes the files of a run that never began, and the folder if it was made for the run and is empty.
func (f *Folder) Discard() {
	_ = f.Recording.Close()
	for _, name := range []string{RecordingFile, ProfileFile, CommandFile, journal.File} {
		_ = os.Remove(filepath.Join(f.Path, name))
	}
	if f.given {
		return
	}
	_ = os.Remove(f.Path)
	if filepath.Dir(f.Path) == defaultParent {
		_ = os.Remove(defaultParent)
	}
}

// WriteProfile saves the resolved profile.
func (f *Folder) WriteProfile(text []byte) error {
	return unwritable(f.Path, os.WriteFile(filepath.Join(f.Path, ProfileFile), text, 0o644))
}

// ReadRecording reads the whole recording of the run in dir into memory.
func ReadRecording(dir string) (*results.Recording, error) { return openRecording(dir, results.Read) }

// StreamRecording is ReadRecording for a run of any length. See results.Stream.
func StreamRecording(dir string) (*results.Recording, error) {
	return openRecording(dir, results.Stream)
}

func openRecording(dir string, read func(io.Reader) (*results.Recording, error)) (*results.Recording, error) {
	file, err := os.Open(filepath.Join(dir, RecordingFile))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	recording, err := read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return recording, nil
}

// Write renders a run's reports into its folder.
func Write(v *report.View) error {
	page := func(w io.Writer) error { return html.Report(w, v) }
	trials := filepath.Dir(v.Dir)
	if filepath.Base(trials) == TrialsDir && isSearch(filepath.Dir(trials)) {
		page = func(w io.Writer) error { return html.TrialReport(w, v, "../../"+HTMLFile) }
	}
	return errors.Join(Render(v.Dir, SummaryFile, v.Summary), Render(v.Dir, JUnitFile, v.JUnit), Render(v.Dir, HTMLFile, page), Render(v.Dir, MarkdownFile, v.Markdown),
		writeIncident(v.Dir, v.Recording.Plan.Incident), v.Recording.CellList().Err())
}

// Render replaces a file in dir with what write writes, unless that fails.
func Render(dir, name string, write func(io.Writer) error) error {
	var text bytes.Buffer
	if err := write(&text); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return Replace(filepath.Join(dir, name), text.Bytes())
}

// reserveSize is space for the end of a recording and of a journal, and for the reports.
const reserveSize = 2 << 20

// Reserve writes a recording, and holds disk space back for the moment when the disk fills.
type Reserve struct {
	recording   io.Writer
	placeholder io.Closer
	full        func()
}

// Reserve sets space aside, or refuses a disk too full to save a run on. When a write to the
// recording fails, the space is given up, full is called to stop the run, and the write goes on.
func (f *Folder) Reserve(full func()) (*Reserve, error) {
	r := &Reserve{recording: f.Recording, full: full}
	file, err := os.CreateTemp(f.Path, ".reserve-")
	if err == nil {
		// Without a name it ends with the process. Not every system can remove an open file.
		if os.Remove(file.Name()) != nil {
			_, _ = file.Close(), os.Remove(file.Name())
			return r, nil
		}
		r.placeholder = file
		// A file system that compresses would keep no space for zeros.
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
	if err == nil || r.placeholder == nil {
		return written, err
	}
	r.Release()
	r.full()
	rest, err := r.recording.Write(text[written:])
	return written + rest, err
}

// Release gives the space up.
func (r *Reserve) Release() {
	if r.placeholder != nil {
		_ = r.placeholder.Close() // it holds nothing
		r.placeholder = nil
	}
}

// Replace writes a file so that a full disk, a kill or a second writer leaves the old
// content or the new, never a part. What is no plain file, such as a pipe or a link, is written through.
func Replace(path string, content []byte) error { return ReplaceFrom(path, bytes.NewReader(content)) }

// ReplaceFrom is Replace for content of any size.
func ReplaceFrom(path string, content io.Reader) error {
	mode := fs.FileMode(0o644)
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return writeThrough(path, content, mode)
	} else if err == nil {
		mode = info.Mode().Perm()
	}
	draft, err := os.OpenFile(filepath.Join(filepath.Dir(path), ".draft-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err == nil {
		defer os.Remove(draft.Name())
		_, err = io.Copy(draft, content)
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

func writeThrough(path string, content io.Reader, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return cmp.Or(err, file.Close())
}
