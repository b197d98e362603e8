package yamldoc

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// maxShown bounds the list of problems: the first few usually cause the rest.
const maxShown = 20

func pairs(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
			if !yield(mapping.Content[i], mapping.Content[i+1]) {
				return
			}
		}
	}
}

// keyIndex is the index of key in a mapping's Content, or -1.
func keyIndex(mapping *yaml.Node, key string) int {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// valueOf is the text of a mapping's key, or "".
func valueOf(mapping *yaml.Node, key string) string {
	if at := keyIndex(mapping, key); at >= 0 {
		return mapping.Content[at+1].Value
	}
	return ""
}

// itemName is what a path calls a list item: its name, or else its index.
func itemName(list *yaml.Node, index int) string {
	return cmp.Or(valueOf(list.Content[index], "name"), strconv.Itoa(index))
}

// Has reports whether the document gives a value for a top-level key.
func (d *Document) Has(key string) bool {
	at := keyIndex(d.root, key)
	return at >= 0 && !isNull(d.root.Content[at+1])
}

// Only returns a view of the document with just the given top-level keys.
func (d *Document) Only(keys []string) *Document {
	view := d.view(&yaml.Node{Kind: yaml.MappingNode, Line: d.root.Line})
	for key, value := range pairs(d.root) {
		if slices.Contains(keys, key.Value) {
			view.root.Content = append(view.root.Content, key, value)
		}
	}
	return view
}

// Locate turns the problems in err into lines of "file:line: key: message", in the order of the files.
func (d *Document) Locate(err error) error {
	type located struct {
		file string
		line int
		text string
	}
	var all []located
	for _, p := range problem.All(err) {
		if len(all) > maxShown {
			break
		}
		n, key, note := d.find(p.Key)
		next := located{d.sources[n].file, n.Line, d.placeOf(n) + ": " + (&problem.Problem{Key: key, Message: p.Message}).Error() + note}
		if !slices.Contains(all, next) {
			all = append(all, next)
		}
	}
	slices.SortStableFunc(all, func(a, b located) int { return cmp.Or(cmp.Compare(a.file, b.file), a.line-b.line) })
	var lines []error
	for i, next := range all {
		if i == maxShown {
			next.text = "and more"
		}
		lines = append(lines, errors.New(next.text))
	}
	return errors.Join(lines...)
}

// find returns the deepest node on a path, the path with list items by name, and a note if a variable gave the value.
func (d *Document) find(path string) (place *yaml.Node, named, note string) {
	steps := strings.Split(path, ".")
	place = d.root
	for n, i := d.root, 0; i < len(steps); i++ {
		at, width := longestKey(n, steps[i:])
		switch {
		case at >= 0:
			place, n, i = n.Content[at], n.Content[at+1], i+width-1
		case n.Kind == yaml.SequenceNode:
			index, err := strconv.Atoi(steps[i])
			if err != nil {
				index, err = itemIndex(n, steps[i])
			}
			if err != nil || index < 0 || index >= len(n.Content) {
				return place, strings.Join(steps, "."), note
			}
			steps[i] = itemName(n, index)
			place, n = n.Content[index], n.Content[index]
		default:
			return place, strings.Join(steps, "."), note
		}
		s := d.sources[n]
		switch {
		case s.usedAt != "":
			place, note = n, fmt.Sprintf(" (the value of %s, used at %s)", s.variable, s.usedAt)
		case s.variable != "":
			note = fmt.Sprintf(" (the value of %s)", s.variable)
		}
		if s.overridden {
			place = n
		}
	}
	return place, strings.Join(steps, "."), note
}

// longestKey finds the key that the steps begin with, and how many it takes: the name of a form's field may have dots.
func longestKey(mapping *yaml.Node, steps []string) (at, width int) {
	for width = len(steps); width > 0; width-- {
		at = keyIndex(mapping, strings.Join(steps[:width], "."))
		if at >= 0 {
			return at, width
		}
	}
	return -1, 0
}
