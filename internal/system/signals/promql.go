package signals

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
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
	`(?i:by|without|on|ignoring|group_left|group_right)\s*\((?:` + quotedSyntax + `|[^)])*\)`,
	`[a-zA-Z_:][\w:]*(?:\s*(?:\(|` + labelsSyntax + `))?`,
}, "|"))

var promWords = strings.Fields(`and or unless bool atan2 group_left group_right inf nan
	sum min max avg group stddev stdvar count count_values bottomk topk quantile limitk limit_ratio`)

// queryOutline is what a query reads. The server judges its syntax.
type queryOutline struct {
	selectors []string
	// window is how far back the result may reach: the largest range, and those of subqueries on top.
	window time.Duration
}

func outlineOf(query string) (queryOutline, error) {
	var o queryOutline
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
	parsed, err := parseSelector(selector)
	if err == nil {
		name = parsed.metric
	}
	return strings.Contains(name, ":")
}

// selector is a PromQL instant selector: a metric name and label matchers.
// A name with other characters than the classic ones is quoted, as in {"http.requests", "service.name"="shop"}.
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
	selectorSyntax = regexp.MustCompile(`(?s)^\s*([a-zA-Z_:][\w:]*)?\s*(?:\{(.*)\})?\s*$`)
	// Without an operator it is the metric's name.
	matcherSyntax = regexp.MustCompile(`^\s*(?:([a-zA-Z_]\w*|` + quotedSyntax + `)\s*(=~|!~|!=|=)\s*)?(` + quotedSyntax + `)\s*(?:,|$)`)
)

func parseSelector(text string) (selector, error) {
	malformed := fmt.Errorf(`%q is not a series selector; write one name and optional labels, such as db_requests_total{pool="replica"} or {"db.requests", pool="replica"}`, text)
	parts := selectorSyntax.FindStringSubmatch(text)
	if parts == nil {
		return selector{}, malformed
	}
	s := selector{text: text, metric: parts[1]}
	for rest := parts[2]; strings.TrimSpace(rest) != ""; {
		found := matcherSyntax.FindStringSubmatch(rest)
		if found == nil {
			return selector{}, fmt.Errorf(`the labels cannot be read from %q on; write name="value", with =, !=, =~ or !~`, strings.TrimSpace(rest))
		}
		rest = rest[len(found[0]):]
		label, labelErr := unquote(found[1])
		value, valueErr := unquote(found[3])
		m, err := newMatcher(label, cmp.Or(found[2], "="), value)
		err = cmp.Or(labelErr, valueErr, err)
		switch {
		case err != nil:
			return selector{}, fmt.Errorf("the label %s: %w; write its value as PromQL does", cmp.Or(found[1], found[3]), err)
		case found[2] == "" && s.metric != "":
			return selector{}, malformed
		case found[2] == "", label == model.MetricNameLabel && found[2] == "=" && s.metric == "":
			s.metric = value
		default:
			s.matchers = append(s.matchers, m)
		}
	}
	if s.metric == "" {
		return selector{}, malformed
	}
	return s, nil
}

// inDoubleQuotes rewrites the inside of single quotes, where PromQL has the same escapes.
var inDoubleQuotes = strings.NewReplacer(`\\`, `\\`, `\'`, `'`, `"`, `\"`)

// unquote leaves a bare name as it is.
func unquote(text string) (string, error) {
	switch {
	case strings.HasPrefix(text, "'"):
		return strconv.Unquote(`"` + inDoubleQuotes.Replace(text[1:len(text)-1]) + `"`)
	case strings.HasPrefix(text, `"`), strings.HasPrefix(text, "`"):
		return strconv.Unquote(text)
	}
	return text, nil
}

func newMatcher(label, operator, value string) (m matcher, err error) {
	if !strings.HasSuffix(operator, "~") {
		value = regexp.QuoteMeta(value)
	}
	m = matcher{label: label, negated: operator[0] == '!'}
	m.pattern, err = regexp.Compile("^(?s:" + value + ")$")
	return m, err
}

// mayBeOn reports whether a line of Prometheus text may be one of the metric's series.
func (s selector) mayBeOn(line []byte) bool {
	if !bytes.HasPrefix(line, []byte("{")) {
		return bytes.HasPrefix(line, []byte(s.metric))
	}
	// These are escaped in a quoted name, so only what comes before them can be looked for.
	const escaped = "\"\\\n"
	return bytes.Contains(line, []byte(s.metric[:strings.IndexAny(s.metric+escaped, escaped)]))
}

