package target

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

const (
	usualSettle   = 10 * time.Second
	longestSettle = time.Hour
)

// Database stands for the database wherever a key takes a read route, unless a route has that name.
const Database = "database"

// UseDatabase is for a profile that has database.value on its primary. That query then
// gives the originals of the writes that ask for it, or that name no other source.
func (c *Config) UseDatabase() {
	_, isRoute := c.Reads[Database]
	for name, w := range c.Writes {
		if w.Restores() && w.RestoreColumn == "" && (w.RestoreFrom == "" || w.RestoreFrom == Database && !isRoute) {
			w.RestoreFrom, w.fromDatabase = "", true
			c.Writes[name] = w
		}
	}
}

// FromDatabase reports whether the originals come from database.value.
func (w Write) FromDatabase() bool { return w.fromDatabase }

// Truth names the read route that shows whether a write was stored, and is empty if there is none.
func (w Write) Truth() string { return cmp.Or(w.StoredIn, w.RestoreFrom) }

func (c *Config) validateTruth(w Write) error {
	var problems problem.List
	if w.StoredIn != "" {
		problems.Add("stored_in", c.showsValue(w.StoredIn))
	}
	if w.Settle > longestSettle {
		problems.Addf("settle", "%s is too long to wait after a run; write at most 1h", w.Settle)
	}
	return problems.Err()
}

// Needs is what a read route takes from the write that it follows.
type Needs struct{ Value, Version bool }

// NeedsOf looks at the named read route's templates.
func (c *Config) NeedsOf(read string, inputs Inputs) Needs {
	h := &HTTP{config: c, inputs: inputs}
	call := c.Reads[read].Call
	texts := []string{call.Path, call.Body}
	for _, header := range h.headersOf("", call, address{}) {
		texts = append(texts, header.value)
	}
	names := h.variables(false)
	uses := func(variable int) bool {
		mark := "${" + names[variable] + "}"
		return names[variable] != "" && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(strings.ToLower(text), mark) })
	}
	return Needs{Value: uses(valueVariable), Version: uses(versionVariable)}
}

// unlessColumn gives way to a column of the key file that has the name.
func (h *HTTP) unlessColumn(name string) string {
	if slices.ContainsFunc(h.inputs.Columns, func(column string) bool { return strings.EqualFold(column, name) }) {
		return ""
	}
	return name
}
