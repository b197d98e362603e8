package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"time"
)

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
	err = errors.Join(add("cachedrill", 0o755, binary), add("LICENSE", 0o644, licence), add("NOTICES", 0o644, others), packed.Close(), compressed.Close())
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
