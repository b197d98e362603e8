package capacity

import (
	"fmt"
	"slices"
	"strings"
)

// mostVariants bounds the product of all --vary flags: each variant is a whole search.
const mostVariants = 64

// Variants turns PATH=A,B,C flags into every combination, each a list of
// PATH=YAML overrides. Without flags there is one variant, which changes nothing.
func Variants(flags []string) ([][]string, error) {
	variants := [][]string{{}}
	var paths []string
	for _, flag := range flags {
		path, list, _ := strings.Cut(flag, "=")
		path = strings.TrimSpace(path)
		values, balanced := splitValues(list)
		switch {
		case !balanced:
			return nil, fmt.Errorf("--vary %s: a bracket or quote has no partner; write lists as in shop.defences=[],[jitter,single-flight]", path)
		case path == "" || slices.Contains(values, ""):
			return nil, fmt.Errorf("--vary %s: the path or a value is missing; write PATH=A,B,C, such as shop.ttl=60s,600s", path)
		case slices.Contains(paths, path):
			return nil, fmt.Errorf("--vary %s: the path is given twice; put all its values in one flag", path)
		case len(slices.Compact(slices.Sorted(slices.Values(values)))) < len(values):
			return nil, fmt.Errorf("--vary %s: a value is given twice; commas part the values, so write 10,000 as 10000", path)
		case len(variants)*len(values) > mostVariants:
			return nil, fmt.Errorf("--vary %s: that makes over %d combinations, each a whole search; give fewer values", path, mostVariants)
		}
		var product [][]string
		for _, variant := range variants {
			for _, value := range values {
				product = append(product, append(slices.Clip(variant), path+"="+value))
			}
		}
		variants, paths = product, append(paths, path)
	}
	return variants, nil
}

// splitValues cuts at the commas outside YAML's brackets and quotes. A YAML parser
// would not do, since ${env:NAME} is a value by itself but not inside a list.
func splitValues(list string) (values []string, balanced bool) {
	var quote, previous byte = 0, ','
	depth, start := 0, 0
	for i := 0; i < len(list) && depth >= 0; i++ {
		switch c := list[i]; {
		case quote == '"' && c == '\\', quote == '\'' && strings.HasPrefix(list[i:], "''"):
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case (c == '"' || c == '\'') && strings.IndexByte(",[{:", previous) >= 0:
			quote = c
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		case c == ',' && depth == 0:
			values, start = append(values, strings.TrimSpace(list[start:i])), i+1
		}
		if i < len(list) && list[i] != ' ' {
			previous = list[i]
		}
	}
	return append(values, strings.TrimSpace(list[start:])), depth == 0 && quote == 0
}
