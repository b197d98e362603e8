package httptarget

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// strayPercent matches a % with the two digits that make it an escape, if it has them.
var strayPercent = regexp.MustCompile(`%(?:[0-9A-Fa-f]{2})?`)

// parseLink reads a Location, an action or a link as a browser does (the URL standard). Package url refuses some of
// what servers send, leaves a query with bytes that no request line may have, and turns %2F into / beside a space.
func parseLink(text string) (*url.URL, error) {
	text, _, _ = strings.Cut(strings.TrimFunc(text, func(r rune) bool { return r <= ' ' }), "#")
	text = strings.NewReplacer("\t", "", "\r", "", "\n", "").Replace(text)
	path, query, hasQuery := strings.Cut(text, "?")
	path = strayPercent.ReplaceAllStringFunc(strings.ReplaceAll(path, `\`, "/"), func(escape string) string {
		if escape == "%" {
			return "%25"
		}
		return escape
	})
	text = escapeStrays(path, "\"<>^`{|}")
	if hasQuery {
		text += "?" + escapeStrays(query, `"<>`)
	}
	return url.Parse(text)
}

// resolveLink is where a link leads from base.
func resolveLink(base *url.URL, text string) (*url.URL, error) {
	link, err := parseLink(text)
	if err != nil {
		return nil, err
	}
	return base.ResolveReference(link), nil
}

// escapeStrays escapes the given characters, and all that are not visible ASCII.
func escapeStrays(text, strays string) string {
	var escaped []byte
	for _, b := range []byte(text) {
		if b <= ' ' || b > '~' || strings.IndexByte(strays, b) >= 0 {
			escaped = fmt.Appendf(escaped, "%%%02X", b)
		} else {
			escaped = append(escaped, b)
		}
	}
	return string(escaped)
}
