package yamldoc

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// Decode fills the struct that into points to, and returns problems for Locate.
//
// Keys are the fields' yaml tags. The tags required, enum and for restrict them,
// optional lifts required from an inline struct's keys, path marks a file name, and a SetDefaults method runs before a value's keys are filled in.
func Decode[T any](d *Document, into *T) error {
	return d.decode(d.root, reflect.ValueOf(into).Elem(), nil)
}

// maxNames bounds a map, such as that of routes or headers, whose entries are checked against each other.
const maxNames = 1000

var curlyQuoted = regexp.MustCompile(`^[“„‘].*[”“’]$`)

var errEmptyItem = errors.New("the item is empty; fill it in, or remove it")

type defaulter interface{ SetDefaults() }

func (d *Document) decode(n *yaml.Node, v reflect.Value, enum []string) error {
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	if withDefaults, ok := v.Addr().Interface().(defaulter); ok {
		withDefaults.SetDefaults()
	}
	fromText, takesText := v.Addr().Interface().(encoding.TextUnmarshaler)
	switch {
	case refuseCurlyQuotes(n) != nil:
		return refuseCurlyQuotes(n)
	case takesText && n.Kind == yaml.ScalarNode:
		return blameReference(n, fromText.UnmarshalText([]byte(d.textOf(n))))
	case v.Kind() == reflect.Struct && len(fieldsOf(v.Type())) > 0:
		return d.decodeStruct(n, v)
	case v.Type() == reflect.TypeFor[Paths]():
		return d.decodePaths(n, v)
	case v.Kind() == reflect.Map:
		return d.decodeMap(n, v)
	case v.Kind() == reflect.Slice && !takesText:
		return d.decodeList(n, v, enum)
	case n.Kind != yaml.ScalarNode:
		return errors.New("this must be a single value; if it is text that begins with { or [, put quotes around it")
	}
	return blameReference(n, decodeScalar(d.textOf(n), v, enum))
}

// otherReference is a variable as a shell or another tool has it: ${RATE}, $RATE or ${vars.rate}.
var otherReference = regexp.MustCompile(`\$\{(?:\w+\.)?(\w+)\}|\$([A-Za-z_]\w*)`)

// blameReference replaces the error for a value that has such a variable, which is then the cause.
func blameReference(n *yaml.Node, err error) error {
	match := otherReference.FindStringSubmatch(n.Value)
	if err == nil || match == nil {
		return err
	}
	return fmt.Errorf("%s means nothing here; write ${env:%s} for an environment variable, or ${var:%[2]s} for one under vars", match[0], match[1]+match[2])
}

func refuseCurlyQuotes(n *yaml.Node) error {
	if n.Style == 0 && curlyQuoted.MatchString(n.Value) {
		return errors.New(`YAML takes curly quotes for part of the text; replace them with straight ones, as in "text"`)
	}
	return nil
}

// entries calls fill for each key that has a value, and refuses repeated keys.
func entries(n *yaml.Node, example string, fill func(key string, value *yaml.Node) error) error {
	if n.Kind != yaml.MappingNode && !isNull(n) {
		return fmt.Errorf("this must be a set of keys; write {%s: ...}, with a space after each colon", example)
	}
	var problems problem.List
	lines, mistakes := map[string]int{}, 0
	for key, value := range pairs(n) {
		if first, repeated := lines[key.Value]; repeated {
			problems.Add(key.Value, givenTwice(first, key.Line))
			continue
		}
		lines[key.Value] = key.Line
		if err := fill(key.Value, value); err != nil {
			problems.Add(key.Value, err)
			mistakes++
			if mistakes > maxShown {
				break
			}
		}
	}
	return problems.Err()
}

func (d *Document) decodeStruct(n *yaml.Node, v reflect.Value) error {
	fields := fieldsOf(v.Type())
	itemType := typeOf(n, fields)
	applies := func(f field) bool {
		return len(f.forTypes) == 0 || itemType == "" || slices.Contains(f.forTypes, itemType)
	}
	var known []string
	for _, f := range fields {
		if applies(f) {
			known = append(known, f.key)
		}
	}
	err := entries(n, known[0], func(key string, value *yaml.Node) error {
		at := slices.IndexFunc(fields, func(f field) bool { return f.key == key })
		if at < 0 {
			return unknownKey(key, value, known)
		}
		switch f := fields[at]; {
		case !applies(f):
			return fmt.Errorf("type %s has no such key, only %s; remove it", itemType, strings.Join(f.forTypes, ", "))
		case !isNull(value), mayBeEmpty(f.Type):
			if f.path {
				d.anchor(value)
			}
			return d.decode(value, v.FieldByIndex(f.Index), f.enum)
		}
		return errors.New("the key has no value; give it one, or remove it")
	})
	if err != nil {
		return err // a missing key is usually the misspelt one
	}
	var problems problem.List
	for _, f := range fields {
		if f.required && (len(f.forTypes) == 0 || slices.Contains(f.forTypes, itemType)) && keyIndex(n, f.key) < 0 {
			problems.Addf(f.key, "the key is missing; add it. %s", f.Tag.Get("doc"))
		}
	}
	return problems.Err()
}

