package kube

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// objectLimit is what the values of one Secret may add up to.
const objectLimit = 1 << 20

// Files are those that a profile names, packed for the pods.
type Files struct {
	// Set points the profile's keys at the files' places in a pod, as overrides in the form PATH=YAML.
	Set []string
	// OnVolume are the paths that the volume must hold.
	OnVolume []string
	// Sizes has the bytes of each of those, by its place in a pod.
	Sizes map[string]int64
	// plain has the key files and logs, and private what goes beside the spec, by their names in the two Secrets.
	plain, private map[string][]byte
}

// file is one file, however many keys name it.
type file struct {
	source, key string
	size        int64
	private     bool
	// place is where a pod finds it, from the folder that stands for the profile's.
	place string
}

// Pack reads the files that a decoded profile names. Key files and logs go in a Secret of their own, smallest first.
// Those left over are refused, unless there is a volume: its root then stands for dir, the profile's folder.
// Problems are keyed from the top of the profile.
func Pack(profile any, dir string, hasVolume bool) (Files, error) {
	keys := fileKeysIn(profile)
	bySource := map[string]*file{}
	var all []*file
	var problems problem.List
	for _, u := range keys {
		if slices.ContainsFunc(u.steps, func(step string) bool { return strings.Contains(step, ".") }) {
			problems.Addf(u.key(), "with --workers, a block that names a file can have no dot in its name; rename it")
		}
		for _, source := range u.sources {
			if bySource[source] == nil {
				bySource[source] = &file{source: source, key: u.key()}
				all = append(all, bySource[source])
				problems.Add(u.key(), bySource[source].measure())
			}
			bySource[source].private = bySource[source].private || u.private()
		}
	}
	if problems.Err() != nil {
		return Files{}, problems.Err()
	}
	slices.SortStableFunc(all, func(a, b *file) int { return cmp.Compare(a.size, b.size) })
	files := Files{Sizes: map[string]int64{}, plain: map[string][]byte{}, private: map[string][]byte{}}
	for i, f := range all {
		if err := files.add(f, i, dir, hasVolume); err != nil {
			return Files{}, problem.Under(f.key, err)
		}
	}
	for _, u := range keys {
		var places []string
		for _, source := range u.sources {
			places = append(places, bySource[source].place)
		}
		value, _ := json.Marshal(places) // strings always marshal
		if !u.list {
			value = value[1 : len(value)-1]
		}
		files.Set = append(files.Set, u.key()+"="+string(value))
	}
	return files, nil
}

func (f *file) measure() error {
	info, err := os.Stat(f.source)
	switch {
	case err != nil:
		return fmt.Errorf("%w; with --workers it is read here, and sent to the pods", err)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s cannot be sent to the pods; save it in an ordinary file", f.source)
	}
	f.size = info.Size()
	return nil
}

var notInKey = regexp.MustCompile(`[^-._a-zA-Z0-9]`)

func (files *Files) add(f *file, serial int, dir string, hasVolume bool) (err error) {
	// The end of the name stays, since it may tell the format.
	name := notInKey.ReplaceAllString(filepath.Base(f.source), "_")
	name = fmt.Sprintf("%d-%s", serial+1, name[max(0, len(name)-100):])
	switch {
	case f.private && total(files.private)+f.size > objectLimit:
		return fmt.Errorf("%s does not fit in a Secret, which holds 1 MiB; leave in it only the certificates that are needed", f.source)
	case f.private:
		f.place = path.Join("..", secretVolume, name)
		files.private[name], err = os.ReadFile(f.source)
	case total(files.plain)+f.size <= objectLimit:
		f.place = name
		files.plain[name], err = os.ReadFile(f.source)
	case !hasVolume:
		return fmt.Errorf("%s (%.1f MiB) does not fit in the Secret for key files and logs, which holds 1 MiB in all; copy it to a PersistentVolumeClaim as %s, and add --volume CLAIM",
			f.source, float64(f.size)/(1<<20), onVolume(f.source, dir))
	case slices.Contains(files.OnVolume, onVolume(f.source, dir)):
		return fmt.Errorf("two files would be %s on the volume; move %s into the profile's folder, or rename it", onVolume(f.source, dir), f.source)
	default:
		f.place = path.Join("..", claimVolume, onVolume(f.source, dir))
		files.OnVolume = append(files.OnVolume, onVolume(f.source, dir))
		files.Sizes[f.place] = f.size
	}
	return err
}

