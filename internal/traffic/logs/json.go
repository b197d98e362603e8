package logs

import (
	"bytes"
	"cmp"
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
	return []byte(found.Str)
}

type jsonLines struct {
	time, method, path, query, status, host jsonKey

	parseTime func([]byte) (stamp, bool)
	caddy     bool
}

func newJSONParser(f Fields) parser {
	parseTime, _ := timeParser(f.TimeFormat) // checked with the Config
	j := &jsonLines{
		time:      newJSONKey(cmp.Or(f.Time, "ts")),
		method:    newJSONKey(cmp.Or(f.Method, "request.method")),
		path:      newJSONKey(cmp.Or(f.Path, "request.uri")),
		query:     newJSONKey(f.Query),
		status:    newJSONKey(cmp.Or(f.Status, "status")),
		host:      newJSONKey(cmp.Or(f.Host, "request.host")),
		parseTime: parseTime,
		caddy:     f.Time == "" && f.Path == "",
	}
	return j.parse
}

func (j *jsonLines) parse(line []byte, r *record) reason {
	start := bytes.IndexByte(line, '{') // after any container prefix
	if start < 0 || !bytes.HasPrefix(bytes.TrimLeft(line[start+1:], " "), []byte(`"`)) {
		return notJSON
	}
	object := string(line[start:])
	if !gjson.Valid(object) {
		return unreadable
	}
	target := j.path.text(object)
	if len(target) == 0 || j.caddy && !isCaddyAccess(object) {
		return notRequest
	}
	r.stamp, r.timed = j.parseTime(j.time.text(object))
	if !r.timed {
		return badTime
	}
	if j.caddy && !r.whole {
		// Caddy logs the reply. The arrival is what to replay, and in an incident the two are far apart.
		r.nanos = max(0, r.nanos-int64(caddyDuration(object)))
	}
	r.status, r.host = max(0, parseStatus(j.status.text(object))), j.host.text(object)
	var why reason
	if method := j.method.text(object); target[0] != '/' && bytes.Contains(target, []byte(" HTTP/")) {
		why = r.setRequestLine(target)
	} else if len(method) > 0 {
		why = r.setRequest(method, target)
	} else {
		return noMethod // it may have been a write
	}
	query := bytes.TrimPrefix(j.query.text(object), []byte("?"))
	if why == accepted && len(query) > 0 && string(query) != "-" && bytes.IndexByte(r.path, '?') < 0 {
		r.path = appendEscapedURL(append(r.path, '?'), query)
	}
	return why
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

// unwrap gives a line's own text: without spaces around it, the byte order mark
// of a file that was joined on, or the envelope of Docker's json-file driver.
func unwrap(line []byte) []byte {
	line = bytes.TrimPrefix(line, []byte("\ufeff"))
	if bytes.HasPrefix(line, []byte(`{"log":"`)) && bytes.Contains(line, []byte(`","stream":"std`)) {
		line = []byte(gjson.GetBytes(line, "log").Str)
	}
	return bytes.TrimSpace(line)
}
