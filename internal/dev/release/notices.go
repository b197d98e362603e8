package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const noticesPreface = `cachedrill includes the work of others, under the terms below. Each Go module is used unchanged, and
its source is what "go mod download MODULE@VERSION" fetches.
`

var noticeName = regexp.MustCompile(`(?i)^(third.party.)?(licen[cs]e|copying|copyright|notice|patents)s?([-_][a-z0-9-]+)?(\.txt|\.md)?$`)

// goPackage is a part of what "go list" says.
type goPackage struct {
	ImportPath, Dir string
	EmbedFiles      []string
	Module          *struct {
		Path, Version, Dir string
		Main               bool
	}
}

// notices gathers the terms of all that is linked or embedded in a platform's binary.
func notices(platform string) ([]byte, error) {
	files, err := toolchainTerms(platform)
	if err != nil {
		return nil, err
	}
	listed, err := output(goFor(platform, "list", "-deps", "-json=ImportPath,Dir,EmbedFiles,Module", program))
	if err != nil {
		return nil, err
	}
	for packages := json.NewDecoder(strings.NewReader(listed)); packages.More(); {
		var p goPackage
		if err := packages.Decode(&p); err != nil {
			return nil, err
		}
		terms, err := p.terms()
		if err != nil {
			return nil, err
		}
		maps.Copy(files, terms)
	}
	text := bytes.NewBufferString(noticesPreface)
	for _, title := range slices.Sorted(maps.Keys(files)) {
		terms, err := os.ReadFile(files[title])
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(text, "\n======== %s\n\n%s\n", title, bytes.TrimRight(terms, "\r\n"))
	}
	return text.Bytes(), nil
}

// terms gives the files that govern a package, by title.
func (p goPackage) terms() (map[string]string, error) {
	files := map[string]string{}
	if p.Module == nil {
		return files, nil // the standard library
	}
	for _, file := range p.EmbedFiles {
		if noticeName.MatchString(path.Base(file)) {
			files[p.ImportPath+"/"+file] = filepath.Join(p.Dir, file)
		}
	}
	if p.Module.Main {
		return files, nil
	}
	// Code that a module took from elsewhere keeps its own terms in its folder.
	for dir := p.Dir; strings.HasPrefix(dir, p.Module.Dir); dir = filepath.Dir(dir) {
		maps.Copy(files, termsIn(dir, p.Module.Path+"@"+p.Module.Version+filepath.ToSlash(strings.TrimPrefix(dir, p.Module.Dir))))
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s comes without a licence file; it cannot be shipped until its terms are known", p.ImportPath)
	}
	return files, nil
}

func toolchainTerms(platform string) (map[string]string, error) {
	root, err := output(goFor(platform, "env", "GOROOT"))
	if err != nil {
		return nil, err
	}
	// Homebrew moves the licence up a folder.
	for _, dir := range []string{root, filepath.Dir(root)} {
		if files := termsIn(dir, "Go"); len(files) > 0 {
			return files, nil
		}
	}
	return nil, fmt.Errorf("%s lacks Go's licence; build with a toolchain from go.dev", root)
}

func termsIn(dir, title string) map[string]string {
	files := map[string]string{}
	entries, _ := os.ReadDir(dir) // the callers refuse to go on without any terms
	for _, entry := range entries {
		if !entry.IsDir() && noticeName.MatchString(entry.Name()) {
			files[title+"/"+entry.Name()] = filepath.Join(dir, entry.Name())
		}
	}
	return files
}
