package httpcache

import (
	"strings"
	"time"
)

// Directives are those of a Cache-Control header, by lower-case name, with their arguments unquoted.
type Directives map[string]string

// Parse reads a Cache-Control header. Of a directive that is repeated, the first counts, but a
// no-cache for the whole reply outranks one for some headers.
func Parse(header string) Directives {
	directives := Directives{}
	for header != "" {
		var item string
		item, header = cutItem(header)
		name, argument, _ := strings.Cut(item, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		if name != "" && (!directives.Has(name) || name == "no-cache" && argument == "") {
			directives[name] = strings.Trim(strings.TrimSpace(argument), `"`)
		}
	}
	return directives
}

// cutItem cuts at the first comma outside quotes.
func cutItem(list string) (item, rest string) {
	quoted := false
	for i := 0; i < len(list); i++ {
		switch c := list[i]; {
		case c == '\\' && quoted:
			i++
		case c == '"':
			quoted = !quoted
		case c == ',' && !quoted:
			return list[:i], list[i+1:]
		}
	}
	return list, ""
}

// Has reports whether the directive is there, with or without an argument.
func (d Directives) Has(name string) bool {
	_, has := d[name]
	return has
}

// Seconds is a directive's argument as a duration: 0 if it is missing or no number.
func (d Directives) Seconds(name string) time.Duration { return seconds(d[name]) }

// mostSeconds is what RFC 9111, section 1.2.2, puts in place of a number that is too large.
const mostSeconds = 1 << 31

func seconds(digits string) time.Duration {
	var n int64
	for _, digit := range digits {
		if digit < '0' || digit > '9' {
			return 0
		}
		n = min(n*10+int64(digit-'0'), mostSeconds)
	}
	return time.Duration(n) * time.Second
}
