// Package page reads HTML as a browser does: the text of an element, and what a form would send.
package page

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"runtime"
	"strings"
	"unicode/utf8"

	"github.com/andybalholm/cascadia"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
	"golang.org/x/net/html/charset"
)

const (
	// maxPage bounds what is parsed, since the tree takes many times the memory of the text.
	maxPage     = 8 << 20
	maxSelector = 1000
)

// Why a body is not read as a page.
var (
	ErrCutShort = errors.New("the page is cut short")
	errTooLarge = fmt.Errorf("the page has over %d MiB", maxPage>>20)
	errTooDeep  = errors.New("the page's elements are nested over 512 deep")
)

// Page is a whole HTML document, or a whole fragment of one.
type Page struct {
	root *html.Node
	// openText is the text in which the page ends, if no tag follows it. There is no telling whether all of it came.
	openText *html.Node
}

// Parse reads a body in the character set that it, or its Content-Type, names.
func Parse(body []byte, contentType string) (*Page, error) {
	text, _, err := decode(body, contentType)
	if err != nil {
		return nil, err
	}
	return parse(text)
}

// decode returns the body in UTF-8, and the name of the character set that it had.
func decode(body []byte, contentType string) (text []byte, name string, err error) {
	if len(body) > maxPage {
		return nil, "", errTooLarge
	}
	from, name, certain := charset.DetermineEncoding(body, contentType)
	// The library guesses from the first kilobyte alone, and a page's first € may come later.
	if !certain && name == "windows-1252" && utf8.Valid(body) && utf8.RuneCount(body) < len(body) {
		name = "utf-8"
	}
	if name != "utf-8" {
		body, err = from.NewDecoder().Bytes(body)
	}
	return bytes.TrimPrefix(body, []byte("\ufeff")), name, err
}

// parsing bounds the trees that are being built at once. A generator that is short of CPU would otherwise have one for each request in flight.
var parsing = make(chan struct{}, 2*runtime.GOMAXPROCS(0))

func parse(text []byte) (*Page, error) {
	parsing <- struct{}{}
	defer func() { <-parsing }()
	whole, endsInText := checkEnd(text)
	if !whole {
		return nil, ErrCutShort
	}
	root, err := html.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, errTooDeep // reading from memory cannot fail
	}
	p := &Page{root: root}
	for n := range root.Descendants() {
		if n.DataAtom == atom.Template {
			n.FirstChild, n.LastChild = nil, nil // its content is no part of the page
		}
		if endsInText && n.Type == html.TextNode {
			p.openText = n
		}
	}
	return p, nil
}

// emptyInSVG matches the tags that an inline icon may close at once, as in <title/>.
var emptyInSVG = regexp.MustCompile(`(?i)^<(?:title|style|script)[\s/]`)

// NextToken is tokens.Next for a whole page. The tokenizer knows no SVG, and would take all that follows a <title/> for the title's text.
func NextToken(tokens *html.Tokenizer) html.TokenType {
	kind := tokens.Next()
	if kind == html.SelfClosingTagToken && emptyInSVG.Match(tokens.Raw()) {
		tokens.NextIsNotRawText()
	}
	return kind
}

// checkEnd tells a whole page from one that is cut short, which a parser would quietly complete: 12 is then all that is left of 1299.
// A page without </body> or </html> is whole if it has closed all that must be closed, and leaves out optional tags elsewhere too.
func checkEnd(text []byte) (whole, endsInText bool) {
	const end = "</html>"
	text = bytes.TrimSpace(text)
	if len(text) >= len(end) && bytes.EqualFold(text[len(text)-len(end):], []byte(end)) {
		return true, false
	}
	tokens, open, spellsOut := html.NewTokenizer(bytes.NewReader(text)), 0, false
	for {
		kind := NextToken(tokens)
		if kind == html.ErrorToken {
			return open <= 0 && !spellsOut && len(tokens.Raw()) == 0, endsInText
		}
		endsInText = kind == html.TextToken
		if kind == html.CommentToken && !bytes.HasSuffix(tokens.Raw(), []byte(">")) {
			return false, false
		}
		name, hasAttributes := tokens.TagName()
		switch tag := atom.Lookup(name); {
		case kind != html.StartTagToken && kind != html.EndTagToken:
		case tag == atom.Html || tag == atom.Body:
			if kind == html.EndTagToken {
				return true, false
			}
			spellsOut = spellsOut || !hasAttributes
		case tag == atom.Head:
			spellsOut = spellsOut || kind == html.EndTagToken
		case needsNoEnd(tag):
		case kind == html.StartTagToken:
			open++
		default:
			open = max(open-1, 0)
		}
	}
}

func needsNoEnd(tag atom.Atom) bool {
	switch tag {
	case atom.Area, atom.Base, atom.Br, atom.Col, atom.Embed, atom.Hr, atom.Img, atom.Input, atom.Link, atom.Meta, atom.Param, atom.Source, atom.Track, atom.Wbr,
		atom.P, atom.Li, atom.Dt, atom.Dd, atom.Option, atom.Optgroup, atom.Rt, atom.Rp,
		atom.Caption, atom.Colgroup, atom.Thead, atom.Tbody, atom.Tfoot, atom.Tr, atom.Td, atom.Th:
		return true
	default:
		return false
	}
}

// Selector is a compiled CSS selector.
type Selector struct {
	text  string
	group cascadia.SelectorGroup
}

