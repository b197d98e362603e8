package logs

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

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
