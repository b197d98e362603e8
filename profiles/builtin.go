package profiles

import (
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/problem"
)

//go:embed builtin/*.yaml
var builtins embed.FS

// BuiltinNames lists the built-in profiles in alphabetical order.
func BuiltinNames() []string {
	files, _ := builtins.ReadDir("builtin") // embedded, so it is there
	var names []string
	for _, file := range files {
		names = append(names, strings.TrimSuffix(file.Name(), ".yaml"))
	}
	return names
}

// Builtin returns a built-in profile as YAML.
func Builtin(name string) ([]byte, error) {
	if names := BuiltinNames(); !slices.Contains(names, name) {
		return nil, fmt.Errorf("there is no built-in profile %q; %s", name, problem.Suggest(name, names))
	}
	return builtins.ReadFile("builtin/" + name + ".yaml")
}
