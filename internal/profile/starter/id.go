package starter

import (
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cachedrill/cachedrill/internal/base/template"
)

const (
	maxKeysGuessed = 1000
	// Past this, a number is more likely a barcode or a timestamp than a count of rows.
	maxSerial = 1_000_000
)

var (
	// itemParameter names an item outright, and idParameter may as well name a shop or a language.
	itemParameter = regexp.MustCompile(`^(?i:titles?|p|(page|post|product|item|article|node|cur)[-_]?ids?|id_product|product|item|article|post|sku|slug|uuid|nid|pid)$`)
	idParameter   = regexp.MustCompile(`^(?i:ids|name|.*[-_]id|id[-_].*)$|[a-z]I[dD]$`)
	// optionParameter says how to show an item.
	optionParameter = regexp.MustCompile(`^(?i:action|format(version)?|[a-z]*props?|rvslots|lang(uage)?|locale|currency|_?fields|_?embed|include|expand|view|mode|` +
		`controller|option|route|rest_route|context|limit|per_page|offset|sort|order|v|version|api[-_]version|callback|ref|utm_.*|_)$`)
	// routeParameter holds a path, where the server has no rewrite rules.
	routeParameter = regexp.MustCompile(`^(rest_route|route|q|r|path)=(.*(?:/|%2[Ff]))(\d+)$`)
	apiVersion     = regexp.MustCompile(`^(v\d{1,2}([a-z]+\d*|\.\d+)?|\d{4}-\d\d(-\d\d)?)$`)
	script         = regexp.MustCompile(`(?i)\.(php\d?|aspx?|ashx|jsp|cgi|pl|cfm|do|action)$|^(index|default)\.html?$`)
	datedSlug      = regexp.MustCompile(`^(19|20)\d\d/[01]\d/([0-3]\d/)?[^/$]*[^/$\d][^/$]*/?$`)
	serialID       = regexp.MustCompile(`^([A-Za-z_-]{0,20})(\d+)$`)
)

// addressSearch looks for the id among the segments of a path and the parameters of a query, and puts ${id} in its place.
type addressSearch struct {
	segments, parameters []string
	id                   string
}

// takeID tries the surest signs of an id first, and returns the segments with ${id} in place.
func (d *Draft) takeID(segments, parameters []string) (_ []string, found bool) {
	s := &addressSearch{segments: segments, parameters: parameters}
	isNumber := func(text string) bool { return strings.Trim(text, "0123456789") == "" }
	found = s.inQuery(func(name, _ string) bool { return strings.EqualFold(name, "id") }) ||
		s.inRouteParameter() ||
		s.inDatedPath() ||
		s.inPath(func(segment string) bool {
			return strings.ContainsAny(segment, "0123456789") && !apiVersion.MatchString(segment)
		}) ||
		s.inQuery(func(name, value string) bool {
			return itemParameter.MatchString(name) || name == "page" && !isNumber(value)
		}) ||
		s.inQuery(func(name, _ string) bool { return idParameter.MatchString(name) }) ||
		s.inPath(func(segment string) bool { return !apiVersion.MatchString(segment) })
	if !found && s.inQuery(func(name, _ string) bool { return !optionParameter.MatchString(name) }) {
		found = true
		if len(parameters) > 1 {
			d.ask("Is ${id} at the right parameter of path? None is named like an id.")
		}
	}
	d.ID = s.id
	return s.segments, found
}

func (s *addressSearch) take(text string, unescape func(string) (string, error)) bool {
	id, err := unescape(text)
	s.id = id
	return err == nil && strings.TrimSpace(id) != "" && utf8.ValidString(id) && !strings.Contains(text, "${") && !strings.ContainsFunc(id, unicode.IsControl)
}

func (s *addressSearch) inQuery(fits func(name, value string) bool) bool {
	for i, parameter := range s.parameters {
		name, value, _ := strings.Cut(parameter, "=")
		if fits(name, value) && s.take(value, url.QueryUnescape) {
			s.parameters[i] = name + "=${id}"
			return true
		}
	}
	return false
}

func (s *addressSearch) inRouteParameter() bool {
	for i, parameter := range s.parameters {
		parts := routeParameter.FindStringSubmatch(parameter)
		if parts != nil {
			s.id, s.parameters[i] = parts[3], parts[1]+"="+parts[2]+"${id}"
			return true
		}
	}
	return false
}

// inDatedPath takes all of 2024/05/17/my-post for the id, since each post has a date of its own.
func (s *addressSearch) inDatedPath() bool {
	for i := range s.segments {
		rest := strings.Join(s.segments[i:], "/")
		id := strings.TrimSuffix(rest, "/")
		if datedSlug.MatchString(rest) && s.take(id, url.PathUnescape) {
			s.segments = append(s.segments[:i], "${id"+template.KeepSlashes+"}"+rest[len(id):])
			return true
		}
	}
	return false
}

// inPath looks from the end, and no further back than a script: what comes before that is where the application is installed.
func (s *addressSearch) inPath(fits func(segment string) bool) bool {
	for i, segment := range slices.Backward(s.segments) {
		if script.MatchString(segment) && (i < len(s.segments)-1 || len(s.parameters) > 0) {
			return false
		}
		extension := path.Ext(segment)
		if !slices.Contains([]string{".json", ".html", ".htm", ".xml"}, extension) {
			extension = ""
		}
		stem := strings.TrimSuffix(segment, extension)
		if !script.MatchString(segment) && fits(stem) && s.take(stem, url.PathUnescape) {
			s.segments[i] = "${id}" + extension
			return true
		}
	}
	return false
}

// guessKeys takes a numbered id as a sign that the lower numbers exist too.
func (d *Draft) guessKeys(keyFile string) {
	parts := serialID.FindStringSubmatch(d.ID)
	if parts == nil {
		d.KeyFile = keyFile
		return
	}
	prefix, digits := parts[1], parts[2]
	switch n, err := strconv.ParseInt(digits, 10, 64); {
	case err != nil || n < 1 || n > maxSerial || len(digits) > 12:
		d.KeyFile = keyFile
	case digits[0] == '0':
		d.Count, d.Format = min(n, maxKeysGuessed), fmt.Sprintf("%s${n:%d}", prefix, len(digits))
	default:
		d.Count, d.Format = min(n, maxKeysGuessed), prefix+"${n}"
	}
}
