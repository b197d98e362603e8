package yamldoc

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Paths holds values for keys that belong to another block, which reads them with ParseNumber and ParseList.
// {a: {b: 1}} and {a.b: 1} both give "1" under "a.b". A list is kept as "[x, y]".
type Paths map[string]string

func (d *Document) decodePaths(n *yaml.Node, v reflect.Value) error {
	paths := Paths{}
	v.Set(reflect.ValueOf(paths))
	return d.gatherPaths(n, "", paths)
}

func (d *Document) gatherPaths(n *yaml.Node, prefix string, into Paths) error {
	return entries(n, "PATH", func(key string, value *yaml.Node) error {
		path := prefix + key
		_, repeated := into[path]
		switch {
		case len(into) >= maxNames:
			return fmt.Errorf("there are over %d keys here; use fewer", maxNames)
		case repeated:
			return errors.New("the key is given twice; keep one")
		case isNull(value), value.Kind == yaml.MappingNode && len(value.Content) == 0:
			return errors.New("the key has no value; give it one, or remove it")
		case value.Kind == yaml.MappingNode:
			return d.gatherPaths(value, path+".", into)
		case value.Kind == yaml.SequenceNode:
			var items []string
			err := d.decodeList(value, reflect.ValueOf(&items).Elem(), nil)
			into[path] = "[" + strings.Join(items, ", ") + "]"
			return err
		}
		into[path] = d.textOf(value)
		return nil
	})
}

// ParseNumber reads a whole number of a Paths as Decode would.
func ParseNumber(text string, into *int) error {
	return decodeWhole(text, reflect.ValueOf(into).Elem())
}

// ParseList reads a list of a Paths. A single value is a list of one.
func ParseList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("[], ", r) })
}
