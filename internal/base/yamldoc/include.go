package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// IncludeKey is the top-level key that names other files.
const IncludeKey = "include"

const (
	maxIncludeDepth = 8
	maxIncluded     = 64
)

// Includes says how a document takes in the files that it names.
type Includes struct {
	// Overrides are those of variables, which a file's name may use.
	Overrides []Override
	// Env fills in the environment variables in a file's name.
	Env func(text string) (string, error)
	// Own are the top-level keys that describe a file itself, and so are not taken from another.
	Own []string
}

// inclusion is a file's name as it was written, and as it read with the variables that were known by then.
type inclusion struct {
	written *yaml.Node
	name    string
}

type openFile struct {
	name string
	info os.FileInfo
}

type includer struct {
	Includes
	*Document
	// roots has each file once, after those that it includes.
	roots []*yaml.Node
	read  []openFile
	nodes int
}

// Include merges the document with the files that it names, and those that they name.
// Mappings merge key by key, and null removes a key. Any other value replaces the earlier one whole.
// A file wins over those that it includes, and a later include over an earlier one.
func (d *Document) Include(how Includes) error {
	if keyIndex(d.root, IncludeKey) < 0 {
		return nil
	}
	info, _ := os.Stat(d.name) // text from a program has no file, which nothing can then include
	in := &includer{Includes: how, Document: d, nodes: weightOf(d.root)}
	if err := in.gather(d.root, []openFile{{d.name, info}}, nil); err != nil {
		return err
	}
	merged := &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Line: d.root.Line}
	for _, root := range in.roots {
		merge(merged, root)
	}
	d.root = merged
	return nil
}

// gather reads what root includes. chain ends with root's own file, and outer has the roots of those before it.
func (in *includer) gather(root *yaml.Node, chain []openFile, outer []*yaml.Node) error {
	file := in.view(root)
	names, err := file.take(IncludeKey)
	if err != nil {
		return err
	}
	items := []*yaml.Node{names}
	if names == nil || isNull(names) {
		items = nil
	} else if names.Kind == yaml.SequenceNode {
		items = names.Content
	}
	outer = append(slices.Clip(outer), root)
	for _, item := range items {
		inner, opened, err := in.open(item, chain, outer)
		if err == nil && inner != nil {
			err = in.gather(inner, append(slices.Clip(chain), opened), outer)
		}
		if err != nil {
			return err
		}
	}
	in.roots = append(in.roots, root)
	return nil
}

// open returns no root for a file of comments, nor for one that was read before: read again, it would undo what came in between.
func (in *includer) open(item *yaml.Node, chain []openFile, outer []*yaml.Node) (*yaml.Node, openFile, error) {
	refuse := func(format string, args ...any) (*yaml.Node, openFile, error) {
		return nil, openFile{}, fmt.Errorf("%s: %s: %s", in.placeOf(item), IncludeKey, fmt.Sprintf(format, args...))
	}
	if item.Kind != yaml.ScalarNode || isNull(item) || item.Value == "" {
		return refuse("this is not a file's name; write include: shared.yaml, or a list of names")
	}
	name, err := in.nameOf(item, outer)
	switch {
	case err != nil:
		return refuse("%v", err)
	case strings.Contains(name, "://"):
		return refuse("only files can be included; save it, and give its path")
	case !filepath.IsAbs(name):
		name = filepath.Join(filepath.Dir(chain[len(chain)-1].name), name)
	}
	kind := inputfile.Profile
	kind.MayBePipe = false
	text, info, err := kind.Read(name)
	if err != nil {
		return refuse("%s", strings.Replace(err.Error(), "which in a profile starts from the profile's folder", "which starts from the folder of the file that names it", 1))
	}
	same := func(f openFile) bool { return f.info != nil && os.SameFile(f.info, info) }
	switch first := slices.IndexFunc(chain, same); {
	case first >= 0:
		var names []string
		for _, f := range chain[first:] {
			names = append(names, f.name)
		}
		return refuse("the files form a cycle, %s -> %s; remove one of those includes", strings.Join(names, " -> "), name)
	case slices.ContainsFunc(in.read, same):
		return nil, openFile{}, nil
	case len(chain) > maxIncludeDepth:
		return refuse("includes go over %d deep here; list the files in one include instead", maxIncludeDepth)
	case len(in.read) == maxIncluded:
		return refuse("over %d files are included; join some of them", maxIncluded)
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return refuse("%s is empty; put in the keys that it should give, or a comment if it gives none", name)
	}
	root, err := parseMapping(name, text)
	if errors.Is(err, errEmpty) {
		return nil, openFile{}, nil
	}
	if err != nil {
		return nil, openFile{}, err
	}
	in.nodes += weightOf(root)
	if in.nodes > maxNodes {
		return refuse("with this file, there are over %d values; use fewer", maxNodes)
	}
	visit(root, func(n *yaml.Node) { in.sources[n] = source{file: name} })
	for _, key := range in.Own {
		if _, err := in.view(root).take(key); err != nil {
			return nil, openFile{}, err
		}
	}
	in.read = append(in.read, openFile{name, info})
	return root, openFile{name, info}, nil
}

