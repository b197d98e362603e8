package httptarget

import (
	"bytes"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/net/publicsuffix"

	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const (
	cookiePrefix = "Cookie: "
	// maxCookies is how many a session sends with one request, which is about what a browser keeps for a site.
	maxCookies = 200
	// maxSecrets bounds the memory for cookies and tokens that change with every reply.
	maxSecrets = 10_000
)

// cookieHeader is the Cookie that the profile gives a request.
type cookieHeader struct {
	line template.Template
	// typed is the line's cookies, if it is the same for every request and one of them is a login.
	typed []*typedCookie
}

// typedCookie is a cookie in the profile. All who send it share its renewals, as a server may end the old value with the new.
type typedCookie struct {
	// pair is name=value.
	pair    atomic.Pointer[[]byte]
	name    []byte
	isLogin bool
}

func (h *Client) newCookieHeader(line template.Template, scope template.Scope) cookieHeader {
	header := cookieHeader{line: line}
	for variable := range scope.Variables {
		if line.Uses(variable) {
			return header
		}
	}
	for _, pair := range pairsIn(line.Append(nil, nil)) {
		if h.typedCookies[pair] == nil {
			name, value, _ := strings.Cut(pair, "=")
			h.typedCookies[pair] = &typedCookie{name: []byte(name), isLogin: isLoginCookie(name, value)}
			h.typedCookies[pair].pair.Store(new([]byte(pair)))
		}
		header.typed = append(header.typed, h.typedCookies[pair])
	}
	if !slices.ContainsFunc(header.typed, func(c *typedCookie) bool { return c.isLogin }) {
		header.typed = nil
	}
	return header
}

// isLoginCookie tells one that says who the client is from a choice, such as a currency, which has to stay as the profile has it.
func isLoginCookie(name, value string) bool {
	return secrets.NamesCredential(name) || secrets.LooksRandom(value) || len(secrets.InHeader("Cookie", name+"="+value).Typed()) > 0
}

// pairsIn takes a Cookie line apart.
func pairsIn(line []byte) (pairs []string) {
	_, list, _ := strings.Cut(string(line), ": ")
	for pair := range strings.SplitSeq(list, ";") {
		if strings.TrimSpace(pair) != "" {
			pairs = append(pairs, strings.TrimSpace(pair))
		}
	}
	return pairs
}

func (c *cookieHeader) append(out []byte, variables [][]byte) []byte {
	if c.typed == nil {
		return c.line.Append(out, variables)
	}
	before := cookiePrefix
	for _, cookie := range c.typed {
		out, before = append(append(out, before...), *cookie.pair.Load()...), "; "
	}
	return append(out, "\r\n"...)
}

// appendWith adds a session's cookies, which replace the profile's of the same name.
func (c *cookieHeader) appendWith(out []byte, variables [][]byte, held []*http.Cookie) []byte {
	pairs := slices.DeleteFunc(pairsIn(c.append(nil, variables)), func(pair string) bool {
		return slices.ContainsFunc(held, func(cookie *http.Cookie) bool { return strings.HasPrefix(pair, cookie.Name+"=") })
	})
	for _, cookie := range held {
		pairs = append(pairs, pairOf(cookie))
	}
	if len(pairs) == 0 {
		return out
	}
	return append(out, cookiePrefix+strings.Join(pairs, "; ")+"\r\n"...)
}

// renew takes the new value that a reply gives to a typed login. It allocates only if there is one.
func (c *cookieHeader) renew(r *route, m *target.Message, sent *rendered, reply *target.Reply) {
	if c.typed == nil || reply.Fate != results.Answered || setsForAnother(m, reply) {
		return
	}
	for _, line := range m.Headers.PeekAll("Set-Cookie") {
		pair, _, _ := bytes.Cut(line, []byte(";"))
		name, _, _ := bytes.Cut(pair, []byte("="))
		for _, typed := range c.typed {
			old := typed.pair.Load()
			// A reply to a request with an earlier value would put the cookie back.
			if !typed.isLogin || !bytes.Equal(bytes.TrimSpace(name), typed.name) || bytes.Equal(pair, *old) || !bytes.Contains(sent.request, *old) {
				continue
			}
			cookie := parseSetCookie(string(line))
			if cookie != nil && cookie.Name != "" && cookie.Value != "" && !isRemoval(cookie) {
				r.client.secrets.keep(cookie.Value)
				typed.pair.CompareAndSwap(old, new([]byte(pairOf(cookie))))
			}
		}
	}
}

// setsForAnother reports whether a cache may be repeating the cookies of someone else. Taking those would make two clients one.
func setsForAnother(m *target.Message, reply *target.Reply) bool {
	age := 0
	for _, line := range m.Headers.PeekAll("Age") {
		age, _ = strconv.Atoi(string(line)) // anything else is no age
	}
	return age > 0 || reply.Search.Broken.Any()
}

func newJar() *cookiejar.Jar {
	jar, _ := cookiejar.New(&cookiejar.Options{PublicSuffixList: publicsuffix.List}) // it never fails
	return jar
}

// urlOf is the address of a rendered request as the service knows it: by its Host, whichever server it goes to.
func (r *route) urlOf(request []byte) *url.URL {
	head, _, _ := bytes.Cut(request, []byte("\r\n\r\n"))
	line, headers, _ := strings.Cut(string(head), "\r\n")
	_, path, _ := strings.Cut(strings.TrimSuffix(line, " HTTP/1.1"), " ")
	at, err := url.ParseRequestURI(path)
	if err != nil {
		at = &url.URL{Path: "/"}
	}
	at.Scheme, at.Host = "http", sentHeader(headers, "Host")
	if r.origin.secure {
		at.Scheme = "https"
	}
	return at
}

// keepCookies puts those that a reply sets in the errand's jar.
func (e *errand) keepCookies(m *target.Message, at *url.URL, reply *target.Reply) {
	forAnother := setsForAnother(m, reply)
	for _, line := range m.Headers.PeekAll("Set-Cookie") {
		cookie := parseSetCookie(string(line))
		if cookie == nil {
			continue
		}
		if isLoginCookie(cookie.Name, cookie.Value) {
			e.client.secrets.keep(cookie.Value)
		}
		held := e.login.jar.Cookies(at)
		isNew := !slices.ContainsFunc(held, func(other *http.Cookie) bool { return other.Name == cookie.Name })
		if forAnother || isNew && len(held) >= maxCookies {
			continue
		}
		// An origin that is reached past the proxy which ends its TLS marks its cookies as secure all the same.
		cookie.Secure = cookie.Secure && at.Scheme == "https"
		e.login.jar.SetCookies(at, []*http.Cookie{cookie})
		e.gotCookie = e.gotCookie || e.holds(cookie, *at)
	}
}

// holds is false for a cookie that a reply has removed, or that the jar has refused as another domain's.
func (e *errand) holds(cookie *http.Cookie, at url.URL) bool {
	if strings.HasPrefix(cookie.Path, "/") {
		at.Path = cookie.Path
	}
	return slices.ContainsFunc(e.login.jar.Cookies(&at), func(held *http.Cookie) bool { return held.Name == cookie.Name })
}

// secretKeeper tells the secrets of what replies hand out.
type secretKeeper struct {
	tell func(string)
	// told counts the values that were told, and recent has sums of the latest.
	told   atomic.Int64
	recent sumSet
}

func (k *secretKeeper) keep(value string) {
	if k.told.Load() < maxSecrets {
		k.keepNow(value)
	}
}

// keepNow is for a value that may be about to be shown.
func (k *secretKeeper) keepNow(value string) {
	sum := sumOf("", []byte(value))
	if k.tell != nil && !k.recent.has(sum) {
		k.tell(value)
		k.told.Add(1)
		k.recent.add(sum)
	}
}

// tellSecrets makes sure of the errand's own before a transcript is shown, however many there have been.
func (e *errand) tellSecrets(at *url.URL) {
	for _, cookie := range e.login.jar.Cookies(at) {
		if isLoginCookie(cookie.Name, cookie.Value) {
			e.client.secrets.keepNow(cookie.Value)
		}
	}
	for i, value := range e.captured {
		if !slices.Contains(e.data, i) && isSecretValue(e.client.captured[i], string(value)) {
			e.client.secrets.keepNow(string(value))
		}
	}
}
