package servers

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// foldersOffPath are patterns for the folders where package managers put servers.
var foldersOffPath = []string{
	"/usr/lib/postgresql/*/bin",
	"/usr/pgsql-*/bin",
	"/opt/homebrew/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/bin",
	"/usr/sbin",
	"/usr/local/opt/postgresql*/bin",
	"/home/linuxbrew/.linuxbrew/bin",
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
}

// Find lists every copy of a program: those on PATH, then others, newest first.
func Find(program string) []string {
	folders := filepath.SplitList(os.Getenv("PATH"))
	for _, pattern := range foldersOffPath {
		matches, _ := filepath.Glob(pattern) // fails only on a malformed pattern
		slices.SortFunc(matches, func(a, b string) int {
			if len(a) != len(b) {
				return len(b) - len(a)
			}
			return strings.Compare(b, a)
		})
		folders = append(folders, matches...)
	}
	var found []string
	for _, folder := range folders {
		// Like os/exec, never run what merely lies in the current folder.
		if path := filepath.Join(folder, program); filepath.IsAbs(folder) && executable(path) {
			found = append(found, path)
		}
	}
	return found
}

func executable(path string) bool {
	_, err := exec.LookPath(path)
	return err == nil
}

func findValkey() (string, error) {
	if found := append(Find("valkey-server"), Find("redis-server")...); len(found) > 0 {
		return found[0], nil
	}
	return "", errors.New("neither valkey-server nor redis-server is installed; " + installHint("valkey", "redis-server", "valkey-server"))
}

// postgresFolders lists the installations that have every program we need.
// Links are followed, because a folder on PATH may hold only some of them.
func postgresFolders() []string {
	var folders []string
	for _, path := range Find("postgres") {
		resolved, err := filepath.EvalSymlinks(path)
		if err != nil {
			continue
		}
		folder := filepath.Dir(resolved)
		complete := executable(filepath.Join(folder, "initdb")) && executable(filepath.Join(folder, "pg_basebackup"))
		if complete && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return folders
}

func postgresHint() string { return installHint("postgresql@17", "postgresql", "postgresql") }

func installHint(homebrew, debian, conda string) string {
	command := "sudo apt-get install " + debian
	if runtime.GOOS == "darwin" {
		command = "brew install " + homebrew
	}
	return fmt.Sprintf("install it with `%s` or `micromamba install -c conda-forge %s`", command, conda)
}

// unprivileged picks the user for PostgreSQL, which refuses to run as root.
func unprivileged() *account {
	if os.Geteuid() != 0 {
		return nil
	}
	const nobody = 65534
	if found, err := user.Lookup("nobody"); err == nil {
		uid, uidErr := strconv.Atoi(found.Uid)
		gid, gidErr := strconv.Atoi(found.Gid)
		if uidErr == nil && gidErr == nil {
			return &account{found.Username, uid, gid}
		}
	}
	return &account{"nobody", nobody, nobody}
}

// tempDir makes a private folder that the owner can reach, which root's own TMPDIR may not be.
func tempDir(prefix string, owner *account) (string, error) {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil {
		return "", err
	}
	if owner == nil {
		return os.MkdirTemp(parent, prefix)
	}
	if !anyoneCanEnter(parent) {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, prefix)
	if err != nil {
		return "", err
	}
	if err := os.Chown(dir, owner.uid, owner.gid); err != nil {
		return "", errors.Join(err, os.Remove(dir))
	}
	return dir, nil
}

func anyoneCanEnter(dir string) bool {
	for {
		if info, err := os.Stat(dir); err != nil || info.Mode()&0o001 == 0 {
			return false
		}
		if dir == filepath.Dir(dir) {
			return true
		}
		dir = filepath.Dir(dir)
	}
}
