package yamldoc

import (
	"cmp"
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Rewriting says which top-level keys Rewrite writes anew.
type Rewriting struct {
	Keys []string
	// Origin is the path of what a list's item was made from, so that its errors name that line. It is empty for a new item.
	Origin func(key string, index int) string
	// Text returns what must be written for the text at a path to be read back as it is.
	Text func(path []string, text string) string
	// Place is what errors say, in place of file and line, of a value that has no origin.
	Place string
}

// Rewrite returns a copy of the document in which some top-level keys say what from has, and all are in the order of
// T's fields. It is the reverse of Decode: defaults, and keys that an item's type does not have, are left out.
// Text that came from a reference is written as that reference.
func Rewrite[T any](d *Document, from *T, how Rewriting) *Document {
	out := &Document{name: d.name, root: &yaml.Node{Kind: yaml.MappingNode, Line: d.root.Line}, sources: maps.Clone(d.sources)}
	e := encoder{Document: out, how: how, references: map[string]*yaml.Node{}}
	visit(d.root, func(n *yaml.Node) {
		if s := d.sources[n]; s.filled != "" || s.anchored {
			e.references[d.textOf(n)] = n
		}
	})
	v := reflect.ValueOf(from).Elem()
	for _, f := range fieldsOf(v.Type()) {
		if !slices.Contains(how.Keys, f.key) {
			out.root.Content = append(out.root.Content, d.Only([]string{f.key}).root.Content...)
			continue
		}
		pair := e.pair(v, f, nil)
		if pair == nil {
			continue
		}
		e.place(source{place: how.Place}, 0, pair...)
		if pair[1].Kind == yaml.SequenceNode {
			pair[1].Style = 0
			e.placeItems(d, f.key, pair[1])
		}
		out.root.Content = append(out.root.Content, pair...)
	}
	return out
}

type encoder struct {
	*Document
	how Rewriting
	// references has, by the text that it stands for, each value that is written otherwise.
	references map[string]*yaml.Node
}

func (e encoder) placeItems(original *Document, key string, list *yaml.Node) {
	for i, item := range list.Content {
		path := e.how.Origin(key, i)
		if path != "" {
			origin, _, _ := original.find(path)
			e.place(original.sources[origin], origin.Line, item)
		}
	}
}

func (e encoder) place(at source, line int, roots ...*yaml.Node) {
	for _, root := range roots {
		visit(root, func(n *yaml.Node) {
			s := e.sources[n]
			s.file, s.place, s.usedAt = at.file, at.place, ""
			n.Line, e.sources[n] = line, s
		})
	}
}

// pair returns a field's key and value, or nil if leaving it out says the same.
func (e encoder) pair(parent reflect.Value, f field, path []string) []*yaml.Node {
	usual := reflect.New(parent.Type())
	if withDefaults, ok := usual.Interface().(defaulter); ok {
		withDefaults.SetDefaults()
	}
	v := parent.FieldByIndex(f.Index)
	isEmpty := slices.Contains([]reflect.Kind{reflect.String, reflect.Slice, reflect.Map}, v.Kind()) && v.Len() == 0
	if !f.required && (isEmpty || reflect.DeepEqual(v.Interface(), usual.Elem().FieldByIndex(f.Index).Interface())) {
		return nil
	}
	return []*yaml.Node{textNode(f.key), e.encode(v, append(slices.Clip(path), f.key))}
}

func (e encoder) encode(v reflect.Value, path []string) *yaml.Node {
	v = reflect.Indirect(v)
	toText, givesText := v.Interface().(encoding.TextMarshaler)
	switch {
	case givesText:
		text, _ := toText.MarshalText() // Decode refuses the empty text of a failure
		return &yaml.Node{Kind: yaml.ScalarNode, Value: string(text)}
	case v.Type() == reflect.TypeFor[time.Duration]():
		return &yaml.Node{Kind: yaml.ScalarNode, Value: exactDuration(time.Duration(v.Int()))}
	case v.Kind() == reflect.Struct:
		return e.encodeStruct(v, path)
	case v.Kind() == reflect.Map:
		n, names := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}, v.MapKeys()
		slices.SortFunc(names, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
		for _, name := range names {
			n.Content = append(n.Content, textNode(name.String()), e.encode(v.MapIndex(name), append(slices.Clip(path), name.String())))
		}
		return n
	case v.Kind() == reflect.Slice:
		n := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
		for i := range v.Len() {
			n.Content = append(n.Content, e.encode(v.Index(i), append(slices.Clip(path), strconv.Itoa(i))))
		}
		return n
	case v.Kind() == reflect.String && e.references[v.String()] != nil:
		return e.clone(e.references[v.String()])
	case v.Kind() == reflect.String:
		n := textNode(e.how.Text(path, v.String()))
		if n.Value != v.String() {
			e.sources[n] = source{filled: v.String()}
		}
		return n
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(v.Interface())}
}

func (e encoder) encodeStruct(v reflect.Value, path []string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
	for _, f := range fieldsOf(v.Type()) {
		if len(f.forTypes) == 0 || slices.Contains(f.forTypes, valueOf(n, "type")) {
			n.Content = append(n.Content, e.pair(v, f, path)...)
		}
	}
	return n
}

var plainText = regexp.MustCompile(`^[A-Za-z][\w-]*$`)

func textNode(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if !plainText.MatchString(text) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

// exactDuration writes 90s for 1m30s, and 5m for 5m0s.
func exactDuration(d time.Duration) string {
	switch {
	case d > 2*time.Minute && d%time.Minute == 0:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d%time.Second == 0:
		return fmt.Sprintf("%ds", d/time.Second)
	}
	return strings.Replace(d.String(), "µ", "u", 1)
}
