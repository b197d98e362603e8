package yamldoc

import (
	"bytes"
	"encoding"
	"encoding/json"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"
)

// Patterns for the quantities that package units reads, in the syntax that RE2 and ECMAScript share.
const (
	NumberPattern   = `([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?`
	DurationPattern = `0|(([0-9]+\.?[0-9]*|\.[0-9]+) *(ns|us|µs|ms|s|m|h) *)+`
	RatePattern     = NumberPattern + ` */ *[smh]`
	RatioPattern    = NumberPattern + ` *%`
)

// Scalar describes the text that a type's UnmarshalText takes.
type Scalar struct {
	Patterns []string
	Words    []string
	// Number is set if a bare number will do.
	Number bool
}

// SchemaOptions holds what a struct's tags cannot say.
type SchemaOptions struct {
	Title string
	// Scalars narrows types that have an UnmarshalText. Any other such type takes any single value.
	Scalars map[reflect.Type]Scalar
	// Overrides describes, by key, the top-level mappings that TakeOverrides removes.
	Overrides map[string]string
}

// node is a JSON Schema of draft 7, the newest that every editor reads.
type node struct {
	Draft       string           `json:"$schema,omitempty"`
	Title       string           `json:"title,omitempty"`
	Description string           `json:"description,omitempty"`
	Ref         string           `json:"$ref,omitempty"`
	Type        []string         `json:"type,omitempty"`
	Enum        []string         `json:"enum,omitempty"`
	Pattern     string           `json:"pattern,omitempty"`
	Minimum     *int             `json:"minimum,omitempty"`
	Maximum     *int             `json:"maximum,omitempty"`
	Items       *node            `json:"items,omitempty"`
	Required    []string         `json:"required,omitempty"`
	Properties  map[string]*node `json:"properties,omitempty"`
	Names       *node            `json:"propertyNames,omitempty"`
	// Others is false or a *node.
	Others      any              `json:"additionalProperties,omitempty"`
	AnyOf       []*node          `json:"anyOf,omitempty"`
	AllOf       []*node          `json:"allOf,omitempty"`
	If          *node            `json:"if,omitempty"`
	Then        *node            `json:"then,omitempty"`
	Definitions map[string]*node `json:"definitions,omitempty"`
}

// Schema describes, as a JSON Schema, the documents that Decode reads into a T.
// It asks for choices and units in their usual letter case, although Decode takes any.
func Schema[T any](options SchemaOptions) ([]byte, error) {
	d := schemaBuilder{scalars: options.Scalars, definitions: map[string]*node{}}
	root := d.mapping(reflect.TypeFor[T]())
	root.Draft, root.Title, root.Definitions = "http://json-schema.org/draft-07/schema#", options.Title, d.definitions
	d.definitions["reference"] = &node{Type: []string{"string"}, Pattern: `\$\{ *(env|var):`}
	root.Properties[IncludeKey] = &node{
		Description: "A file, or a list of files, whose keys this one builds on. Blocks merge key by key, null removes a key, and a list replaces the earlier one.",
		Type:        []string{"string", "array", "null"}, Items: &node{Type: []string{"string"}},
	}
	root.Properties[VarsKey] = &node{
		Description: "Values for ${var:NAME}. One without a value must get it from an including file, or from --set vars.NAME=VALUE.",
		Type:        []string{"object", "null"}, Names: &node{Pattern: varName.String()},
	}
	for key, description := range options.Overrides {
		root.Properties[key] = &node{Description: description, Type: []string{"object", "null"}}
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(root)
	return out.Bytes(), err
}

// schemaBuilder follows the same cases as Document.decode.
type schemaBuilder struct {
	scalars     map[reflect.Type]Scalar
	definitions map[string]*node
	// inList is set within a list's item. Only that has to be complete: any other block may get its keys from another file.
	inList bool
}

// stated describes what may be written for a value: the value, a reference, or null to remove an included one.
func (d schemaBuilder) stated(value *node) *node {
	choices := []*node{value, {Ref: "#/definitions/reference"}}
	if !d.inList {
		choices = append(choices, &node{Type: []string{"null"}})
	}
	return &node{AnyOf: choices}
}

func (d schemaBuilder) value(t reflect.Type, enum []string) *node {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[time.Duration]():
		return d.define(t, Scalar{Patterns: []string{DurationPattern}}.node)
	case readsText(t) && hasKeys(t):
		return d.define(t, func() *node { return &node{AnyOf: []*node{d.text(t), d.mapping(t)}} })
	case readsText(t):
		return d.define(t, func() *node { return d.text(t) })
	case hasKeys(t):
		return d.define(t, func() *node { return d.mapping(t) })
	case t == reflect.TypeFor[Paths]():
		return &node{Type: []string{"object"}}
	case t.Kind() == reflect.Map:
		return &node{Type: []string{"object", "null"}, Others: d.stated(d.value(t.Elem(), nil))}
	case t.Kind() == reflect.Slice:
		return d.list(t.Elem(), enum)
	case len(enum) > 0:
		return &node{Enum: enum}
	case t.Kind() == reflect.Bool:
		return &node{Type: []string{"boolean", "string"}, Pattern: "^(true|false|yes|no|on|off)$"}
	case zero.CanFloat():
		return &node{Type: []string{"number"}}
	case zero.CanInt(), zero.CanUint():
		// YAML 1.2 takes 100_000 for text.
		return &node{Type: []string{"integer", "string"}, Pattern: "^[0-9][0-9_]*$"}
	}
	return anyScalar()
}

