package logs

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// Config says which logs to read, and which of their reads to keep. Only Log is needed.
type Config struct {
	Log      []string      `yaml:"log" for:"replay" path:"true" doc:"Log files or globs: plain, gzip or zstd. Several are merged by time."`
	Format   string        `yaml:"format" for:"replay" enum:"auto,combined,haproxy,w3c,cloudfront,alb,json,har,monitor,twitter,urls,keys" doc:"The logs' format. Default auto: recognised for each file."`
	Fields   Fields        `yaml:"fields" for:"replay" doc:"Where JSON entries keep each fact. Default: found by the usual names."`
	Reorder  time.Duration `yaml:"reorder" for:"replay" doc:"How far out of order a line may be and still be put in order. Default 120s."`
	From     string        `yaml:"from" for:"replay" doc:"Where to begin: an offset from the log's start, such as 10m, or a time, such as 2026-03-01T14:05:00Z. Default: the start."`
	To       string        `yaml:"to" for:"replay" doc:"Where to stop: an offset from the log's start, or a time. Default: the end."`
	Include  string        `yaml:"include" for:"replay" doc:"Keep only the paths or keys that this regular expression matches."`
	Exclude  string        `yaml:"exclude" for:"replay" doc:"Leave out the paths or keys that this regular expression matches."`
	Hosts    []string      `yaml:"hosts" for:"replay" doc:"Keep only requests that were logged for these hosts. They are still sent to the target."`
	Statuses []string      `yaml:"statuses" for:"replay" doc:"Keep only requests that were answered with these statuses, such as 200 or 2xx."`
	// Pattern maps a path or key to an id: "/products/${id}", or a regular expression with one group.
	// It has no tag because a workload has a `pattern` key of its own, which it must copy here.
	Pattern string
	// ReadTwice refuses a pipe, for a caller that will open the logs again.
	ReadTwice bool
}

// Fields names the keys of a JSON line. A dot goes into a nested object.
type Fields struct {
	Time       string `yaml:"time" doc:"The key of the time."`
	TimeFormat string `yaml:"time_format" doc:"seconds, milliseconds, microseconds, nanoseconds, or a Go layout such as 02.01.2006 15:04:05. Default: recognised."`
	Method     string `yaml:"method" doc:"The key of the method."`
	Path       string `yaml:"path" doc:"The key of the path, the URL or the whole request line."`
	Query      string `yaml:"query" doc:"The key of the query, if it is logged apart from the path."`
	Status     string `yaml:"status" doc:"The key of the status."`
	Host       string `yaml:"host" doc:"The key of the host, for the hosts filter."`
}

// Validate checks the keys without touching a file.
func (c Config) Validate() error {
	_, err := c.compile()
	return err
}

// settings is a Config made ready for use.
type settings struct {
	format   *format // nil: recognise it
	fields   Fields
	reorder  int64
	from, to bound
	filter   filter
	pattern  *pattern // nil: none
}

func (c Config) compile() (settings, error) {
	var (
		problems problem.List
		err      error
	)
	s := settings{fields: c.Fields, reorder: int64(cmp.Or(c.Reorder, DefaultReorder))}
	if len(c.Log) == 0 {
		problems.Addf("log", "no log is named; give a file or a glob, such as access.log*")
	}
	s.format, err = formatNamed(c.Format)
	problems.Add("format", err)
	if c.Fields != (Fields{}) && s.format != nil && s.format != jsonFormat {
		problems.Addf("fields", "only JSON lines have fields to name; remove it, or set format to json")
	}
	_, err = timeParser(c.Fields.TimeFormat)
	problems.Add("fields.time_format", err)
	if c.Reorder < 0 || c.Reorder > 24*time.Hour {
		problems.Addf("reorder", "%s is out of range; use a duration up to 24h", c.Reorder)
	}
	s.from, err = parseBound(c.From)
	problems.Add("from", err)
	s.to, err = parseBound(c.To)
	problems.Add("to", err)
	if s.from.given && s.to.given && s.from.offset == s.to.offset && s.to.nanos <= s.from.nanos {
		problems.Addf("to", "%q is not after from; both count from the log's start", c.To)
	}
	s.filter = newFilter(c, &problems)
	s.pattern, err = newPattern(c.Pattern)
	problems.Add("pattern", err)
	return s, problems.Err()
}

// bound is one end of the time window.
type bound struct {
	given, offset bool
	nanos         int64
}

func parseBound(text string) (bound, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return bound{}, nil
	}
	if d, err := units.ParseDuration(text); err == nil && d >= 0 {
		return bound{given: true, offset: true, nanos: min(int64(d), latestSecond*second)}, nil
	}
	if t, ok := parseDate([]byte(text)); ok {
		return bound{given: true, nanos: t.nanos}, nil
	}
	return bound{}, errors.New("this is neither an offset nor a time; write it like 10m or 2026-03-01T14:05:00Z")
}

// resolve gives the bound's time in a log that begins at start.
func (b bound) resolve(start int64) int64 {
	if b.offset {
		return start + b.nanos
	}
	return b.nanos
}

// filter picks the reads that the user wants.
type filter struct {
	include, exclude *regexp.Regexp
	hosts            [][]byte
	statuses         [][2]int // first and last
}

func newFilter(c Config, problems *problem.List) filter {
	compile := func(key, text string) *regexp.Regexp {
		if text == "" {
			return nil
		}
		compiled, err := regexp.Compile(text)
		if err != nil {
			problems.Addf(key, "%v; write a regular expression, such as ^/products/", err)
		}
		return compiled
	}
	f := filter{include: compile("include", c.Include), exclude: compile("exclude", c.Exclude)}
	for _, host := range c.Hosts {
		if host == "" || strings.ContainsAny(host, "/* ") {
			problems.Addf("hosts", "%q is no host; write a bare name, such as shop.example", host)
		}
		f.hosts = append(f.hosts, withoutPort([]byte(host)))
	}
	for _, text := range c.Statuses {
		first, last := text, text
		if class, ok := strings.CutSuffix(strings.ToLower(text), "xx"); ok {
			first, last = class+"00", class+"99"
		}
		span := [2]int{parseStatus([]byte(first)), parseStatus([]byte(last))}
		if span[0] < 100 {
			problems.Addf("statuses", "%q is no status; write it like 200 or 2xx", text)
		}
		f.statuses = append(f.statuses, span)
	}
	return f
}

// check gives the reason to leave out a record's path or key, if there is one.
func (f *filter) check(r *record, target []byte) reason {
	isHost := func(host []byte) bool { return bytes.EqualFold(host, withoutPort(r.host)) }
	hasStatus := func(span [2]int) bool { return span[0] <= r.status && r.status <= span[1] }
	switch {
	case f.hosts != nil && len(r.host) == 0:
		return noHost
	case f.hosts != nil && !slices.ContainsFunc(f.hosts, isHost):
		return otherHost
	case f.statuses != nil && !slices.ContainsFunc(f.statuses, hasStatus):
		return otherStatus
	case f.include != nil && !f.include.Match(target):
		return notIncluded
	case f.exclude != nil && f.exclude.Match(target):
		return excluded
	}
	return accepted
}

func withoutPort(host []byte) []byte {
	if colon := bytes.LastIndexByte(host, ':'); colon >= 0 && number(host[colon+1:]) >= 0 {
		return host[:colon]
	}
	return host
}
