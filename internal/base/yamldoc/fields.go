package yamldoc

import (
	"reflect"
	"strings"
)

// field is a struct field that a YAML key fills, as its tags describe it.
type field struct {
	reflect.StructField
	key      string
	required bool
	// forTypes limits the key to items whose "type" is one of these.
	forTypes []string
	enum     []string
	// path marks text that names a file, relative to the document's folder.
	path bool
}

// fieldsOf lists a struct's tagged fields, with those of inline structs in their place.
func fieldsOf(t reflect.Type) []field {
	var fields []field
	for i := range t.NumField() {
		f := t.Field(i)
		switch key := f.Tag.Get("yaml"); key {
		case "", "-":
		case ",inline":
			for _, inner := range fieldsOf(f.Type) {
				inner.Index = append([]int{i}, inner.Index...)
				fields = append(fields, inner)
			}
		default:
			fields = append(fields, field{f, key, f.Tag.Get("required") == "true", tagList(f, "for"), tagList(f, "enum"), f.Tag.Get("path") == "true"})
		}
	}
	return fields
}

func tagList(f reflect.StructField, tag string) []string {
	return strings.FieldsFunc(f.Tag.Get(tag), func(r rune) bool { return r == ',' })
}
