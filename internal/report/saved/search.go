package saved

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// A search is a command that makes many runs. Its folder has one of these files, and a folder in TrialsDir for each run.
const (
	CapacityFile = "capacity.json"
	ExploreFile  = "explore.json"
	TrialsDir    = "trials"
)

var searchFiles = []string{CapacityFile, ExploreFile}

// CreateSearch claims a folder as a run would: path, or a new one if that is empty. It must not yet hold any of the search's own files.
func CreateSearch(path, name string, now time.Time, ownFiles ...string) (dir string, err error) {
	// The claim keeps runs and other searches out until the trials' folder does.
	claim, err := Create(path, name, now)
	if err != nil {
		return "", err
	}
	defer func() {
		_ = claim.Recording.Close()
		_ = os.Remove(claim.Recording.Name())
	}()
	for _, file := range slices.Concat(searchFiles, ownFiles, []string{TrialsDir}) {
		switch _, err := os.Lstat(filepath.Join(claim.Path, file)); {
		case errors.Is(err, fs.ErrNotExist):
		case path == "":
			return CreateSearch(path, name, now, ownFiles...)
		default:
			return "", fmt.Errorf("--out %s: %s: %w; name a new or empty folder", path, file, fs.ErrExist)
		}
	}
	return claim.Path, os.Mkdir(filepath.Join(claim.Path, TrialsDir), 0o755)
}

func isSearch(dir string) bool {
	return slices.ContainsFunc(searchFiles, func(file string) bool {
		_, err := os.Stat(filepath.Join(dir, file))
		return err == nil
	})
}

// Trials lists the folders of a search's trials. It is empty for any other folder.
func Trials(dir string) (dirs []string) {
	if !isSearch(dir) {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Join(dir, TrialsDir)) // whatever could be read
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, filepath.Join(dir, TrialsDir, entry.Name()))
		}
	}
	return dirs
}

// DiscardSearch removes the files of a search that made no trial, and the folder if nothing else is in it.
func DiscardSearch(dir string, ownFiles ...string) {
	for _, file := range slices.Concat(searchFiles, ownFiles, []string{HTMLFile, TrialsDir}) {
		_ = os.Remove(filepath.Join(dir, file))
	}
	(&Folder{Path: dir}).Discard()
}
