// Package httpcache says whether, and for how long, an HTTP cache may reuse a reply to GET.
// It follows RFC 9111 and RFC 5861, and keeps neither replies nor time.
package httpcache

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

// Kind is whom a cache serves.
type Kind int

const (
	// Private is one user's cache, such as a browser's.
	Private Kind = iota
	// Shared is a cache for all users, such as a CDN's.
	Shared
)

// Policy is what a reply allows a cache to do.
type Policy struct {
	// Storable is false if the reply must not be kept at all.
	Storable bool
	// Explicit says that the reply gave its Lifetime. Otherwise that is a guess from Last-Modified, or 0.
	Explicit bool
	// Lifetime is the age until which the reply is fresh.
	Lifetime time.Duration
	// Age is how long caches further up say that they have held the reply.
	Age time.Duration
	// StaleWhileRevalidate and StaleIfError are how long past its Lifetime the reply may be served
	// while it is fetched again, and in place of an error.
	StaleWhileRevalidate, StaleIfError time.Duration
	// Vary names the request headers that must match for reuse, in canonical form and sorted.
	Vary []string
}

// guessable are the statuses that may be cached without being told so (RFC 9110, section 15.1).
var guessable = []int{200, 203, 204, 300, 301, 308, 404, 405, 410, 414, 501}

// heuristicShare is the part of the time since Last-Modified for which browsers trust a reply that gives no lifetime.
const heuristicShare = 10

// PolicyOf reads a reply's headers. The time at which it was received only stands in for a missing Date.
func PolicyOf(kind Kind, status int, header http.Header, received time.Time) Policy {
	directives := Parse(strings.Join(header.Values("Cache-Control"), ","))
	// RFC 9111 gives Pragma no meaning in a reply, but without Cache-Control both Chromium and Firefox obey it.
	if kind == Private && len(directives) == 0 && Parse(header.Get("Pragma")).Has("no-cache") {
		directives["no-cache"] = ""
	}
	age, _, _ := CutUnquoted(header.Get("Age"), ',')
	p := Policy{Age: seconds(strings.TrimSpace(age)), Vary: varyOf(header), Explicit: true}
	date, err := parseTime(header.Get("Date"))
	if err != nil {
		date = received
	}
	sharedLifetime := kind == Shared && directives.Has("s-maxage")
	switch {
	case sharedLifetime:
		p.Lifetime = directives.Seconds("s-maxage")
	case directives.Has("max-age"):
		p.Lifetime = directives.Seconds("max-age")
	case len(header.Values("Expires")) > 0:
		if expires, err := parseTime(header.Get("Expires")); err == nil {
			p.Lifetime = between(date, expires)
		}
	default:
		p.Explicit = false
		if modified, err := parseTime(header.Get("Last-Modified")); err == nil {
			p.Lifetime = between(modified, date) / heuristicShare
		}
	}

	allowed := p.Explicit || directives.Has("public") || directives.Has("private") || slices.Contains(guessable, status)
	whole := status >= 200 && status != http.StatusPartialContent && status != http.StatusNotModified
	forbidden := directives.Has("no-store") || kind == Shared && directives.Has("private") || slices.Contains(p.Vary, "*")
	p.Storable = allowed && whole && !forbidden

	switch {
	case directives.Has("no-cache") && directives["no-cache"] == "": // with an argument it is about other headers only
		p.Lifetime, p.Explicit = 0, true
	case directives.Has("must-revalidate"), kind == Shared && directives.Has("proxy-revalidate"):
	default:
		// RFC 9111 lets s-maxage forbid stale replies too, but nginx and Varnish honour these two beside it.
		p.StaleWhileRevalidate = directives.Seconds("stale-while-revalidate")
		p.StaleIfError = directives.Seconds("stale-if-error")
	}
	return p
}

// looseTimes are not HTTP's, but servers send them and browsers take them.
var looseTimes = []string{"Mon, 2 Jan 2006 15:04:05 UTC", "Mon, 2 Jan 2006 15:04:05 GMT", "Mon, 2 Jan 2006 15:04:05 -0700", "Mon, 2-Jan-2006 15:04:05 GMT"}

func parseTime(text string) (time.Time, error) {
	moment, err := http.ParseTime(text)
	for i := 0; err != nil && text != "" && i < len(looseTimes); i++ {
		moment, err = time.Parse(looseTimes[i], text)
	}
	return moment, err
}

func between(from, to time.Time) time.Duration {
	return min(max(to.Sub(from), 0), maxSeconds*time.Second)
}

func varyOf(header http.Header) []string {
	var names []string
	for name := range strings.SplitSeq(strings.Join(header.Values("Vary"), ","), ",") {
		name = strings.TrimSpace(name)
		if name != "" {
			names = append(names, http.CanonicalHeaderKey(name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Fresh reports whether the reply may be served as it is, held so long since it was asked for.
func (p Policy) Fresh(held time.Duration) bool { return p.within(held, 0) }

// UsableWhileRevalidating reports whether the reply may be served while it is fetched again.
func (p Policy) UsableWhileRevalidating(held time.Duration) bool {
	return p.within(held, p.StaleWhileRevalidate)
}

// UsableOnError reports whether the reply may be served in place of an error.
func (p Policy) UsableOnError(held time.Duration) bool { return p.within(held, p.StaleIfError) }

func (p Policy) within(held, grace time.Duration) bool {
	return p.Storable && p.Age+held < p.Lifetime+grace
}

// IsError reports whether stale-if-error covers the status.
func IsError(status int) bool {
	return status == http.StatusInternalServerError || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
}

// Directives are those of a Cache-Control header, by lower-case name, with their arguments unquoted.
type Directives map[string]string

// Parse reads a Cache-Control header. Of a directive that is repeated, the first counts, but a
// no-cache for the whole reply outranks one for some headers.
func Parse(header string) Directives {
	directives := Directives{}
	for header != "" {
		var item string
		item, header, _ = CutUnquoted(header, ',')
		name, argument, _ := strings.Cut(item, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		if name != "" && (!directives.Has(name) || name == "no-cache" && argument == "") {
			directives[name] = strings.Trim(strings.TrimSpace(argument), `"`)
		}
	}
	return directives
}

// CutUnquoted is strings.Cut that passes over "quoted strings".
func CutUnquoted(text string, separator byte) (before, after string, found bool) {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quoted:
			i++
		case c == '"':
			quoted = !quoted
		case c == separator && !quoted:
			return text[:i], text[i+1:], true
		}
	}
	return text, "", false
}

// Has reports whether the directive is there, with or without an argument.
func (d Directives) Has(name string) bool {
	_, has := d[name]
	return has
}

// Seconds is a directive's argument as a duration: 0 if it is missing or no number.
func (d Directives) Seconds(name string) time.Duration { return seconds(d[name]) }

// maxSeconds is what RFC 9111, section 1.2.2, puts in place of a number that is too large.
const maxSeconds = 1 << 31

func seconds(digits string) time.Duration {
	var n int64
	for _, digit := range digits {
		if digit < '0' || digit > '9' {
			return 0
		}
		n = min(n*10+int64(digit-'0'), maxSeconds)
	}
	return time.Duration(n) * time.Second
}