// CheckVolume refuses, in a pod, a copy on the volume that is not as long as the file which the profile was checked with.
// dir stands for the profile's folder.
func CheckVolume(dir string, sizes map[string]int64) error {
	for _, place := range slices.Sorted(maps.Keys(sizes)) {
		info, err := os.Stat(filepath.Join(dir, place))
		if err == nil && info.Size() != sizes[place] { // loading the profile reports a missing one, with its key
			return fmt.Errorf("%s has %d bytes on the volume, and %d where the run was started; copy it to the volume again", path.Base(place), info.Size(), sizes[place])
		}
	}
	return nil
}

// onVolume is a file's path from the profile's folder, or its bare name if it lies elsewhere.
func onVolume(source, dir string) string {
	if inside, err := filepath.Rel(dir, source); err == nil && filepath.IsLocal(inside) {
		return filepath.ToSlash(inside)
	}
	return filepath.Base(source)
}

func total(contents map[string][]byte) (size int64) {
	for _, content := range contents {
		size += int64(len(content))
	}
	return size
}

// Fits refuses a run whose Secret the cluster would refuse.
func (r Run) Fits() error {
	if size := total(r.secret(nil).Data); size > objectLimit {
		return fmt.Errorf("the profile, its variables and its certificates take %.1f MiB, and a Secret holds 1 MiB; keep long lists of keys in a key file", float64(size)/(1<<20))
	}
	return nil
}

// fileKey is a profile key that names files.
type fileKey struct {
	steps   []string
	sources []string
	list    bool
}

func (u fileKey) key() string { return strings.Join(u.steps, ".") }

// private errs on the safe side: whatever is no key file or log may be a credential.
func (u fileKey) private() bool { return u.steps[0] != "keys" && u.steps[len(u.steps)-1] != "log" }

// fileKeysIn goes by the tag with which the decoder finds paths, so that a new key cannot be forgotten here.
func fileKeysIn(profile any) []fileKey {
	keys := fileKeysBelow(reflect.ValueOf(profile), nil)
	slices.SortFunc(keys, func(a, b fileKey) int { return slices.Compare(a.steps, b.steps) })
	return keys
}

func fileKeysBelow(v reflect.Value, steps []string) (keys []fileKey) {
	below := func(step string) []string { return append(slices.Clip(steps), step) }
	v = reflect.Indirect(v)
	switch v.Kind() {
	case reflect.Slice:
		for i := range v.Len() {
			keys = append(keys, fileKeysBelow(v.Index(i), below(strconv.Itoa(i)))...)
		}
	case reflect.Map:
		for name, value := range v.Seq2() {
			keys = append(keys, fileKeysBelow(value, below(name.String()))...)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			switch key := field.Tag.Get("yaml"); {
			case key == "" || value.IsZero():
			case key == ",inline":
				keys = append(keys, fileKeysBelow(value, steps)...)
			case field.Tag.Get("path") != "true":
				keys = append(keys, fileKeysBelow(value, below(key))...)
			case value.Kind() == reflect.String:
				keys = append(keys, fileKey{below(key), []string{value.String()}, false})
			default:
				u := fileKey{steps: below(key), list: true}
				for i := range value.Len() {
					u.sources = append(u.sources, matches(value.Index(i).String())...)
				}
				keys = append(keys, u)
			}
		}
	}
	return keys
}

// matches expands a glob as the reader of logs does.
func matches(pattern string) []string {
	if _, err := os.Stat(pattern); err == nil {
		return []string{pattern}
	}
	names, _ := filepath.Glob(pattern) // a malformed glob matches nothing
	return slices.DeleteFunc(names, func(name string) bool {
		info, err := os.Stat(name)
		return err == nil && info.IsDir()
	})
}
