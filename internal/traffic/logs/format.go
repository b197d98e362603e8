package logs

import (
	"bytes"
	"fmt"
	"slices"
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
	newParser func(*settings) parser
	// keyed is set if it has keys in place of paths, and list if it has no times.
	keyed, list bool
}

func stateless(p parser) func(*settings) parser { return func(*settings) parser { return p } }

var (
	jsonFormat    = &format{name: "json", newParser: newJSONParser}
	monitorFormat = &format{name: "monitor", newParser: stateless(parseMonitor), keyed: true}
	keysFormat    = &format{name: "keys", newParser: stateless(parseKey), keyed: true, list: true}
	urlsFormat    = &format{name: "urls", newParser: stateless(parseURL), list: true}

	// Of formats that understand equally many lines the first wins: JSON may quote a combined line.
	timedFormats = []*format{
		{name: "har", newParser: newHARParser},
		jsonFormat,
		{name: "combined", newParser: stateless(parseCombined)},
		{name: "cloudfront", newParser: newCloudFrontParser},
		{name: "w3c", newParser: newW3CParser},
		{name: "haproxy", newParser: stateless(parseHAProxy)},
		{name: "alb", newParser: stateless(parseALB)},
		monitorFormat,
		{name: "twitter", newParser: stateless(parseTwitter), keyed: true},
	}
	allFormats = append(slices.Clone(timedFormats), urlsFormat, keysFormat)
)

// Formats lists what Config.Format may be.
func Formats() []string {
	names := []string{"auto"}
	for _, f := range allFormats {
		names = append(names, f.name)
	}
	return names
}

// formatNamed gives nil for auto.
func formatNamed(name string) (*format, error) {
	if name == "" || strings.EqualFold(name, "auto") {
		return nil, nil
	}
	for _, f := range allFormats {
		if strings.EqualFold(name, f.name) {
			return f, nil
		}
	}
	return nil, fmt.Errorf("%q is no log format; %s", name, problem.Suggest(name, Formats()))
}

// recognise finds the format that understands most of a file's first lines, or nil.
// It gives nil and true if there is nothing in them but blanks and comments.
func recognise(head []byte, set *settings) (best *format, empty bool) {
	const enough = 20
	var (
		r                          record
		most, lines, objects, keys int
		urls                       urlTally
	)
	readers, scores := make([]*lineReader, len(timedFormats)), make([]int, len(timedFormats))
	for i, f := range timedFormats {
		readers[i] = f.newReader(set)
	}
	for line := range bytes.Lines(head) {
		var text []byte
		for i, reader := range readers {
			var why reason
			why, text = reader.read(line, &r)
			if why.understood() {
				scores[i]++
			} else if reader.format == jsonFormat && why != notJSON && why != unreadable && why != blank {
				objects++
			}
			if scores[i] > most {
				best, most = reader.format, scores[i]
			}
		}
		if most == enough {
			break
		}
		if len(text) > 0 && text[0] != '#' {
			lines++
			urls.add(text)
			if looksLikeKey(text) {
				keys++
			}
		}
	}
	switch {
	case best != nil:
		return best, false
	case objects > 0:
		return jsonFormat, false
	case urls.isList(lines):
		return urlsFormat, false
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
