package yamldoc

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// FuzzInclude checks that a file's own single values win, and that the included file's show through elsewhere.
func FuzzInclude(f *testing.F) {
	f.Add("a: 1\nb: {c: 2, d: null}\ne:\n", "a: 3\nb: {d: 4, f: [5]}\ne: {g: 6}\nh: 7")
	f.Add("a: &x {b: 1}\nc: {<<: *x}", "vars: {v: 1}\nc: 2")
	shared := filepath.Join(f.TempDir(), "shared.yaml")
	f.Fuzz(func(t *testing.T, own, included string) {
		if strings.Contains(own+included, IncludeKey) || strings.ContainsAny(own+included, `\!`) {
			return // they could name other files
		}
		err := os.WriteFile(shared, []byte(included), 0o600)
		if err != nil {
			t.Fatal(err)
		}
		d, err := Parse(filepath.Join(filepath.Dir(shared), "p.yaml"), []byte("include: shared.yaml\n"+own))
		if err != nil {
			return
		}
		err = d.Include(Includes{Env: func(text string) (string, error) { return text, nil }})
		if err != nil {
			if !strings.Contains(err.Error(), ".yaml") {
				t.Errorf("the error has no place: %v", err)
			}
			return
		}
		var top, below, merged map[string]yaml.Node
		if yaml.Unmarshal([]byte("include: x\n"+own), &top) != nil || yaml.Unmarshal([]byte(included), &below) != nil || d.root.Decode(&merged) != nil {
			return
		}
		delete(top, IncludeKey)
		for key, value := range below {
			_, hidden := top[key]
			if !hidden {
				top[key] = value
			}
		}
		for key, want := range top {
			if want.Kind == yaml.ScalarNode && !isNull(&want) && merged[key].Value != want.Value {
				t.Errorf("%s is %q, want %q", key, merged[key].Value, want.Value)
			}
		}
	})
}
