package starter

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// These helpers treat a nil node as empty.

func children(n *yaml.Node) []*yaml.Node {
	if n == nil {
		return nil
	}
	return n.Content
}

func indexOf(mapping *yaml.Node, key string) int {
	for i := 0; i < len(children(mapping)); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func get(mapping *yaml.Node, key string) *yaml.Node {
	if at := indexOf(mapping, key); at >= 0 {
		return mapping.Content[at+1]
	}
	return nil
}

// put replaces the key's value, or adds the key at the end with a comment above it.
func put(mapping *yaml.Node, key string, value *yaml.Node, comment string) {
	if at := indexOf(mapping, key); at >= 0 {
		mapping.Content[at+1] = value
		return
	}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key, HeadComment: comment}, value)
}

func remove(mapping *yaml.Node, key string) {
	if at := indexOf(mapping, key); at >= 0 {
		mapping.Content = slices.Delete(mapping.Content, at, at+2)
	}
}

// keepUsed removes the keys that are neither named, nor named in turn by one that stays.
func keepUsed(mapping *yaml.Node, names []string) {
	for _, name := range slices.Clone(names) {
		if value := get(mapping, name); value != nil && value.Kind == yaml.MappingNode {
			names = append(names, scalarsIn(value)...)
		}
	}
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		if key := mapping.Content[i].Value; !slices.Contains(names, key) {
			remove(mapping, key)
		}
	}
}

// scalarsIn lists the values under n, without the keys.
func scalarsIn(n *yaml.Node) []string {
	if n != nil && n.Kind == yaml.ScalarNode {
		return []string{n.Value}
	}
	var all []string
	for i, child := range children(n) {
		if n.Kind != yaml.MappingNode || i%2 == 1 {
			all = append(all, scalarsIn(child)...)
		}
	}
	return all
}

func stripComments(n *yaml.Node) {
	n.HeadComment, n.LineComment, n.FootComment = "", "", ""
	for _, child := range n.Content {
		stripComments(child)
	}
}
