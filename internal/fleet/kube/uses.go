package kube

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// use is a profile key that names files.
type use struct {
	steps   []string
	sources []string
	list    bool
}

func (u use) key() string { return strings.Join(u.steps, ".") }

// private errs on the safe side: whatever is no key file or log may be a credential.
func (u use) private() bool { return u.steps[0] != "keys" && u.steps[len(u.steps)-1] != "log" }

// usesIn goes by the tag with which the decoder finds paths, so that a new key cannot be forgotten here.
func usesIn(profile any) []use {
	uses := usesBelow(reflect.ValueOf(profile), nil)
	slices.SortFunc(uses, func(a, b use) int { return slices.Compare(a.steps, b.steps) })
	return uses
}

func usesBelow(v reflect.Value, steps []string) (uses []use) {
	below := func(step string) []string { return append(slices.Clip(steps), step) }
	v = reflect.Indirect(v)
	switch v.Kind() {
	case reflect.Slice:
		for i := range v.Len() {
			uses = append(uses, usesBelow(v.Index(i), below(strconv.Itoa(i)))...)
		}
	case reflect.Map:
		for name, value := range v.Seq2() {
			uses = append(uses, usesBelow(value, below(name.String()))...)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			switch key := field.Tag.Get("yaml"); {
			case key == "" || value.IsZero():
			case key == ",inline":
				uses = append(uses, usesBelow(value, steps)...)
			case field.Tag.Get("path") != "true":
				uses = append(uses, usesBelow(value, below(key))...)
			case value.Kind() == reflect.String:
				uses = append(uses, use{below(key), []string{value.String()}, false})
			default:
				u := use{steps: below(key), list: true}
				for i := range value.Len() {
					u.sources = append(u.sources, matches(value.Index(i).String())...)
				}
				uses = append(uses, u)
			}
		}
	}
	return uses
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
