package target

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// Suggest is the remedy for a field that the reply does not have.
func (r Raw) Suggest(missing *Field) string {
	switch paths := leafPaths(gjson.ParseBytes(r.Body), "", nil); {
	case missing.Header != "":
		return problem.Suggest(missing.Header, slices.Sorted(maps.Keys(r.Header)))
	case missing.Regex != "":
		return "try the expression on the body"
	case len(paths) == 0 || !gjson.ValidBytes(r.Body):
		return "the body is not a JSON object, so use header or regex"
	default:
		last := missing.JSON[strings.LastIndexByte(missing.JSON, '.')+1:]
		if sameName := slices.IndexFunc(paths, func(path string) bool { return strings.HasSuffix("."+path, "."+last) }); sameName >= 0 {
			paths = paths[sameName : sameName+1]
		}
		return problem.Suggest(missing.JSON, paths)
	}
}

// leafPaths appends the paths of the first few plain values, and of only the first item of a list.
func leafPaths(value gjson.Result, path string, paths []string) []string {
	const mostPaths, longestPath = 30, 200
	if value.Type != gjson.JSON {
		if path != "" && value.Type != gjson.Null {
			paths = append(paths, path[1:])
		}
		return paths
	}
	value.ForEach(func(key, item gjson.Result) bool {
		if len(path) < longestPath {
			paths = leafPaths(item, path+"."+gjson.Escape(key.String()), paths)
		}
		return len(paths) < mostPaths && !value.IsArray()
	})
	return paths
}
