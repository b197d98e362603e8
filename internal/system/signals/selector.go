package signals

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// selector is a PromQL instant selector: a metric name and label matchers.
// Prometheus's own parser would bring in most of the server.
type selector struct {
	text     string
	metric   string
	matchers []matcher
}

type matcher struct {
	label   string
	pattern *regexp.Regexp
	negated bool
}

var (
	selectorSyntax = regexp.MustCompile(`(?s)^\s*([a-zA-Z_:][\w:]*)\s*(?:\{(.*)\})?\s*$`)
	matcherSyntax  = regexp.MustCompile(`^\s*([a-zA-Z_]\w*)\s*(=~|!~|!=|=)\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`" + `)\s*(?:,|$)`)
)

func parseSelector(text string) (selector, error) {
	parts := selectorSyntax.FindStringSubmatch(text)
	if parts == nil {
		return selector{}, fmt.Errorf(`%q is not a series selector; write a name and optional labels, such as db_requests_total{pool="replica"}`, text)
	}
	s := selector{text: text, metric: parts[1]}
	for rest := parts[2]; strings.TrimSpace(rest) != ""; {
		found := matcherSyntax.FindStringSubmatch(rest)
		if found == nil {
			return selector{}, fmt.Errorf(`the labels cannot be read from %q on; write name="value", with =, !=, =~ or !~`, strings.TrimSpace(rest))
		}
		m, err := newMatcher(found[1], found[2], found[3])
		if err != nil {
			return selector{}, fmt.Errorf("the label %s: %w; write its value as PromQL does", found[1], err)
		}
		s.matchers, rest = append(s.matchers, m), rest[len(found[0]):]
	}
	return s, nil
}

// inDoubleQuotes rewrites the inside of single quotes, where PromQL has the same escapes.
var inDoubleQuotes = strings.NewReplacer(`\\`, `\\`, `\'`, `'`, `"`, `\"`)

func newMatcher(label, operator, quoted string) (m matcher, err error) {
	if quoted[0] == '\'' {
		quoted = `"` + inDoubleQuotes.Replace(quoted[1:len(quoted)-1]) + `"`
	}
	value, err := strconv.Unquote(quoted)
	if err != nil {
		return matcher{}, err
	}
	if !strings.HasSuffix(operator, "~") {
		value = regexp.QuoteMeta(value)
	}
	m = matcher{label: label, negated: operator[0] == '!'}
	m.pattern, err = regexp.Compile("^(?s:" + value + ")$")
	return m, err
}

// matches treats a missing label as an empty one, as Prometheus does.
func (s selector) matches(labels map[string]string) bool {
	for _, m := range s.matchers {
		if m.pattern.MatchString(labels[m.label]) == m.negated {
			return false
		}
	}
	return true
}
