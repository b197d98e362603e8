package yamldoc

import (
	"cmp"
	"fmt"
	"path/filepath"

	"go.yaml.in/yaml/v3"
)

// source says where a node came from. The zero value stands for the document's own file.
type source struct {
	// file is an included file.
	file string
	// place stands in for file and line: it is an override's origin, or a place in a file that is not at hand.
	place string
	// overridden is set if an override put the node here.
	overridden bool
	// variable is the reference that the node replaced, and usedAt is where that stood.
	variable, usedAt string
	// filled is what to decode in place of the node's text, which then stays a reference when it is rendered.
	filled string
	// anchored is set if the node was a relative path, which has been made absolute.
	anchored bool
}

func (d *Document) placeOf(n *yaml.Node) string {
	s := d.sources[n]
	return cmp.Or(s.place, fmt.Sprintf("%s:%d", cmp.Or(s.file, d.name), n.Line))
}

// dirOf is the folder that a relative path in n starts from.
func (d *Document) dirOf(n *yaml.Node) string {
	dir := filepath.Dir(cmp.Or(d.sources[n].file, d.name))
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return dir
	}
	return absolute
}

// Dir is the folder of the document's own file.
func (d *Document) Dir() string { return d.dirOf(nil) }

func (d *Document) textOf(n *yaml.Node) string { return cmp.Or(d.sources[n].filled, n.Value) }

// view is a document with another root, whose nodes keep their sources.
func (d *Document) view(root *yaml.Node) *Document {
	return &Document{name: d.name, root: root, sources: d.sources}
}

func (d *Document) clone(n *yaml.Node) *yaml.Node {
	out := *n
	out.Content = make([]*yaml.Node, len(n.Content))
	for i, child := range n.Content {
		out.Content[i] = d.clone(child)
	}
	d.sources[&out] = d.sources[n]
	return &out
}

// visit calls do for n and for every node below it, keys included.
func visit(n *yaml.Node, do func(*yaml.Node)) {
	do(n)
	for _, child := range n.Content {
		visit(child, do)
	}
}

// weight is what a node counts for against maxNodes, without those below it.
func weight(n *yaml.Node) int { return 1 + len(n.Value)/64 }

func weightOf(root *yaml.Node) (total int) {
	visit(root, func(n *yaml.Node) { total += weight(n) })
	return total
}

// Places says where each node of a document was written. With it, a rendered copy still names the user's files and lines.
type Places []PlaceRun

// PlaceRun is the place of some nodes in a row.
type PlaceRun struct {
	Place string `json:"at"`
	Nodes int    `json:"n"`
}

// Places is for SetPlaces on the document that Render writes.
func (d *Document) Places() (places Places) {
	visit(d.root, func(n *yaml.Node) {
		place := d.placeOf(n)
		if len(places) == 0 || places[len(places)-1].Place != place {
			places = append(places, PlaceRun{Place: place})
		}
		places[len(places)-1].Nodes++
	})
	return places
}

// SetPlaces makes errors name the given places.
func (d *Document) SetPlaces(places Places) {
	used := 0
	visit(d.root, func(n *yaml.Node) {
		if len(places) == 0 {
			return
		}
		d.sources[n] = source{place: places[0].Place}
		used++
		if used >= places[0].Nodes {
			places, used = places[1:], 0
		}
	})
}