// Compile returns an error with a remedy.
func Compile(text string) (Selector, error) {
	if len(text) > maxSelector {
		return Selector{}, fmt.Errorf("the selector has over %d characters; shorten it", maxSelector)
	}
	group, err := cascadia.ParseGroup(text)
	if err != nil {
		return Selector{}, fmt.Errorf(`%q is no CSS selector (%w); write one such as .price, "#total" or "input[name=price]"`, text, err)
	}
	return Selector{text, group}, nil
}

func (p *Page) elements() iter.Seq[*html.Node] {
	return func(yield func(*html.Node) bool) {
		for n := range p.root.Descendants() {
			if n.Type == html.ElementNode && !yield(n) {
				return
			}
		}
	}
}

// Attribute returns that of the first match which has it.
func (p *Page) Attribute(s Selector, name string) (value string, found bool) {
	for n := range p.elements() {
		if value, has := attribute(n, name); has && s.group.Match(n) {
			return value, true
		}
	}
	return "", false
}

func attribute(n *html.Node, name string) (value string, has bool) {
	for _, a := range n.Attr {
		if strings.EqualFold(a.Key, name) {
			return a.Val, true
		}
	}
	return "", false
}

func valueOf(n *html.Node, name string) string {
	value, _ := attribute(n, name)
	return value
}

func has(n *html.Node, name string) bool {
	_, found := attribute(n, name)
	return found
}

// Text returns what the first match shows, or the value of a form's field.
// point is the decimal mark if the text will be read as a number, and otherwise 0.
func (p *Page) Text(s Selector, point byte) (text string, found bool) {
	n := cascadia.Query(p.root, s.group)
	if n == nil {
		return "", false
	}
	return p.textOf(n, point)
}

func (p *Page) textOf(n *html.Node, point byte) (text string, whole bool) {
	if p.openText != nil && contains(n, p.openText) {
		return "", false
	}
	switch n.DataAtom {
	case atom.Input:
		return valueOf(n, "value"), true
	case atom.Meta:
		return valueOf(n, "content"), true
	case atom.Select:
		return strings.Join(chosenOptions(n), ","), true
	case atom.Textarea, atom.Script:
		return rawText(n), true
	default:
		w := textWriter{point: point}
		w.write(n)
		return collapse(string(w.text)), true
	}
}

func contains(outer, inner *html.Node) bool {
	for n := range inner.Ancestors() {
		if n == outer {
			return true
		}
	}
	return false
}

func rawText(n *html.Node) string {
	var text strings.Builder
	for child := range n.Descendants() {
		if child.Type == html.TextNode {
			text.WriteString(child.Data)
		}
	}
	return text.String()
}

// collapse leaves no-break spaces alone, as HTML does.
func collapse(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\n\f\r", r) }), " ")
}

// textWriter gathers an element's text. For a number it keeps apart the digits that only markup parts, or 12<sup>99</sup> would be 1299.
type textWriter struct {
	text  []byte
	point byte
	// afterTag is set if a tag has come since the last visible character.
	afterTag bool
}

func (w *textWriter) write(n *html.Node) {
	for child := range n.ChildNodes() {
		switch {
		case child.Type == html.TextNode:
			w.writeText(child)
		case child.Type != html.ElementNode, child.DataAtom == atom.Script, child.DataAtom == atom.Style, child.DataAtom == atom.Noscript:
		case child.DataAtom == atom.Br:
			w.text, w.afterTag = append(w.text, ' '), true
		default:
			w.afterTag = true
			w.write(child)
			w.afterTag = true
		}
	}
}

func (w *textWriter) writeText(n *html.Node) {
	next := strings.TrimSpace(n.Data)
	if w.point != 0 && w.afterTag && next != "" && isDigit(next[0]) {
		switch before := bytes.TrimSpace(w.text); {
		case len(before) == 0 || !isDigit(before[len(before)-1]):
		case n.Parent.DataAtom == atom.Sup && len(next) >= 2 && isDigit(next[1]) && (len(next) == 2 || !isDigit(next[2])):
			w.text, w.afterTag = append(append(before, w.point), next...), false // raised cents
			return
		default:
			w.text = append(w.text, " | "...)
		}
	}
	w.text, w.afterTag = append(w.text, n.Data...), w.afterTag && next == ""
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// severalRows matches a size above 1, with which a select has no choice of its own.
var severalRows = regexp.MustCompile(`^\s*\+?0*([2-9]|1\d)`)

// chosenOptions returns the values that a select would send.
func chosenOptions(list *html.Node) (values []string) {
	var chosen []*html.Node
	var first *html.Node
	disabled := func(option *html.Node) bool {
		return has(option, "disabled") || option.Parent.DataAtom == atom.Optgroup && has(option.Parent, "disabled")
	}
	for n := range list.Descendants() {
		if n.DataAtom != atom.Option {
			continue
		}
		if first == nil && !disabled(n) {
			first = n
		}
		if has(n, "selected") {
			chosen = append(chosen, n)
		}
	}
	switch {
	case has(list, "multiple"):
	case len(chosen) > 0:
		chosen = chosen[len(chosen)-1:]
	case first != nil && !severalRows.MatchString(valueOf(list, "size")):
		chosen = append(chosen, first)
	}
	for _, option := range chosen {
		value, stated := attribute(option, "value")
		if !stated {
			value = collapse(rawText(option))
		}
		if !disabled(option) {
			values = append(values, value)
		}
	}
	return values
}
