package logs

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// parser reads one line, which is neither empty nor has its line end, into a record that has been reset.
type parser func(line []byte, r *record) reason

type format struct {
	name string
	// newParser gives a parser for one file, since some remember a header.
	newParser func(Fields) parser
	keyed     bool
}

func stateless(p parser) func(Fields) parser { return func(Fields) parser { return p } }

var (
	jsonFormat    = &format{name: "json", newParser: newJSONParser}
	monitorFormat = &format{name: "monitor", newParser: stateless(parseMonitor), keyed: true}
	keysFormat    = &format{name: "keys", newParser: stateless(parseKey), keyed: true}

	// Of formats that understand equally many lines the first wins: JSON may quote a combined line.
	timedFormats = []*format{
		jsonFormat,
		{name: "combined", newParser: stateless(parseCombined)},
		{name: "cloudfront", newParser: newCloudFrontParser},
		{name: "alb", newParser: stateless(parseALB)},
		monitorFormat,
		{name: "twitter", newParser: stateless(parseTwitter), keyed: true},
	}
)

// Formats lists what Config.Format may be.
func Formats() []string {
	names := []string{"auto"}
	for _, f := range timedFormats {
		names = append(names, f.name)
	}
	return append(names, keysFormat.name)
}

// formatNamed gives nil for auto.
func formatNamed(name string) (*format, error) {
	switch strings.ToLower(name) {
	case "", "auto":
		return nil, nil
	case keysFormat.name:
		return keysFormat, nil
	}
	for _, f := range timedFormats {
		if strings.EqualFold(name, f.name) {
			return f, nil
		}
	}
	return nil, fmt.Errorf("%q is no log format; %s", name, problem.Suggest(name, Formats()))
}

// recognise finds the format that understands most of a file's first lines, or nil.
// It gives nil and true if there is nothing in them but blanks and comments.
func recognise(head []byte, fields Fields) (best *format, empty bool) {
	const enough = 20
	var (
		r                          record
		most, lines, objects, keys int
	)
	parsers, scores := make([]parser, len(timedFormats)), make([]int, len(timedFormats))
	for i, f := range timedFormats {
		parsers[i] = f.newParser(fields)
	}
	for line := range bytes.Lines(head) {
		line = unwrap(line)
		if len(line) == 0 {
			continue
		}
		for i, parse := range parsers {
			r.reset()
			why := parse(line, &r)
			if why.understood() {
				scores[i]++
			} else if timedFormats[i] == jsonFormat && why != notJSON && why != unreadable {
				objects++
			}
			if scores[i] > most {
				best, most = timedFormats[i], scores[i]
			}
		}
		if most == enough {
			break
		}
		if line[0] != '#' {
			lines++
			if looksLikeKey(line) {
				keys++
			}
		}
	}
	switch {
	case best != nil:
		return best, false
	case objects > 0:
		return jsonFormat, false
	case keys*10 > lines*9:
		return keysFormat, false
	}
	return nil, lines == 0
}

// parseKey reads a list with one key on each line.
func parseKey(line []byte, r *record) reason {
	switch {
	case line[0] == '#':
		return blank
	case !utf8.Valid(line) || bytes.ContainsFunc(line, unicode.IsControl):
		return unreadable
	}
	r.keys = append(r.keys, line)
	return accepted
}

// looksLikeKey is stricter than parseKey, or any table or unknown log would be taken for a list of keys.
func looksLikeKey(line []byte) bool {
	return utf8.Valid(line) && !bytes.ContainsAny(line, ` ,;"`) && !bytes.ContainsFunc(line, unicode.IsControl)
}