// needsUTF8 reports whether the selector has a name that exporters change to underscores unless they are asked not to.
func (s selector) needsUTF8() bool {
	return !model.LegacyValidation.IsValidMetricName(s.metric) ||
		slices.ContainsFunc(s.matchers, func(m matcher) bool { return !model.LegacyValidation.IsValidLabelName(m.label) })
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

// promAPI asks a Prometheus server. Its times are on the server's clock, since 1970.
type promAPI struct{ endpoint }

type point struct {
	at    time.Duration
	value float64
}

func newPoint(at model.Time, value model.SampleValue) point {
	return point{time.Duration(at) * time.Millisecond, float64(value)}
}

// ask evaluates a query at a moment, or at the server's present for 0.
func (api promAPI) ask(query string, at time.Duration) (model.ValueType, json.RawMessage, error) {
	form := url.Values{"query": {query}}
	// Without this, VictoriaMetrics evaluates a query about the present 30s earlier. Prometheus ignores it.
	form.Set("nocache", "1")
	if at != 0 {
		form.Set("time", strconv.FormatFloat(at.Seconds(), 'f', 3, 64))
	}
	return api.call("query", form)
}

func (api promAPI) call(method string, form url.Values) (model.ValueType, json.RawMessage, error) {
	address := api.url.JoinPath("/api/v1", method)
	all := address.Query()
	maps.Copy(all, form)
	address.Path, address.RawQuery = "/"+strings.TrimPrefix(address.Path, "/"), all.Encode()
	response, err := api.get(context.Background(), address)
	if err != nil {
		return 0, nil, fmt.Errorf("the Prometheus server: %w", err)
	}
	defer response.Body.Close()
	return readAnswer(http.MaxBytesReader(nil, response.Body, maxAnswerBytes), response.StatusCode)
}

func readAnswer(body io.Reader, status int) (model.ValueType, json.RawMessage, error) {
	var answer struct {
		Status, Error string
		Warnings      []string
		IsPartial     bool
		Data          struct {
			ResultType model.ValueType
			Result     json.RawMessage
		}
	}
	err := json.NewDecoder(body).Decode(&answer)
	switch {
	case answer.Error != "":
		err = fmt.Errorf("the Prometheus server refused the query: %.300q", answer.Error)
	case status != http.StatusOK:
		err = fmt.Errorf("the Prometheus server answered with status %d", status)
	case errors.As(err, new(*http.MaxBytesError)):
		err = errors.New("the answer is over 16 MiB; select fewer series")
	case err != nil:
		err = fmt.Errorf("the answer is not that of a Prometheus server: %w", err)
	case answer.Status != "success":
		err = errors.New("the answer is not that of a Prometheus server")
	case len(answer.Warnings) > 0:
		err = fmt.Errorf("the answer may be partial, since the server warns: %.300q", answer.Warnings[0])
	case answer.IsPartial:
		err = errors.New("the server says that its answer is partial")
	}
	return answer.Data.ResultType, answer.Data.Result, err
}

// now reads the server's clock.
func (api promAPI) now() (time.Duration, error) {
	p, err := api.number("time()", 0)
	return p.at, err
}

// number evaluates a query that must give exactly one.
func (api promAPI) number(query string, at time.Duration) (point, error) {
	kind, result, err := api.ask(query, at)
	if err != nil {
		return point{}, err
	}
	if kind == model.ValScalar {
		var scalar model.Scalar
		err := json.Unmarshal(result, &scalar)
		return newPoint(scalar.Timestamp, scalar.Value), err
	}
	var vector []model.Sample
	switch {
	case kind != model.ValVector || json.Unmarshal(result, &vector) != nil:
		return point{}, fmt.Errorf("the query gives a %s, and must give one number", kind)
	case len(vector) == 0:
		return point{}, errors.New("the query's result is empty")
	case len(vector) > 1:
		return point{}, fmt.Errorf("the query gives %d series, and must give one: put sum() or max() around it", len(vector))
	case vector[0].Histogram != nil:
		return point{}, errors.New("the query gives a histogram, and must give one number")
	}
	return newPoint(vector[0].Timestamp, vector[0].Value), nil
}

// raw returns the samples that the server holds for a selector, by series. Unlike
// an instant query, it neither repeats an old value nor hides when one was scraped.
func (api promAPI) raw(selector string, from, to time.Duration) (map[string][]point, error) {
	matrix, err := matrixOf(api.ask(fmt.Sprintf("%s[%dms]", selector, max(1, (to-from).Milliseconds())), to))
	if err != nil {
		return nil, err
	}
	all := map[string][]point{}
	for _, series := range matrix {
		name := series.Metric.String()
		for _, pair := range series.Values {
			all[name] = append(all[name], newPoint(pair.Timestamp, pair.Value))
		}
	}
	return all, nil
}
