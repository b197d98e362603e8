// Command release builds static archives of cachedrill, with their checksums. It runs at the top of the checkout.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const program = "./cmd/cachedrill"

var (
	platforms = []string{"darwin/amd64", "darwin/arm64", "linux/amd64", "linux/arm64"}
	// A version goes into file names and the linker's flags.
	validVersion = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.+-]*$`)
)

func main() {
	version := flag.String("version", "", "the `VERSION` that the binary reports (default: from git describe)")
	only := flag.String("platform", "", "build only `OS/ARCH`: "+strings.Join(platforms, ", "))
	out := flag.String("out", "dist", "the `DIR` for the archives, from the top of the checkout")
	flag.Parse()
	err := errors.New("it takes only flags; see --help")
	if flag.NArg() == 0 {
		err = release(*version, *only, *out)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func release(version, only, out string) error {
	if version == "" {
		described, err := output(exec.Command("git", "describe", "--tags", "--always", "--dirty"))
		if err != nil {
			return fmt.Errorf("%w; name the version with --version", err)
		}
		version = described
	}
	if !validVersion.MatchString(version) {
		return fmt.Errorf("%q cannot be a version; give --version one such as v1.2.0", version)
	}
	if only != "" && !slices.Contains(platforms, only) {
		return fmt.Errorf("there is no release for %q; choose one of %s", only, strings.Join(platforms, ", "))
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	// The sums cover this version's archives from earlier calls too, so that platforms can be built one at a time.
	var sums bytes.Buffer
	for _, platform := range platforms {
		name := "cachedrill_" + version + "_" + strings.ReplaceAll(platform, "/", "_")
		path := filepath.Join(out, name+".tar.gz")
		if only == "" || only == platform {
			if err := writeArchive(path, name, version, platform); err != nil {
				return fmt.Errorf("%s: %w", platform, err)
			}
			fmt.Println(path)
		}
		if archive, err := os.ReadFile(path); err == nil {
			fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(archive), filepath.Base(path))
		} else if !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums.Bytes(), 0o644)
}

// goFor is the go command for a platform, with the settings pinned that would make two people's binaries differ.
func goFor(platform string, args ...string) *exec.Cmd {
	system, arch, _ := strings.Cut(platform, "/")
	command := exec.Command("go", args...)
	command.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0", "GOWORK=off",
		"GOFLAGS=-trimpath -buildvcs=false "+os.Getenv("RELEASE_GOFLAGS"))
	return command
}

func output(command *exec.Cmd) (string, error) {
	command.Stderr = os.Stderr
	text, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", strings.Join(command.Args[:2], " "), err)
	}
	return strings.TrimSpace(string(text)), nil
}

// packedAt dates every file, so that an archive does not depend on when it was made.
var packedAt = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// writeArchive builds for a platform, and packs the result under the folder name.
func writeArchive(path, name, version, platform string) error {
	binary, err := build(version, platform)
	if err != nil {
		return err
	}
	others, err := notices(platform)
	if err != nil {
		return err
	}
	licence, err := os.ReadFile("LICENSE")
	if err != nil {
		return err
	}
	job, err := os.ReadFile("ci/job.sh")
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	packed := tar.NewWriter(compressed)
	add := func(file string, mode int64, content []byte) error {
		if err := packed.WriteHeader(&tar.Header{Name: name + "/" + file, Mode: mode, Size: int64(len(content)), ModTime: packedAt}); err != nil {
			return err
		}
		_, err := packed.Write(content)
		return err
	}
	err = errors.Join(add("cachedrill", 0o755, binary), add("job.sh", 0o755, job), add("LICENSE", 0o644, licence), add("NOTICES", 0o644, others),
		packed.Close(), compressed.Close())
	if err != nil {
		return err
	}
	// Half an archive must never get a checksum.
	if err := os.WriteFile(path+".part", archive.Bytes(), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".part", path)
}

func build(version, platform string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "cachedrill-release-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "cachedrill")
	if _, err := output(goFor(platform, "build", "-ldflags", "-s -w -X main.version="+version, "-o", binary, program)); err != nil {
		return nil, err
	}
	return os.ReadFile(binary)
}
