package chaos_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/profile"
)

// surroundings are the keys that a recipe leaves to the reader.
var surroundings = map[string]string{
	"duration":  "10m",
	"target":    `{url: "http://localhost", reads: {page: {path: "/products/${id}"}}}`,
	"keys":      `{count: 1000, format: "k${n}"}`,
	"workloads": "[{name: reads, type: zipf, rate: 10/s}]",
	"cache":     `{url: "redis://localhost", key: "product:${id}"}`,
	"database":  `{primary: "postgres://localhost:5432/shop", replica: "postgres://localhost:5433/shop"}`,
}

func TestEveryRecipeInTheDocsLoads(t *testing.T) {
	block, variable := regexp.MustCompile("(?s)```yaml\n(.*?)```"), regexp.MustCompile(`\$\{env:(\w+)\}`)
	var recipes int
	err := filepath.WalkDir("../docs", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".md" {
			return err
		}
		page, err := os.ReadFile(path)
		for _, match := range block.FindAllStringSubmatch(string(page), -1) {
			recipe := "\n" + match[1]
			has := func(key string) bool { return strings.Contains(recipe, "\n"+key+":") }
			// A whole profile has files and variables of its own, and the test of its page.
			if !has("chaos") || has("shop") || has("include") || has("workloads") {
				continue
			}
			recipes++
			for _, name := range variable.FindAllStringSubmatch(recipe, -1) {
				t.Setenv(name[1], map[bool]string{true: "postgres://localhost/" + name[1], false: "s3cret-word"}[strings.HasSuffix(name[1], "_DSN")])
			}
			for key, value := range surroundings {
				if !has(key) {
					recipe += key + ": " + value + "\n"
				}
			}
			if _, err := profile.Parse("recipe.yaml", []byte(recipe), profile.Options{}); err != nil {
				t.Errorf("%s:%s\n%v", path, recipe, err)
			}
		}
		return err
	})
	if err != nil || recipes < 10 {
		t.Errorf("found %d recipes: %v", recipes, err)
	}
}
