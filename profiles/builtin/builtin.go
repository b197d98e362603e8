// Package builtin holds the drills that come with cachedrill.
package builtin

import (
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

//go:embed *.yaml
var drills embed.FS

// Names lists the built-in profiles in alphabetical order.
func Names() []string {
	files, _ := drills.ReadDir(".") // embedded, so it is there
	var names []string
	for _, file := range files {
		names = append(names, strings.TrimSuffix(file.Name(), ".yaml"))
	}
	return names
}

// YAML returns the text of a built-in profile.
func YAML(name string) ([]byte, error) {
	if names := Names(); !slices.Contains(names, name) {
		return nil, fmt.Errorf("there is no built-in profile %q; %s", name, problem.Suggest(name, names))
	}
	return drills.ReadFile(name + ".yaml")
}
