package httptarget

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/target"
)

const (
	maxCaptures = 50
	maxCaptured = 1 << 20
)

const causeNoCapture = "nothing to capture"

// captureRule takes a value from a reply.
type captureRule struct {
	target.Capture
	name string
	// index is the name's among all that the client captures.
	index int
	find  target.Finder
	// namesToken is set if its name or its place says that it is a credential.
	namesToken bool
}

var captureName = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)

func (h *Client) compileCaptures(captures map[string]target.Capture) ([]captureRule, error) {
	if len(captures) > maxCaptures {
		return nil, problem.At("", "%d values are over the limit; capture at most %d", len(captures), maxCaptures)
	}
	var problems problem.List
	var rules []captureRule
	taken := h.config.Scope(h.inputs, false).Variables
	for _, name := range slices.Sorted(maps.Keys(captures)) {
		rule := captureRule{Capture: captures[name], name: name, index: slices.Index(h.captured, name)}
		rule.namesToken = rule.Cookie != "" || secrets.NamesCredential(name) || tokenName.MatchString(name+" "+rule.String())
		clashes := func(other string) bool { return strings.EqualFold(other, name) }
		switch {
		case !captureName.MatchString(name):
			problems.Addf(name, "this cannot stand in ${…}; use letters, digits, _ and -, and begin with a letter")
		case slices.ContainsFunc(taken, clashes) || slices.ContainsFunc(h.captured[:rule.index], clashes):
			problems.Addf(name, "${%s} already means something else; choose another name", name)
		case rule.Cookie != "" && rule.Field != (target.Field{}):
			problems.Addf(name, "it must say where to look, in one way; give either a cookie or a place in the reply")
		case rule.Cookie == "":
			var err error
			rule.find, err = rule.Finder()
			problems.Add(name, err)
		}
		rules = append(rules, rule)
	}
	return rules, problems.Err()
}

func (e *errand) capture(s *step, request *target.Request, m *target.Message, reply *target.Reply) {
	for _, rule := range s.captures {
		value, found := rule.take(m, e)
		if found && len(value) <= maxCaptured {
			value = strings.Clone(value)
			e.captured[rule.index] = append([]byte{}, value...)
			e.data = slices.DeleteFunc(e.data, func(i int) bool { return i == rule.index })
			if !s.logsIn && rule.isData(value, request) {
				e.data = append(e.data, rule.index)
			} else if isSecretValue(rule.name, value) {
				e.client.secrets.keep(value)
			}
			continue
		}
		if e.mistake == nil {
			e.mistake = problem.At(s.route.key+".capture."+rule.name, "%s", rule.explain(m, e, found))
		}
	}
	if e.mistake != nil {
		refuse(reply, target.Refused, causeNoCapture)
	}
}

// wordsAndNumbers matches a slug, a status or a date.
var wordsAndNumbers = regexp.MustCompile(`^(([A-Z]?[a-z]{1,15}|[A-Z]{1,15}|\d+)([-_.:/]+|$))+$`)

// isData tells a field that a write sends back from a token. As a secret, the key's id would be
// masked in every report, and an original could not be saved for restoring.
func (c *captureRule) isData(value string, request *target.Request) bool {
	return value == string(request.ID) || !c.namesToken && wordsAndNumbers.MatchString(value)
}

// isSecretValue leaves out a number, such as a revision, and a short word. Masking those would garble every report.
func isSecretValue(name, value string) bool {
	const shortest, longest = 8, 8 << 10
	isNumber := strings.Trim(value, "0123456789.,") == ""
	isProse := strings.ContainsAny(value, " \n")
	return value != "" && len(value) <= longest && (secrets.NamesCredential(name) || len(value) >= shortest && !isNumber && !isProse)
}

func (c *captureRule) take(m *target.Message, e *errand) (value string, found bool) {
	if c.Cookie == "" {
		return c.find(m)
	}
	for _, cookie := range e.login.jar.Cookies(e.at) {
		if cookie.Name != c.Cookie {
			continue
		}
		// Pages decode such a cookie before they put it in a header.
		plain, err := url.PathUnescape(cookie.Value)
		if err != nil {
			return cookie.Value, true
		}
		return plain, true
	}
	return "", false
}

func (c *captureRule) explain(m *target.Message, e *errand, found bool) string {
	switch {
	case found:
		return fmt.Sprintf("the value has over %d MiB; capture a smaller part", maxCaptured>>20)
	case c.Cookie == "":
		raw := target.Raw{Status: m.Status, Header: copyHeaders(m), Body: m.Plain()}
		return fmt.Sprintf("the reply from %s has nothing at %s; %s", e.shownPath(e.at), &c.Field, raw.Suggest(&c.Field))
	}
	var names []string
	for _, cookie := range e.login.jar.Cookies(e.at) {
		names = append(names, cookie.Name)
	}
	if len(names) == 0 {
		return fmt.Sprintf("the session has no cookie after %s; capture it in a step whose reply sets it", e.shownPath(e.at))
	}
	return fmt.Sprintf("the session has no cookie %q after %s; %s", c.Cookie, e.shownPath(e.at), problem.Suggest(c.Cookie, names))
}

// privateValues lists what the errand has taken from replies. However short or plain, any of it may be a token.
func (e *errand) privateValues() []string {
	values := slices.Clone(e.hidden)
	for _, value := range e.captured {
		if len(value) > 0 {
			values = append(values, string(value))
		}
	}
	return values
}

// shownPath is an address's path for a message.
func (e *errand) shownPath(at *url.URL) string { return secrets.MaskWords(at.Path, e.privateValues()) }
