package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ version, platform, want string }{
		{"v1 -X main.other=1", "", "cannot be a version"},
		{"../v1", "", "cannot be a version"},
		{"v1.0.0", "linux", "choose one of darwin/amd64"},
	} {
		if err := release(c.version, c.platform, t.TempDir()); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q for %q: %v, want %q", c.version, c.platform, err, c.want)
		}
	}
}

func TestAPackageNeedsTerms(t *testing.T) {
	root := t.TempDir()
	var p goPackage
	listed := fmt.Sprintf(`{"Dir": %q, "Module": {"Path": "m", "Version": "v1", "Dir": %q}}`, filepath.Join(root, "m", "a"), filepath.Join(root, "m"))
	check(t, json.Unmarshal([]byte(listed), &p))
	add := func(names ...string) {
		for _, name := range names {
			write(t, filepath.Join(root, name), nil)
		}
	}
	add("LICENSE", "m/unused/LICENSE", "m/a/notice_response.go")
	if terms, err := p.terms(); err == nil {
		t.Errorf("took %v for its terms", terms)
	}
	add("m/License.txt", "m/NOTICE", "m/a/COPYING")
	terms, err := p.terms()
	check(t, err)
	if got, want := slices.Sorted(maps.Keys(terms)), []string{"m@v1/License.txt", "m@v1/NOTICE", "m@v1/a/COPYING"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path string, content []byte) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, content, 0o644))
}
