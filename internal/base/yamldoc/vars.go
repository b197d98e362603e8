package yamldoc

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// VarsKey is the top-level key that declares variables.
const VarsKey = "vars"

const varNamePattern = `[A-Za-z_][A-Za-z0-9_-]*`

var (
	varName = regexp.MustCompile(`^` + varNamePattern + `$`)
	// varReference also matches the escape $${, so that what follows one is not taken for a reference.
	varReference = regexp.MustCompile(`\$\$\{|\$\{\s*var:\s*([^{}]*?)\s*\}`)

	errTooLarge = fmt.Errorf("with its variables written out, the profile has over %d values or %d levels; use fewer", maxNodes, deepest)
)

// Vars are a document's variables. ${var:NAME} stands for one, as if its value were typed there.
type Vars struct {
	document *Document
	values   map[string]*yaml.Node
	// undeclared has the overrides of variables that no file declares, and that nothing has used so far.
	undeclared map[string]Override
	// within lists the variables that are being written out, outermost first.
	within []string
	budget int
}

// SetsVar reports whether the override is one for TakeVars.
func (o Override) SetsVar() bool { return o.Path == VarsKey || strings.HasPrefix(o.Path, VarsKey+".") }

// UsesVar reports whether the override's value refers to a variable.
func (o Override) UsesVar() (uses bool) {
	visit(o.value, func(n *yaml.Node) { uses = uses || varReference.MatchString(n.Value) })
	return uses
}

// TakeVars applies those of the overrides that set variables, and removes the variables from the document.
func (d *Document) TakeVars(overrides []Override) (*Vars, error) {
	v, err := d.takeVars(overrides)
	if err != nil {
		return nil, err
	}
	for _, included := range d.inclusions {
		name, err := v.inText(included.written.Value)
		if err != nil || name != included.name {
			return nil, fmt.Errorf("%s: %s: a variable in this name changes after the file is read; give it its value in this file, or with --set", d.placeOf(included.written), IncludeKey)
		}
	}
	return v, nil
}

func (d *Document) takeVars(overrides []Override) (*Vars, error) {
	v := &Vars{document: d, values: map[string]*yaml.Node{}, undeclared: map[string]Override{}, budget: maxNodes - weightOf(d.root)}
	for _, o := range overrides {
		if !o.SetsVar() {
			continue
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(o.Path, VarsKey+"."), ".")
		at := keyIndex(d.root, VarsKey)
		if o.Path != VarsKey && (at < 0 || keyIndex(d.root.Content[at+1], name) < 0) {
			v.undeclared[name] = o
		}
		o.value = d.clone(o.value) // it is applied once for each include, and later overrides change it
		if err := d.Apply(o); err != nil {
			return nil, err
		}
	}
	declared := d.Only([]string{VarsKey})
	mapping, err := d.take(VarsKey)
	if mapping == nil {
		return v, err
	}
	if len(mapping.Content) > 2*maxNames {
		return nil, declared.Locate(problem.At(VarsKey, "there are over %d variables; use fewer", maxNames))
	}
	err = entries(mapping, "NAME", func(name string, value *yaml.Node) error {
		v.values[name] = value
		if !varName.MatchString(name) {
			return errors.New("this cannot be a variable's name; use letters, digits, - and _, and begin with a letter")
		}
		return refuseCurlyQuotes(value)
	})
	return v, declared.Locate(problem.Under(VarsKey, err))
}

// Substitute writes the variables into a document. A value with a faulty reference stays as it is, and has a problem for Locate.
func (v *Vars) Substitute(d *Document) error { return v.substitute(d.root, 0) }

// Unused refuses an override of a variable that is neither declared nor used, since it would change nothing.
func (v *Vars) Unused() error {
	var unused []error
	for _, name := range slices.Sorted(maps.Keys(v.undeclared)) {
		unused = append(unused, v.undeclared[name].Errorf("the profile has no such variable; %s", problem.Suggest(name, v.declared())))
	}
	return errors.Join(unused...)
}

func (v *Vars) declared() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(v.values)), func(name string) bool { return v.undeclared[name].Path != "" })
}

// substitute works on the values below a mapping or a list.
func (v *Vars) substitute(n *yaml.Node, depth int) error {
	var problems problem.List
	content := make([]*yaml.Node, 0, len(n.Content))
	for i, child := range n.Content {
		if n.Kind == yaml.MappingNode && i%2 == 0 {
			content = append(content, child)
			continue
		}
		step := fmt.Sprint(len(content))
		if n.Kind == yaml.MappingNode {
			step = n.Content[i-1].Value
		}
		written, err := v.written(child, depth+1)
		problems.Add(step, err)
		switch {
		case err != nil:
			content = append(content, child)
		case n.Kind == yaml.SequenceNode && child.Kind == yaml.ScalarNode && written.Kind == yaml.SequenceNode:
			content = append(content, written.Content...)
		default:
			content = append(content, written)
		}
		if v.budget < 0 && err != nil {
			return problems.Err()
		}
	}
	n.Content = content
	return problems.Err()
}