// nameOf fills in a file's name. It can use the variables of the files read so far, of which those on the way to it win.
func (in *includer) nameOf(item *yaml.Node, outer []*yaml.Node) (string, error) {
	roots := slices.Clone(outer)
	slices.Reverse(roots)
	known := in.view(&yaml.Node{Kind: yaml.MappingNode})
	for _, root := range slices.Concat(in.roots, roots) {
		merge(known.root, in.clone(in.view(root).Only([]string{VarsKey}).root))
	}
	vars, err := known.takeVars(in.Overrides)
	if err != nil {
		return "", err
	}
	name, err := vars.inText(item.Value)
	if err != nil {
		return "", err
	}
	in.inclusions = append(in.inclusions, inclusion{item, name})
	return in.Env(name)
}

// take removes a top-level key, and returns its value or nil.
func (d *Document) take(key string) (*yaml.Node, error) {
	at := keyIndex(d.root, key)
	if at < 0 {
		return nil, nil
	}
	first, value := d.root.Content[at], d.root.Content[at+1]
	d.root.Content = slices.Delete(d.root.Content, at, at+2)
	if again := keyIndex(d.root, key); again >= 0 {
		return nil, d.Locate(problem.Under(key, givenTwice(first.Line, d.root.Content[again].Line)))
	}
	return value, nil
}

func givenTwice(first, second int) error {
	return fmt.Errorf("the key is given twice, on lines %d and %d; keep one", first, second)
}

// merge lays the mapping over on base. A key that over has twice stays twice, for Decode to refuse.
func merge(base, over *yaml.Node) {
	inherited := map[string]int{}
	for i := len(base.Content) - 2; i >= 0; i -= 2 {
		inherited[base.Content[i].Value] = i
	}
	for key, value := range pairs(over) {
		at, found := inherited[key.Value]
		delete(inherited, key.Value)
		switch {
		case !found:
			base.Content = append(base.Content, key, value)
		case isNull(value) && value.Value == "" && base.Content[at+1].Kind == yaml.MappingNode:
			// A block whose entries are all commented out adds nothing, and must not remove the rest.
		case isNull(value):
			base.Content[at], base.Content[at+1] = nil, nil
		case value.Kind == yaml.MappingNode && base.Content[at+1].Kind == yaml.MappingNode:
			merge(base.Content[at+1], value)
		default:
			base.Content[at], base.Content[at+1] = key, value
		}
	}
	base.Content = slices.DeleteFunc(base.Content, func(n *yaml.Node) bool { return n == nil })
}

// AnchorPrograms makes a program's relative path start from the included file that names it.
// isCommand says which paths hold a program and its arguments.
func (d *Document) AnchorPrograms(isCommand func(path []string) bool) {
	eachValue(d.root, nil, func(n *yaml.Node, path []string, index int) {
		if index == 0 && IsRelativeProgram(n.Value) && isCommand(path) && d.dirOf(n) != d.Dir() {
			d.anchor(n)
		}
	})
}

// IsRelativeProgram tells a path such as ./stop.sh from a name that is looked up in PATH.
func IsRelativeProgram(word string) bool {
	return strings.ContainsAny(word, "/"+string(filepath.Separator)) && !filepath.IsAbs(word) && !strings.HasPrefix(word, "${")
}

// eachValue calls do for each single value, with its index if it is in a list. The path has other list items by index.
func eachValue(n *yaml.Node, path []string, do func(n *yaml.Node, path []string, index int)) {
	switch n.Kind {
	case yaml.MappingNode:
		for key, value := range pairs(n) {
			eachValue(value, append(slices.Clip(path), key.Value), do)
		}
	case yaml.SequenceNode:
		for i, item := range n.Content {
			if item.Kind == yaml.ScalarNode {
				do(item, path, i)
			} else {
				eachValue(item, append(slices.Clip(path), strconv.Itoa(i)), do)
			}
		}
	default:
		do(n, path, 0)
	}
}
