package target

import (
	"bytes"
	"fmt"
	"net/url"
	"strings"
)

// escapesSlash reports whether a path template sends a slash in the request's id as %2F.
func escapesSlash(path string, request *Request) bool {
	path, _, _ = strings.Cut(path, "?")
	return len(request.Path) == 0 && bytes.Contains(request.ID, []byte("/")) && strings.Index(path, "${id}") > 0
}

// escapesAddress reports whether it does so to an id that is itself a path or a URL, which is seldom what was meant.
func escapesAddress(path string, request *Request) bool {
	return escapesSlash(path, request) && (request.ID[0] == '/' || bytes.Contains(request.ID, []byte("://")))
}

// slashNote ends a message about a request whose id lost its slashes. It is empty for any other.
func slashNote(path string, request *Request) string {
	if !escapesSlash(path, request) {
		return ""
	}
	remedy := "to keep its slashes, write ${id:path} in the path"
	if escapesAddress(path, request) {
		remedy = `to request the keys as they stand, write path: "${id}"`
	}
	return fmt.Sprintf(" (the id was sent as %s; %s)", url.PathEscape(string(request.ID)), remedy)
}
