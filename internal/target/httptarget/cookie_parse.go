package httptarget

import (
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// maxCookieSeconds is the longest life that a browser gives a cookie. A far longer one would overflow, and end at once.
const maxCookieSeconds = 400 * 24 * 60 * 60

// parseSetCookie reads a Set-Cookie as a browser does (RFC 6265bis), and returns nil for one that it would ignore.
// Package http takes only what a server should send, and so drops PHP's user[id]=7 and Python's "a\054b".
func parseSetCookie(line string) *http.Cookie {
	pair, attributes, _ := strings.Cut(line, ";")
	name, value := cutAtEquals(pair)
	if !strings.Contains(pair, "=") {
		name, value = "", name
	}
	if name+value == "" || strings.ContainsFunc(line, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }) {
		return nil
	}
	cookie := &http.Cookie{Name: name, Value: value}
	if len(value) > 1 && value[0] == '"' && value[len(value)-1] == '"' {
		cookie.Value, cookie.Quoted = value[1:len(value)-1], true
	}
	for attribute := range strings.SplitSeq(attributes, ";") {
		name, value := cutAtEquals(attribute)
		setCookieAttribute(cookie, strings.ToLower(name), value)
	}
	return cookie
}

func cutAtEquals(text string) (name, value string) {
	name, value, _ = strings.Cut(text, "=")
	return strings.Trim(name, " \t"), strings.Trim(value, " \t")
}

func setCookieAttribute(cookie *http.Cookie, name, value string) {
	switch name {
	case "secure":
		cookie.Secure = true
	case "domain":
		if value != "" {
			cookie.Domain = strings.TrimPrefix(value, ".")
		}
	case "path":
		// The jar compares it with a request's path as that is once decoded.
		plain, err := url.PathUnescape(value)
		if err != nil {
			plain = value
		}
		cookie.Path = plain
	case "expires":
		date, valid := parseCookieDate(value)
		if valid {
			cookie.Expires = date
		}
	case "max-age":
		seconds, err := strconv.ParseInt(value, 10, 32)
		switch {
		case errors.Is(err, strconv.ErrSyntax), value[0] == '+':
		case seconds <= 0:
			cookie.MaxAge = -1 // to the jar, 0 is no Max-Age
		default:
			cookie.MaxAge = int(min(seconds, maxCookieSeconds))
		}
	}
}

var (
	dateWord  = regexp.MustCompile(`[0-9:A-Za-z[:^ascii:]]+`)
	dateClock = regexp.MustCompile(`^(\d\d?):(\d\d?):(\d\d?)(?:\D|$)`)
	dateDay   = regexp.MustCompile(`^(\d\d?)(?:\D|$)`)
	dateMonth = regexp.MustCompile(`(?i)^(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)`)
	dateYear  = regexp.MustCompile(`^(\d{2,4})(?:\D|$)`)
)

// parseCookieDate takes the first word that can be each part of a date, in any order (RFC 6265, section 5.1.1).
func parseCookieDate(text string) (date time.Time, valid bool) {
	patterns := [...]*regexp.Regexp{dateClock, dateDay, dateMonth, dateYear}
	var parts [len(patterns)]string
	for _, word := range dateWord.FindAllString(text, -1) {
		for i, pattern := range patterns {
			match := pattern.FindStringSubmatch(word)
			if parts[i] == "" && match != nil {
				parts[i] = strings.Join(match[1:], ":")
				break
			}
		}
	}
	year, err := strconv.Atoi(parts[3])
	switch {
	case err != nil:
		return time.Time{}, false
	case year < 70:
		year += 2000
	case year < 100:
		year += 1900
	}
	parts[3] = strconv.Itoa(year)
	date, err = time.Parse("15:4:5 2 Jan 2006", strings.Join(parts[:], " "))
	return date, err == nil && year > 1600
}

// pairOf is a cookie as a request has it.
func pairOf(cookie *http.Cookie) string {
	value := cookie.Value
	if cookie.Quoted {
		value = `"` + value + `"`
	}
	if cookie.Name == "" {
		return value
	}
	return cookie.Name + "=" + value
}

// isRemoval reports whether the cookie has ended already. Max-Age counts over Expires.
func isRemoval(cookie *http.Cookie) bool {
	return cookie.MaxAge < 0 || cookie.MaxAge == 0 && !cookie.Expires.IsZero() && !cookie.Expires.After(time.Now())
}
