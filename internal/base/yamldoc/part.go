package yamldoc

import "slices"

// With returns a view of the document in which a top-level key is as other has it. It is for rendering.
func (d *Document) With(key string, other *Document) *Document {
	root := *d.root
	root.Content = slices.Clone(root.Content)
	if at := keyIndex(&root, key); at >= 0 {
		root.Content = slices.Delete(root.Content, at, at+2)
	}
	root.Content = append(root.Content, other.Only([]string{key}).root.Content...)
	return &Document{name: d.name, root: &root, origins: d.origins}
}