// anchor makes file names absolute, in the document too, so that a saved copy of it works from anywhere.
func (d *Document) anchor(n *yaml.Node) {
	if n.Kind == yaml.ScalarNode && n.Value != "" && !isNull(n) && !filepath.IsAbs(d.textOf(n)) {
		n.Value, n.Tag = filepath.Join(d.dirOf(n), n.Value), "!!str"
		s := d.sources[n]
		s.anchored = true
		if s.filled != "" {
			s.filled = filepath.Join(d.dirOf(n), s.filled)
		}
		d.sources[n] = s
	}
	for _, item := range n.Content {
		d.anchor(item)
	}
}

// mayBeEmpty is true of blocks and lists, whose entries may all be commented out.
func mayBeEmpty(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	takesText := reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
	return !takesText && (t.Kind() == reflect.Struct || t.Kind() == reflect.Map || t.Kind() == reflect.Slice)
}

// typeOf returns the item's "type", or "" if it has no valid one.
func typeOf(n *yaml.Node, fields []field) string {
	for _, f := range fields {
		if f.key == "type" {
			name, _ := oneOf(valueOf(n, "type"), f.enum) // reported when the key is decoded
			return name
		}
	}
	return ""
}

func unknownKey(key string, value *yaml.Node, known []string) error {
	if strings.Contains(key, noBreakSpace) {
		return errors.New("unknown key; it has a no-break space, as pasted text often does, so type a plain one there")
	}
	if isNull(value) && strings.Contains(key, ":") {
		return errors.New("unknown key; put a space after the colon")
	}
	return fmt.Errorf("unknown key; %s", problem.Suggest(key, known))
}

func (d *Document) decodeMap(n *yaml.Node, v reflect.Value) error {
	if len(n.Content) > 2*maxNames {
		return fmt.Errorf("there are over %d names here; use fewer", maxNames)
	}
	v.Set(reflect.MakeMap(v.Type()))
	return entries(n, "NAME", func(key string, value *yaml.Node) error {
		item := reflect.New(v.Type().Elem()).Elem()
		if isNull(value) && !mayBeEmpty(item.Type()) {
			return errors.New(`the key has no value; give it one, if only ""`)
		}
		err := d.decode(value, item, nil)
		v.SetMapIndex(reflect.ValueOf(key).Convert(v.Type().Key()), item)
		return err
	})
}

func (d *Document) decodeList(n *yaml.Node, v reflect.Value, enum []string) error {
	items := n.Content
	switch {
	case n.Kind == yaml.MappingNode:
		return errors.New(`this must be a list; begin each item with "- "`)
	case n.Kind == yaml.ScalarNode && !isNull(n):
		items = []*yaml.Node{n}
	}
	var problems problem.List
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, mistakes := 0, 0; i < len(items) && mistakes <= maxShown; i++ {
		err := errEmptyItem
		if !isNull(items[i]) {
			err = d.decode(items[i], v.Index(i), enum)
		}
		if err != nil {
			problems.Add(strconv.Itoa(i), err)
			mistakes++
		}
	}
	return problems.Err()
}

func decodeScalar(text string, v reflect.Value, enum []string) (err error) {
	switch {
	case v.Type() == reflect.TypeFor[time.Duration]():
		var d time.Duration
		d, err = units.ParseDuration(text)
		v.SetInt(int64(d))
	case v.Kind() == reflect.String:
		text, err = oneOf(text, enum)
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		text, err = oneOf(text, []string{"true", "false", "yes", "no", "on", "off"})
		v.SetBool(text == "true" || text == "yes" || text == "on")
	case v.CanFloat():
		var number float64
		number, err = units.ParseNumber(text)
		v.SetFloat(number)
	default:
		err = decodeWhole(text, v)
	}
	return err
}

func oneOf(text string, enum []string) (string, error) {
	if len(enum) == 0 {
		return text, nil
	}
	for _, choice := range enum {
		if strings.EqualFold(choice, strings.TrimSpace(text)) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("%q is not one of the choices; %s", text, problem.Suggest(text, enum))
}

// decodeWhole takes 100000, 100_000 and 1e5. A leading zero does not make it octal.
func decodeWhole(text string, v reflect.Value) error {
	digits := strings.ReplaceAll(strings.TrimSpace(text), "_", "")
	if number, err := units.ParseNumber(digits); err == nil && strings.ContainsAny(digits, "eE") && number == math.Trunc(number) {
		digits = strconv.FormatFloat(number, 'f', 0, 64)
	}
	signed, err := strconv.ParseInt(digits, 10, 64)
	unsigned, unsignedErr := strconv.ParseUint(digits, 10, 64)
	switch {
	case v.CanInt() && err == nil && !v.OverflowInt(signed):
		v.SetInt(signed)
	case v.CanUint() && unsignedErr == nil && !v.OverflowUint(unsigned):
		v.SetUint(unsigned)
	case err == nil || errors.Is(err, strconv.ErrRange):
		return fmt.Errorf("%s is out of range; write a smaller number, from 0 up", text)
	default:
		return fmt.Errorf("%q is not a whole number; write digits only, such as 100000", text)
	}
	return nil
}

// field is a struct field that a YAML key fills, as its tags describe it.
type field struct {
	reflect.StructField
	key      string
	required bool
	// forTypes limits the key to items whose "type" is one of these.
	forTypes []string
	enum     []string
	// path marks text that names a file, relative to the folder of the file that it stands in.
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
				inner.required = inner.required && !slices.Contains(tagList(f, "optional"), inner.key)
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
