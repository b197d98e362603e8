package page

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/andybalholm/cascadia"
	"golang.org/x/net/html"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// plainName matches the names that a selector can have without quotes or escapes.
var plainName = regexp.MustCompile(`^[A-Za-z_][\w-]{0,60}$`)

// Suggest is the remedy for a selector, and perhaps an attribute, that found nothing. It names only elements and
// attributes, never what they hold, which may be a token.
func (p *Page) Suggest(s Selector, attr string) string {
	n := cascadia.Query(p.root, s.group)
	switch {
	case n == nil:
		return "no element matches; " + cmp.Or(p.nearest(s, func(*html.Node) bool { return true }), "check the path, and that no script builds the page")
	case attr == "":
		return "the page ends within that element, so it may be cut short; check the route, or select another element"
	case len(n.Attr) == 0:
		return "that element has no attributes; remove attr to read its text"
	}
	var names []string
	for _, a := range n.Attr {
		names = append(names, a.Key)
	}
	return "that element has no such attribute; " + problem.Suggest(attr, names)
}

// nearest lists the selectors of the wanted elements that are most like s. It is empty if none has an id, a class or a name.
func (p *Page) nearest(s Selector, wanted func(*html.Node) bool) string {
	const maxCompared, maxListed = 5000, 6
	typed := strings.ToLower(strings.NewReplacer(`"`, "", "'", "").Replace(s.text))
	last := typed[strings.LastIndexAny(typed, " >+~")+1:]
	word := strings.Trim(last[strings.LastIndexAny(last, ".#=[")+1:], "]")
	distances := map[string]int{}
	var all []string
	for n := range p.elements() {
		if !wanted(n) || len(all) >= maxCompared {
			continue
		}
		for _, selector := range selectorsOf(n) {
			if _, seen := distances[selector]; seen {
				continue
			}
			lower := strings.ToLower(selector)
			distances[selector], all = levenshtein.ComputeDistance(last, lower), append(all, selector)
			if len(word) > 2 && strings.Contains(lower, word) {
				distances[selector] = min(distances[selector], 2)
			}
		}
	}
	if len(all) == 0 {
		return ""
	}
	slices.SortStableFunc(all, func(a, b string) int { return cmp.Compare(distances[a], distances[b]) })
	return "the nearest that the page has are " + strings.Join(all[:min(len(all), maxListed)], ", ")
}

func selectorsOf(n *html.Node) (selectors []string) {
	add := func(before, name, after string) {
		if plainName.MatchString(name) {
			selectors = append(selectors, before+name+after)
		}
	}
	for _, a := range n.Attr {
		switch {
		case a.Key == "id":
			add("#", a.Val, "")
		case a.Key == "class":
			for class := range strings.FieldsSeq(a.Val) {
				add(".", class, "")
			}
		case a.Key == "name":
			add(n.Data+"[name=", a.Val, "]")
		case a.Key == "itemprop":
			add("[itemprop=", a.Val, "]")
		case strings.HasPrefix(a.Key, "data-"):
			add("[", a.Key, "]")
		}
	}
	return selectors
}
