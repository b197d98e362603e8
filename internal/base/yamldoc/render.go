package yamldoc

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Edit returns what to write in place of a single value, or of all the values in a list of nothing else.
// The path has list items by name, as an override's does. A nil Edit changes nothing.
type Edit func(path, values []string) []string

// Render writes the document as YAML, with every value passed through edit.
func (d *Document) Render(edit Edit) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(edited(d.root, nil, edit)), encoder.Close())
	return out.Bytes(), err
}

// Visit is told of what an Edit would be given.
type Visit func(path, values []string)

func (v Visit) asEdit(path, values []string) []string {
	v(path, values)
	return values
}

// Walk visits every value in the document.
func (d *Document) Walk(visit Visit) { edited(d.root, nil, visit.asEdit) }

// Walk visits every value in the override, under the path that it would have in a document.
func (o Override) Walk(visit Visit) { edited(o.value, strings.Split(o.Path, "."), visit.asEdit) }

// Render writes the override's value as YAML, with every value passed through edit.
func (o Override) Render(edit Edit) (string, error) {
	n := edited(o.value, strings.Split(o.Path, "."), edit)
	n.Style |= yaml.FlowStyle
	text, err := yaml.Marshal(n)
	return strings.TrimSpace(string(text)), err
}

func edited(n *yaml.Node, path []string, edit Edit) *yaml.Node {
	out := *n
	out.Content = slices.Clone(n.Content)
	isNested := func(item *yaml.Node) bool { return item.Kind != yaml.ScalarNode }
	switch {
	case edit == nil:
	case n.Kind == yaml.ScalarNode:
		return withValue(n, edit(path, []string{n.Value})[0])
	case n.Kind == yaml.MappingNode:
		for i := 1; i < len(n.Content); i += 2 {
			out.Content[i] = edited(n.Content[i], append(slices.Clip(path), n.Content[i-1].Value), edit)
		}
	case slices.ContainsFunc(n.Content, isNested):
		for i, item := range n.Content {
			out.Content[i] = edited(item, append(slices.Clip(path), itemName(n, i)), edit)
		}
	default:
		values := make([]string, len(n.Content))
		for i, item := range n.Content {
			values[i] = item.Value
		}
		for i, value := range edit(path, values) {
			out.Content[i] = withValue(n.Content[i], value)
		}
	}
	return &out
}

func withValue(n *yaml.Node, value string) *yaml.Node {
	out := *n
	if value != n.Value {
		out.Value, out.Tag, out.Style = value, "!!str", yaml.DoubleQuotedStyle
	}
	return &out
}
