package signals

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

const (
	quotedSyntax = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`"
	labelsSyntax = `\{(?:` + quotedSyntax + `|[^}])*\}`
)

// promToken finds the parts of PromQL that say what is read, and those that could be taken for them.
var promToken = regexp.MustCompile(strings.Join([]string{
	`#.*`, quotedSyntax, `\d[\w.]*`, `@`, `\[[^\]]*\]`, labelsSyntax,
	`(?i:by|without|on|ignoring|group_left|group_right)\s*\([^)]*\)`,
	`[a-zA-Z_:][\w:]*(?:\s*(?:\(|` + labelsSyntax + `))?`,
}, "|"))

var promWords = strings.Fields(`and or unless bool atan2 group_left group_right inf nan
	sum min max avg group stddev stdvar count count_values bottomk topk quantile limitk limit_ratio`)

// outline is what a query reads. The server judges its syntax.
type outline struct {
	selectors []string
	// window is how far back the result may reach: the largest range, and those of subqueries on top.
	window time.Duration
}

func outlineOf(query string) (outline, error) {
	var o outline
	var subqueries time.Duration
	for _, token := range promToken.FindAllString(query, -1) {
		switch word := strings.ToLower(token); {
		case word == "@" || strings.TrimRight(word, " (") == "offset":
			return o, errors.New("with offset or @ the number is not about the moment that it is judged for; leave them out")
		case word[0] == '[':
			text, _, isSubquery := strings.Cut(token[1:len(token)-1], ":")
			window, err := model.ParseDuration(strings.TrimSpace(text))
			if err != nil {
				return o, fmt.Errorf("the range %s cannot be read; write one such as [10s]", token)
			}
			if isSubquery {
				subqueries += time.Duration(window)
			} else {
				o.window = max(o.window, time.Duration(window))
			}
		case strings.ContainsAny(word[:1], "#\"'`0123456789"), strings.ContainsAny(word[len(word)-1:], "()"), slices.Contains(promWords, word):
		case !slices.Contains(o.selectors, token):
			o.selectors = append(o.selectors, token)
		}
	}
	if len(o.selectors) == 0 {
		return o, errors.New("the query reads no series; name a metric")
	}
	o.window += subqueries
	return o, nil
}

// namesRule goes by the convention that only recording rules have a colon in their name.
func namesRule(selector string) bool {
	name, _, _ := strings.Cut(selector, "{")
	return strings.Contains(name, ":")
}
