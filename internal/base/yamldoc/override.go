package yamldoc

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

const maxOverrides = 1000

// Override is a new value for the key at a dotted path. List items go by name,
// by metric or by index. A null value removes the key or item.
type Override struct {
	Path  string
	value *yaml.Node
	// origin is how errors refer to the override.
	origin string
}

// NewOverride reads value as YAML. origin is how errors refer to it, as in "--seed".
func NewOverride(origin, path, value string) (Override, error) {
	n, err := parseNode(origin, []byte(value))
	return Override{Path: strings.TrimSpace(path), value: n, origin: origin}, err
}

// TakeOverrides removes a top-level mapping of paths to values, and returns its entries.
func (d *Document) TakeOverrides(key string) ([]Override, error) {
	at := keyIndex(d.root, key)
	if at < 0 {
		return nil, nil
	}
	mapping := d.root.Content[at+1]
	if mapping.Kind != yaml.MappingNode && !isNull(mapping) {
		return nil, d.Locate(problem.At(key, "this must map paths to values; write, for example, {shop.defences: []}"))
	}
	if len(mapping.Content) > 2*maxOverrides {
		return nil, d.Locate(problem.At(key, "there are over %d overrides; set whole blocks instead", maxOverrides))
	}
	d.root.Content = slices.Delete(d.root.Content, at, at+2)
	var overrides []Override
	for path, value := range pairs(mapping) {
		overrides = append(overrides, Override{Path: path.Value, value: value, origin: d.placeOf(path) + ": " + key})
	}
	return overrides, nil
}

// Errorf returns an error that begins with where the override came from.
func (o Override) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s: %s", o.origin, o.Path, fmt.Sprintf(format, args...))
}

// Apply changes the document. Missing mappings on the way are made; missing list items are not.
func (d *Document) Apply(o Override) error {
	steps := strings.Split(o.Path, ".")
	if slices.Contains(steps, "") || len(steps) > deepest {
		return o.Errorf("this is not a path; join keys with dots, as in workloads.catalog.rate")
	}
	n := d.root
	for i, step := range steps {
		at, width, err := d.slotIn(n, step, o.origin)
		if err != nil {
			return o.Errorf("%v", err)
		}
		if i < len(steps)-1 {
			n = n.Content[at]
			continue
		}
		d.mark(o.value, o.origin)
		n.Content[at] = o.value
		if isNull(o.value) {
			n.Content = slices.Delete(n.Content, at+1-width, at+1)
		}
	}
	return nil
}

// slotIn returns the index in n.Content of the value that step names, and how
// many entries of Content that value takes up with its key.
func (d *Document) slotIn(n *yaml.Node, step, origin string) (at, width int, err error) {
	if isNull(n) {
		n.Kind, n.Tag, n.Value = yaml.MappingNode, "!!map", ""
	}
	switch n.Kind {
	case yaml.SequenceNode:
		at, err = itemIndex(n, step)
		return at, 1, err
	case yaml.MappingNode:
		if keyIndex(n, step) < 0 {
			key, value := &yaml.Node{Kind: yaml.ScalarNode, Value: step}, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
			d.mark(key, origin)
			d.mark(value, origin)
			n.Content = append(n.Content, key, value)
		}
		return keyIndex(n, step) + 1, 2, nil
	}
	return 0, 0, fmt.Errorf("%q comes after a single value, which has no keys; set that value as a whole", step)
}

func itemIndex(list *yaml.Node, step string) (int, error) {
	var names []string
	var sameMetric []int
	for i, item := range list.Content {
		names = append(names, itemName(list, i))
		if names[i] == step {
			return i, nil
		}
		if valueOf(item, "metric") == step {
			sameMetric = append(sameMetric, i)
		}
	}
	index, err := strconv.Atoi(step)
	switch {
	case err == nil && index >= 0 && index < len(list.Content):
		return index, nil
	case len(sameMetric) == 1:
		return sameMetric[0], nil
	case len(sameMetric) > 1:
		return 0, fmt.Errorf("several items have that metric; name one by its index, one of %v", sameMetric)
	case len(names) == 0:
		return 0, errors.New("the list is empty; set it as a whole")
	}
	return 0, fmt.Errorf("the list has no item %q; %s", step, problem.Suggest(step, names))
}

// mark says that an override put n here. A value from a file, as those under naive are, keeps that file's folder.
func (d *Document) mark(n *yaml.Node, origin string) {
	visit(n, func(n *yaml.Node) { d.sources[n] = source{file: d.sources[n].file, place: origin, overridden: true} })
}
