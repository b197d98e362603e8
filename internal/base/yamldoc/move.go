package yamldoc

import (
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

// copied returns a document that can be changed without changing this one.
func (d *Document) copied() *Document {
	out := &Document{name: d.name, sources: maps.Clone(d.sources)}
	out.root = out.clone(d.root)
	return out
}

// WithPaths returns a copy in which each file name that was written as a relative one has passed through move, which gets it as an absolute one.
func (d *Document) WithPaths(move func(path []string, file string) string) *Document {
	out := d.copied()
	eachValue(out.root, nil, func(n *yaml.Node, path []string, _ int) {
		if out.sources[n].anchored {
			n.Value = move(path, n.Value)
		}
	})
	return out
}

// Including returns a copy that includes a file, and takes from it the values that edit would change. A list is taken
// whole. Of the file's top-level keys, those in dropped are removed, unless the copy has its own.
func (d *Document) Including(file string, edit Edit, dropped []string) *Document {
	out := d.copied()
	pruneEdited(out.root, edited(out.root, nil, edit))
	out.root.Content = slices.Insert(out.root.Content, 0, textNode(IncludeKey), textNode(file))
	for _, key := range dropped {
		if !d.Has(key) {
			out.root.Content = append(out.root.Content, textNode(key), &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Value: "null"})
		}
	}
	return out
}

// pruneEdited removes from a mapping each value that is otherwise in its edited twin.
func pruneEdited(mapping, twin *yaml.Node) {
	var kept []*yaml.Node
	for i := 1; i < len(mapping.Content); i += 2 {
		value := mapping.Content[i]
		keeps := sameValue(value, twin.Content[i])
		if !keeps && value.Kind == yaml.MappingNode {
			pruneEdited(value, twin.Content[i])
			keeps = len(value.Content) > 0
		}
		if keeps {
			kept = append(kept, mapping.Content[i-1], value)
		}
	}
	mapping.Content = kept
}

// Equal reports whether two documents have the same keys, in any order, and the same values.
func (d *Document) Equal(other *Document) bool { return sameValue(d.root, other.root) }

func sameValue(a, b *yaml.Node) bool {
	if a.Kind != b.Kind || a.Value != b.Value || len(a.Content) != len(b.Content) {
		return false
	}
	for key, value := range pairs(a) {
		at := keyIndex(b, key.Value)
		if at < 0 || !sameValue(value, b.Content[at+1]) {
			return false
		}
	}
	return a.Kind == yaml.MappingNode || slices.EqualFunc(a.Content, b.Content, sameValue)
}

// Name is what the document was read from.
func (d *Document) Name() string { return d.name }