func anyScalar() *node { return &node{Type: []string{"string", "number", "boolean"}} }

func readsText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func hasKeys(t reflect.Type) bool { return t.Kind() == reflect.Struct && len(fieldsOf(t)) > 0 }

// define describes a named type once. The reference is wrapped, since draft 7 ignores a description beside one.
func (d schemaBuilder) define(t reflect.Type, describe func() *node) *node {
	if t.Name() == "" {
		return describe()
	}
	name := path.Base(t.PkgPath()) + "." + t.Name()
	if d.inList && hasKeys(t) {
		name += ".item"
	}
	if d.definitions[name] == nil {
		d.definitions[name] = &node{} // for a type that contains itself
		d.definitions[name] = describe()
	}
	return &node{AllOf: []*node{{Ref: "#/definitions/" + name}}}
}

func (d schemaBuilder) text(t reflect.Type) *node {
	if scalar, known := d.scalars[t]; known {
		return scalar.node()
	}
	return anyScalar()
}

func (s Scalar) node() *node {
	var choices []*node
	if len(s.Words) > 0 {
		choices = append(choices, &node{Enum: s.Words})
	}
	if len(s.Patterns) > 0 {
		choices = append(choices, &node{Type: []string{"string"}, Pattern: "^(" + strings.Join(s.Patterns, "|") + ")$"})
	}
	if s.Number {
		choices = append(choices, &node{Type: []string{"number"}})
	} else if slices.Contains(s.Patterns, DurationPattern) {
		choices = append(choices, &node{Type: []string{"integer"}, Minimum: new(int), Maximum: new(int)})
	}
	return &node{AnyOf: choices}
}

func (d schemaBuilder) list(item reflect.Type, enum []string) *node {
	d.inList = true
	list := &node{Type: []string{"array", "null"}, Items: d.stated(d.value(item, enum))}
	if mayBeEmpty(item) {
		return list
	}
	lone := d.value(item, enum)
	if hasKeys(item) {
		lone = d.text(item)
	}
	return &node{AnyOf: []*node{list, lone}}
}

func (d schemaBuilder) mapping(t reflect.Type) *node {
	n := &node{Type: []string{"object"}, Properties: map[string]*node{}, Others: false}
	fields := fieldsOf(t)
	for _, f := range fields {
		property := d.stated(d.value(f.Type, f.enum))
		property.Description = f.Tag.Get("doc")
		n.Properties[f.key] = property
		if d.inList && f.required && len(f.forTypes) == 0 {
			n.Required = append(n.Required, f.key)
		}
		if f.key == "type" {
			for _, itemType := range f.enum {
				n.AllOf = append(n.AllOf, keysOfType(itemType, fields))
			}
		}
	}
	if len(n.Required) == 0 && mayBeEmpty(t) {
		n.Type = append(n.Type, "null")
	}
	return n
}

// keysOfType limits an item of one type to the keys that apply to it.
func keysOfType(itemType string, fields []field) *node {
	then := &node{Names: &node{}}
	for _, f := range fields {
		own := slices.Contains(f.forTypes, itemType)
		if own || len(f.forTypes) == 0 {
			then.Names.Enum = append(then.Names.Enum, f.key)
		}
		if own && f.required {
			then.Required = append(then.Required, f.key)
		}
	}
	return &node{If: &node{Required: []string{"type"}, Properties: map[string]*node{"type": {Enum: []string{itemType}}}}, Then: then}
}
