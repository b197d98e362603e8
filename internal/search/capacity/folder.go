package capacity

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cachedrill/cachedrill/internal/report/saved"
)

const (
	jsonFile  = "capacity.json"
	csvFile   = "capacity.csv"
	trialsDir = "trials"
)

// Dir is where the step's run is saved, from the search's folder and with forward slashes.
func (s Step) Dir() string {
	return fmt.Sprintf("%s/variant-%d-scale-%s-run-%d", trialsDir, s.Variant+1, scaleText(s.Scale), s.Repeat+1)
}

// Folder is the path at which a search is saved.
type Folder string

// CreateFolder claims a folder as a run would: path, or a new one if that is empty.
func CreateFolder(path, profile string, now time.Time) (Folder, error) {
	// The claim keeps runs and other searches out until capacity.json does.
	claim, err := saved.Create(path, profile+"-capacity", now)
	if err != nil {
		return "", err
	}
	defer func() {
		_ = claim.Recording.Close()
		_ = os.Remove(claim.Recording.Name())
	}()
	for _, name := range []string{jsonFile, csvFile, trialsDir} {
		switch _, err := os.Lstat(filepath.Join(claim.Path, name)); {
		case errors.Is(err, fs.ErrNotExist):
		case path == "":
			return CreateFolder(path, profile, now)
		default:
			return "", fmt.Errorf("--out %s: %s: %w; name a new or empty folder", path, name, fs.ErrExist)
		}
	}
	return Folder(claim.Path), os.Mkdir(filepath.Join(claim.Path, trialsDir), 0o755)
}

// Of is the folder of a step's run.
func (f Folder) Of(step Step) string { return filepath.Join(string(f), filepath.FromSlash(step.Dir())) }

// Runs lists the folders of a search's trials. It is empty for any other folder.
func (f Folder) Runs() (dirs []string) {
	if _, err := os.Stat(filepath.Join(string(f), jsonFile)); err != nil {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Join(string(f), trialsDir)) // whatever could be read
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(string(f), trialsDir, entry.Name()))
		}
	}
	return dirs
}

// Discard removes the files of a search that made no trial, and the folder if nothing else is in it.
func (f Folder) Discard() {
	for _, name := range []string{jsonFile, csvFile, saved.HTMLFile, trialsDir} {
		_ = os.Remove(filepath.Join(string(f), name))
	}
	(&saved.Folder{Path: string(f)}).Discard()
}

// Save replaces capacity.json, capacity.csv and report.html. A reader sees the old file or the new, never a part.
func (f Folder) Save(r *Report) error {
	if err := errors.Join(f.replace(jsonFile, r.writeJSON), f.replace(csvFile, r.writeCSV), f.replace(saved.HTMLFile, r.writeHTML)); err != nil {
		return fmt.Errorf("the search could not be saved: %w; free some space, or use another --out", err)
	}
	return nil
}

func (f Folder) replace(name string, write func(io.Writer) error) error {
	var text bytes.Buffer
	if err := write(&text); err != nil {
		return err
	}
	return saved.Replace(filepath.Join(string(f), name), text.Bytes())
}