// written returns n with its variables written out. A reference by itself may stand for a block or a list.
func (v *Vars) written(n *yaml.Node, depth int) (*yaml.Node, error) {
	switch {
	case depth > deepest:
		return nil, errTooLarge
	case n.Kind != yaml.ScalarNode:
		return n, v.substitute(n, depth)
	}
	match := varReference.FindStringSubmatch(n.Value)
	if match == nil {
		return n, nil
	}
	if match[0] != n.Value || match[0] == "$${" {
		text, err := v.inText(n.Value)
		if err == nil && text != n.Value {
			n.Value, n.Tag = text, "!!str"
		}
		return n, err
	}
	value, err := v.valueOf(match[1], depth)
	if err != nil {
		return nil, err
	}
	s := v.document.sources[value]
	s.variable, s.usedAt = n.Value, v.document.placeOf(n)
	v.document.sources[value] = s
	return value, nil
}

func (v *Vars) inText(text string) (_ string, err error) {
	text = varReference.ReplaceAllStringFunc(text, func(reference string) string {
		if reference == "$${" || err != nil {
			return reference
		}
		var value *yaml.Node
		value, err = v.valueOf(varReference.FindStringSubmatch(reference)[1], 0)
		if err == nil && value.Kind != yaml.ScalarNode {
			err = fmt.Errorf("%s is a list or a set of keys, which cannot be part of a text; write it by itself, or give it a single value", reference)
		}
		if err != nil {
			return reference
		}
		return value.Value
	})
	return text, err
}

// valueOf returns a copy of a variable's value, with the variables in that written out.
func (v *Vars) valueOf(name string, depth int) (*yaml.Node, error) {
	value, declared := v.values[name]
	switch first := slices.Index(v.within, name); {
	case !declared && len(v.values) == 0:
		return nil, fmt.Errorf("there is no variable %q; declare it at the top level, as in vars: {%[1]s: VALUE}", name)
	case !declared:
		return nil, fmt.Errorf("vars has no variable %q; %s", name, problem.Suggest(name, slices.Sorted(maps.Keys(v.values))))
	case isNull(value):
		return nil, fmt.Errorf("the variable %s has no value at %s; give it one under vars, or with --set vars.%[1]s=VALUE", name, v.document.placeOf(value))
	case first >= 0:
		return nil, fmt.Errorf("the variables form a cycle, %s -> %s, at %s; give one of them a plain value", strings.Join(v.within[first:], " -> "), name, v.document.placeOf(value))
	}
	delete(v.undeclared, name)
	v.budget -= weightOf(value)
	if v.budget < 0 || len(v.within) > deepest {
		return nil, errTooLarge
	}
	v.within = append(v.within, name)
	written, err := v.written(v.document.clone(value), depth)
	v.within = v.within[:len(v.within)-1]
	if err != nil {
		// The keys within the value are not in the document, so the problem stays with the reference.
		return nil, errors.New(problem.All(err)[0].Message)
	}
	return written, nil
}

// Filled is a text with its references to the environment filled in.
type Filled struct {
	// Text is what Decode reads.
	Text string
	// Saved is what Render writes. It keeps the references to secrets.
	Saved string
}

// Fill passes each value that has a ${ through fill, and returns problems for Locate. The path has list items by index.
func (d *Document) Fill(fill func(path []string, text string) (Filled, error)) error {
	var problems problem.List
	eachValue(d.root, nil, func(n *yaml.Node, path []string, _ int) {
		if !strings.Contains(n.Value, "${") {
			return
		}
		filled, err := fill(path, n.Value)
		problems.Add(strings.Join(path, "."), err)
		if err != nil || filled.Text == n.Value {
			return
		}
		s := d.sources[n]
		s.variable = n.Value
		if filled.Text != filled.Saved {
			s.filled = filled.Text
		}
		n.Value, n.Tag, n.Style, d.sources[n] = filled.Saved, "!!str", 0, s
		if s.filled == "" && plainValue.MatchString(n.Value) {
			n.Tag = "" // a saved number is written as one
		}
	})
	return problems.Err()
}

var plainValue = regexp.MustCompile(`^([0-9]+(\.[0-9]+)?|true|false)$`)
