package profile_test

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/cachedrill/cachedrill/internal/profile"
)

var (
	codeBlock    = regexp.MustCompile("(?s)```(\\w*)[^\n]*\n(.*?)```")
	profileKey   = regexp.MustCompile(`(?m)^\W*(duration|target|shop|keys|cache|database|signals|personas|workloads|chaos|assertions|abort|warm_up|naive)"?:|- \{(name|metric):`)
	ciWorkflow   = regexp.MustCompile(`(?m)^(jobs|cachedrill):|^  - project:`)
	wholeProfile = regexp.MustCompile(`(?m)^duration:`)
	includes     = regexp.MustCompile(`(?m)^include:`)
	envReference = regexp.MustCompile(`\$\{env:(\w+)\}`)
)

func TestProfilesInTheDocs(t *testing.T) {
	validateWhole, validateFragment := validator(t, func(any) {}), validator(t, forgetRequired)
	wholes := 0
	for _, page := range append(docPages(), "../../README.md") {
		for _, block := range codeBlock.FindAllSubmatch(must(os.ReadFile(page)), -1) {
			var err error
			switch language, text := string(block[1]), block[2]; {
			case language != "yaml" && profileKey.Match(text):
				err = errors.New("this looks like a profile; mark the block as yaml, so that it is checked")
			case language != "yaml", ciWorkflow.Match(text):
			case wholeProfile.Match(text) && !includes.Match(text):
				wholes++
				_, err = profile.Parse(filepath.Join(furnish(t, text), "profile.yaml"), text, profile.Options{})
				err = cmp.Or(err, validateWhole(text))
			default:
				err = validateFragment(text)
			}
			if err != nil {
				t.Errorf("%s: %v in\n%s", page, err, block[2])
			}
		}
	}
	if wholes == 0 {
		t.Error("found no complete profile")
	}
}

func docPages() []string {
	return append(must(filepath.Glob("../../docs/*.md")), must(filepath.Glob("../../docs/*/*.md"))...)
}

func TestReadmeLeadsToEveryPage(t *testing.T) {
	readme := string(must(os.ReadFile("../../README.md")))
	for _, page := range docPages() {
		if link := "(" + strings.TrimPrefix(filepath.ToSlash(page), "../../") + ")"; !strings.Contains(readme, link) {
			t.Errorf("README.md has no link to %s", link)
		}
	}
	// The checks here would pass over such a page.
	if nested := must(filepath.Glob("../../docs/*/*/*.md")); len(nested) > 0 {
		t.Errorf("move %v up into one of the folders of docs", nested)
	}
}

// forgetRequired lets a fragment leave keys out. Conditions keep theirs.
func forgetRequired(schema any) {
	switch schema := schema.(type) {
	case map[string]any:
		delete(schema, "required")
		for key, part := range schema {
			if key != "if" {
				forgetRequired(part)
			}
		}
	case []any:
		for _, part := range schema {
			forgetRequired(part)
		}
	}
}

// furnish sets the variables that a profile names, and returns a folder with its key file and a log.
func furnish(t *testing.T, text []byte) string {
	for _, reference := range envReference.FindAllSubmatch(text, -1) {
		name, value := string(reference[1]), "a-secret"
		switch {
		case strings.HasSuffix(name, "DSN"):
			value = "postgres://localhost/app"
		case strings.HasSuffix(name, "CACHE_URL"):
			value = "redis://localhost"
		case strings.HasSuffix(name, "URL"):
			value = "http://localhost"
		}
		t.Setenv(name, value)
	}
	dir := t.TempDir()
	const logLine = `192.0.2.1 - - [01/Mar/2025:10:00:00 +0000] "GET /products/k1 HTTP/1.1" 200 1 "-" "-"` + "\n"
	if err := os.WriteFile(filepath.Join(dir, "access.log"), []byte(logLine), 0o644); err != nil {
		t.Fatal(err)
	}
	var p struct {
		Keys struct{ File, Column, Weight string }
	}
	if err := yaml.Unmarshal(text, &p); err == nil && p.Keys.File != "" {
		table := cmp.Or(p.Keys.Column, "id") + "," + cmp.Or(p.Keys.Weight, "weight") + "\n"
		for _, id := range strings.Fields("k1 k2 k3 k4 k5 k6 k7 k8 k9 k10") {
			table += id + ",1\n"
		}
		if err := os.WriteFile(filepath.Join(dir, p.Keys.File), []byte(table), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
