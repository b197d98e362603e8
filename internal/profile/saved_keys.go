package profile

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
)

// Values are what a saved profile says, by the path that --set takes, with credentials masked.
type Values map[string]string

// ReadValues reads the profile that was saved with a run. It needs none of the files that the profile names.
func ReadValues(path string) (Values, error) {
	text, err := Read(path)
	if err != nil {
		return nil, err
	}
	document, err := yamldoc.Parse(path, text)
	if err != nil {
		return nil, err
	}
	if !document.Has("workloads") {
		return nil, fmt.Errorf("%s has no workloads, so it is not the profile that was run; use an untouched copy", path)
	}
	return valuesOf(document), nil
}

// Values are those of the whole profile that the bounds came from.
func (b *Bounds) Values() Values { return valuesOf(b.document) }

func valuesOf(document *yamldoc.Document) Values {
	all := Values{}
	document.Walk(func(path, values []string) {
		text := strings.Join(maskTyped(path, values), ", ")
		if len(values) != 1 {
			text = "[" + text + "]"
		}
		all[strings.Join(path, ".")] = text
	})
	return all
}

// Differing lists the paths at which two profiles differ, in order. 60s and 1m do not,
// nor do two absolute paths of one file name, since each CI job may have a folder of its own.
func (v Values) Differing(other Values) (paths []string) {
	both := Values{}
	maps.Copy(both, v)
	maps.Copy(both, other)
	for path := range both {
		if !sameValue(path, v[path], other[path]) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

var filePath = regexp.MustCompile(`^(keys\.file|workloads\..*\.log|command_dir|chaos\..*\.(run|undo))$`)

func sameValue(path, a, b string) bool {
	if a == b {
		return true
	}
	if filePath.MatchString(path) {
		return slices.Equal(fileNames(a), fileNames(b))
	}
	var x, y assertions.Limit
	return x.UnmarshalText([]byte(a)) == nil && y.UnmarshalText([]byte(b)) == nil && x == y
}

func fileNames(list string) []string {
	names := strings.Split(strings.Trim(list, "[]"), ", ")
	for i, name := range names {
		if filepath.IsAbs(name) {
			names[i] = filepath.Base(name)
		}
	}
	return names
}

var (
	testPath = regexp.MustCompile(`^(duration|warm_up|keys|personas|workloads|chaos)(\.|$)`)
	// A route's path and the addresses are left out: a fix may well be deployed beside the fault.
	measuringPath = regexp.MustCompile(`^signals\.|^(rate_budget|rate_cap|target\.timeout|target\.max_in_flight)$|` +
		`^target\.(reads|writes)\.[^.]+\.(expect|hit|value|version|degraded|id|ok|browser|seen_by|stored_in|restore_from|settle|per_persona)(\.|$)`)
	signalAddress = regexp.MustCompile(`^signals\.[^.]+\.(scrape|prometheus|headers|tls)(\.|$)`)
)

// ShapesTest reports whether the value at a path says what is done to the system. The others
// describe the system itself, how to reach it, or what is asked of it.
func ShapesTest(path string) bool { return testPath.MatchString(path) }

// ShapesFigures reports whether the value at a path says what counts as an error, a hit, a query or a lost write, or which copies are read.
func ShapesFigures(path string) bool {
	return measuringPath.MatchString(path) && !signalAddress.MatchString(path)
}
