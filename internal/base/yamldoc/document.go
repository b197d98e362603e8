// Package yamldoc reads strict YAML into tagged structs, lets keys be overridden,
// and reports every problem with the file and line that caused it.
package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/cachedrill/cachedrill/internal/base/inputfile"
)

// Limits on a document. Parsing takes up to 250 times its size. Nodes and levels count with aliases expanded.
const (
	MaxSize  = inputfile.MaxProfile
	maxNodes = 100_000
	deepest  = 32
)

// Document is a YAML mapping without aliases.
type Document struct {
	name string
	root *yaml.Node
	// sources has the nodes that do not simply stand in the file.
	sources    map[*yaml.Node]source
	inclusions []inclusion
}

// Parse reads a document. name is how errors refer to it.
func Parse(name string, text []byte) (*Document, error) {
	root, err := parseMapping(name, text)
	if err != nil {
		return nil, err
	}
	return &Document{name: name, root: root, sources: map[*yaml.Node]source{}}, nil
}

var errEmpty = errors.New("the file is empty; begin with version: 1")

func parseMapping(name string, text []byte) (*yaml.Node, error) {
	root, err := parseNode(name, text)
	switch {
	case err != nil:
		return nil, err
	case isNull(root):
		return nil, fmt.Errorf("%s: %w", name, errEmpty)
	case root.Kind != yaml.MappingNode:
		return nil, fmt.Errorf("%s:%d: this is not a set of keys; write lines such as duration: 60s", name, root.Line)
	}
	return root, nil
}

func parseNode(name string, text []byte) (*yaml.Node, error) {
	if len(text) > MaxSize {
		return nil, fmt.Errorf("%s: the file is over %d MiB; keep long lists of keys in a file of their own", name, MaxSize>>20)
	}
	if json.Valid(text) {
		text = jsonEscape.ReplaceAllFunc(text, joinSurrogates)
	}
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var next yaml.Node
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF):
			e := expander{name: name, budget: maxNodes}
			return e.expand(root, 0)
		case err != nil:
			return nil, syntaxError(name, text, err)
		case isNull(next.Content[0]):
		case !isNull(root):
			return nil, fmt.Errorf("%s:%d: a second document begins here; remove the --- or move it to a file of its own", name, next.Line)
		default:
			root = next.Content[0]
		}
	}
}

// jsonEscape matches an escaped backslash too, so that the text after one is not taken for an escape.
var jsonEscape = regexp.MustCompile(`\\\\|(?i:\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})`)

// joinSurrogates rewrites the pair of escapes by which JSON spells an emoji, and which YAML refuses.
func joinSurrogates(escape []byte) []byte {
	var text string
	err := json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &text)
	if err != nil {
		return escape
	}
	return fmt.Appendf(nil, `\U%08X`, []rune(text)[0])
}

const noBreakSpace = "\u00a0"

var syntaxMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func syntaxError(name string, text []byte, err error) error {
	parts := syntaxMessage.FindStringSubmatch(err.Error())
	remedy := "check the indentation, and put quotes around text with ${...}, a colon or a #"
	switch message := parts[2]; {
	case strings.Contains(message, "UTF-8"), strings.Contains(message, "control characters"):
		remedy = "save the file as UTF-8"
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")):
		remedy = "remove the ``` lines around it"
	case strings.Contains(message, "max depth"):
		remedy = fmt.Sprintf("use at most %d levels", deepest)
	case strings.Contains(message, "unknown escape"), strings.Contains(message, "expected hex"):
		remedy = "put text with a backslash, such as a pattern or a Windows path, in single quotes"
	case bytes.Contains(text, []byte(noBreakSpace)):
		before, _, _ := bytes.Cut(text, []byte(noBreakSpace))
		line := 1 + bytes.Count(before, []byte("\n"))
		remedy = fmt.Sprintf("line %d has a no-break space, as pasted text often does, so type a plain one there, or else %s", line, remedy)
	case strings.Contains(message, "cannot start any token"), strings.Contains(message, "tab character"):
		remedy = "indent with spaces, not tabs, and put quotes around text that begins with a sign"
	}
	return fmt.Errorf("%s: this is not valid YAML: %s; %s", strings.TrimSuffix(name+":"+parts[1], ":"), parts[2], remedy)
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// expander copies a tree with its aliases and merge keys written out, so that an
// override changes one place only. Comments are dropped, since overrides outdate them.
type expander struct {
	name   string
	budget int
}

func (e *expander) expand(n *yaml.Node, depth int) (*yaml.Node, error) {
	e.budget -= weight(n)
	if e.budget < 0 || depth > deepest {
		return nil, fmt.Errorf("%s:%d: with its aliases written out, the file has over %d values or %d levels; use fewer", e.name, n.Line, maxNodes, deepest)
	}
	if n.Kind == yaml.AliasNode {
		return e.expand(n.Alias, depth+1)
	}
	out := &yaml.Node{Kind: n.Kind, Style: n.Style, Tag: n.Tag, Value: n.Value, Line: n.Line, Column: n.Column}
	for _, child := range n.Content {
		expanded, err := e.expand(child, depth+1)
		if err != nil {
			return nil, err
		}
		out.Content = append(out.Content, expanded)
	}
	if out.Kind == yaml.MappingNode {
		mergeKeys(out)
	}
	return out, nil
}

// mergeKeys replaces "<<" with the keys that the mapping does not have itself.
func mergeKeys(mapping *yaml.Node) {
	at := keyIndex(mapping, "<<")
	if at < 0 || mapping.Content[at].ShortTag() != "!!merge" {
		return
	}
	sources := mapping.Content[at+1].Content
	if mapping.Content[at+1].Kind != yaml.SequenceNode {
		sources = []*yaml.Node{mapping.Content[at+1]}
	}
	if slices.ContainsFunc(sources, func(n *yaml.Node) bool { return n.Kind != yaml.MappingNode }) {
		return // left in place, to be reported as an unknown key
	}
	mapping.Content = slices.Delete(mapping.Content, at, at+2)
	present := map[string]bool{}
	for key := range pairs(mapping) {
		present[key.Value] = true
	}
	for _, source := range sources {
		for key, value := range pairs(source) {
			if !present[key.Value] {
				present[key.Value], mapping.Content = true, append(mapping.Content, key, value)
			}
		}
	}
}

// With returns a view of the document in which a top-level key is as other has it. It is for rendering.
func (d *Document) With(key string, other *Document) *Document {
	root := *d.root
	root.Content = slices.Clone(root.Content)
	if at := keyIndex(&root, key); at >= 0 {
		root.Content = slices.Delete(root.Content, at, at+2)
	}
	root.Content = append(root.Content, other.Only([]string{key}).root.Content...)
	return d.view(&root)
}
