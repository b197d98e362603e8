package logs

import (
	"bytes"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// jsonKey finds a dotted name as nested objects or, failing that, as one key with dots in it.
type jsonKey struct{ nested, flat string }

func newJSONKey(name string) jsonKey {
	parts := strings.Split(name, ".")
	for i, part := range parts {
		parts[i] = gjson.Escape(part)
	}
	return jsonKey{strings.Join(parts, "."), gjson.Escape(name)}
}

func (k jsonKey) in(object string) gjson.Result {
	if k.nested == "" {
		return gjson.Result{}
	}
	found := gjson.Get(object, k.nested)
	if !found.Exists() && k.flat != k.nested {
		return gjson.Get(object, k.flat)
	}
	return found
}

// text keeps a number's digits, which a float would round.
func (k jsonKey) text(object string) []byte {
	found := k.in(object)
	if found.Type == gjson.Number {
		return []byte(found.Raw)
	}
	return []byte(strings.TrimSpace(found.Str))
}

func jsonKeys(names string) (keys []jsonKey) {
	for name := range strings.FieldsSeq(names) {
		keys = append(keys, newJSONKey(name))
	}
	return keys
}

// The names that Caddy, Traefik, Cloudflare, Google Cloud, Envoy, Elastic, OpenTelemetry and the usual nginx,
// Varnish and HAProxy formats have for each fact. The most exact come first: a time of arrival, and a path with its query.
var (
	timeKeys = jsonKeys(`StartUTC EdgeStartTimestamp start_time request_date ts msec timestamp @timestamp time time_iso8601 time_local
		datetime date Timestamp Time`)
	pathKeys = jsonKeys(`request.uri RequestPath ClientRequestURI httpRequest.requestUrl request_uri requestUri request request_line
		url.original url.full http.target http.url http.request.uri request.url req.url req.uri url uri URL URI path url.path request.path request_path`)
	methodKeys = jsonKeys(`request.method RequestMethod ClientRequestMethod httpRequest.requestMethod request_method requestMethod
		http.request.method http.method req.method http_method httpMethod method Method verb`)
	queryKeys  = jsonKeys(`url.query query_string queryString request_query args query`)
	statusKeys = jsonKeys(`status DownstreamStatus EdgeResponseStatus httpRequest.status response_code http.response.status_code
		http.status_code response.status response.status_code res.statusCode res.status status_code statusCode code response`)
	hostKeys = jsonKeys(`request.host RequestHost ClientRequestHost authority http_host vhost url.domain server.address req.headers.host host`)
)

// jsonField is where a file's entries keep one fact.
type jsonField struct {
	// choices is the key that the user named, or else the usual ones.
	choices []jsonKey
	fits    func(text []byte) bool
	// chosen counts from 1, and is 0 until a choice has fitted.
	chosen int
}

func newJSONField(named string, usual []jsonKey, fits func([]byte) bool) jsonField {
	if named != "" {
		return jsonField{choices: []jsonKey{newJSONKey(named)}, fits: fits, chosen: 1}
	}
	return jsonField{choices: usual, fits: fits}
}

// text keeps to the first key that fitted, unless a better one turns up in an entry without it.
// Another logger in the same file may repeat each request under other names.
func (f *jsonField) text(object string) []byte {
	better := f.choices
	if f.chosen > 0 {
		text := f.choices[f.chosen-1].text(object)
		if len(text) > 0 {
			return text
		}
		better = f.choices[:f.chosen-1]
	}
	for i, key := range better {
		text := key.text(object)
		if len(text) > 0 && f.fits(text) {
			f.chosen = i + 1
			return text
		}
	}
	return nil
}

type jsonLines struct {
	time, method, path, query, status, host jsonField

	parseTime func([]byte) (stamp, bool)
	// named is set if the user named the time or the path.
	named bool
}

func newJSONParser(s *settings) parser {
	f := s.fields
	parseTime, _ := timeParser(f.TimeFormat) // checked with the Config
	isTime := func(text []byte) bool {
		logged, ok := parseTime(text)
		// A small number under a name such as time is how long the request took.
		const year2000 = 946_684_800 * second
		return ok && (f.TimeFormat != "" || logged.nanos > year2000)
	}
	isTarget := func(text []byte) bool {
		_, target := splitListed(text)
		return isAddress(target)
	}
	anyText := func([]byte) bool { return true }
	j := &jsonLines{
		time:      newJSONField(f.Time, timeKeys, isTime),
		method:    newJSONField(f.Method, methodKeys, anyText),
		path:      newJSONField(f.Path, pathKeys, isTarget),
		query:     newJSONField(f.Query, queryKeys, anyText),
		status:    newJSONField(f.Status, statusKeys, isStatus),
		host:      newJSONField(f.Host, hostKeys, anyText),
		parseTime: parseTime,
		named:     f.Time != "" || f.Path != "",
	}
	if f.Path != "" && f.Query == "" {
		j.query.choices = nil
	}
	if s.filter.hosts == nil {
		j.host = jsonField{}
	}
	return j.parse
}

func isStatus(text []byte) bool { return parseStatus(text) >= 100 && parseStatus(text) < 600 }

func (j *jsonLines) parse(line []byte, r *record) reason {
	start := bytes.IndexByte(line, '{') // after any container prefix
	if start < 0 || !bytes.HasPrefix(bytes.TrimLeft(line[start+1:], " "), []byte(`"`)) {
		return notJSON
	}
	object := string(line[start:])
	if !gjson.Valid(object) {
		return unreadable
	}
	before := j.path.chosen
	target := j.path.text(object)
	caddy := !j.named && j.path.chosen == 1
	if len(target) == 0 || caddy && !isCaddyAccess(object) {
		return notRequest
	}
	method, _ := splitListed(target)
	isLine := len(method) > 0 || target[0] != '/' && bytes.Contains(target, []byte(" HTTP/"))
	if !isLine {
		method = j.method.text(object)
	}
	if len(method) == 0 && j.path.chosen != before {
		j.path.chosen = before // a shipper's path is that of the file which it read
		return notRequest
	} else if len(method) == 0 && !isLine {
		return noMethod // it may have been a write
	}
	r.stamp, r.timed = j.parseTime(j.time.text(object))
	if !r.timed {
		return badTime
	}
	if caddy && !r.whole {
		// Caddy logs the reply. The arrival is what to replay, and in an incident the two are far apart.
		r.nanos = max(0, r.nanos-int64(caddyDuration(object)))
	}
	r.status, r.host = j.statusIn(object), j.host.text(object)
	if isLine {
		return r.setRequestLine(target)
	}
	why := r.setRequest(method, target)
	if why == accepted && !caddy && bytes.IndexByte(r.path, '?') < 0 {
		query := bytes.TrimPrefix(j.query.text(object), []byte("?"))
		if len(query) > 0 && string(query) != "-" {
			r.path = appendEscapedURL(append(r.path, '?'), query)
		}
	}
	return why
}

var (
	statusName      = regexp.MustCompile(`(?i)status|code$`)
	upstreamsStatus = regexp.MustCompile(`(?i)upstream|origin|backend`)
)

// statusIn falls back on any key that is named like a status and holds one.
func (j *jsonLines) statusIn(object string) int {
	text := j.status.text(object)
	if j.status.chosen == 0 {
		for key, value := range gjson.Parse(object).ForEach {
			if statusName.MatchString(key.Str) && !upstreamsStatus.MatchString(key.Str) && isStatus([]byte(value.String())) {
				j.status, text = newJSONField(key.Str, nil, isStatus), []byte(value.String())
				break
			}
		}
	}
	return max(0, parseStatus(text))
}

// caddyDuration is 0 for a whole number, which by Caddy's duration_format may be milliseconds or nanoseconds.
func caddyDuration(object string) time.Duration {
	found := gjson.Get(object, "duration")
	text := found.Str
	if found.Type == gjson.Number && strings.Contains(found.Raw, ".") {
		text = found.Raw + "s"
	}
	if took, err := time.ParseDuration(text); err == nil && took > 0 && took < 24*time.Hour {
		return took
	}
	return 0
}

// isCaddyAccess is false for Caddy's error and proxy logs, which repeat a request of the access log.
func isCaddyAccess(object string) bool {
	logger := gjson.Get(object, "logger").Str
	return !strings.HasPrefix(logger, "http.") || strings.HasPrefix(logger, "http.log.access")
}
